// Attributes and names: what a program may hang on a communicator, datatype or window.
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "control/choice/steer.h"
#include "engine/rma/window.h"
#include "mpi/attribute.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/foreign.h"
#include "mpi/entry/handle.h"
#include "mpi/errors.h"
#include "mpi/info.h"
#include "mpi/process/process.h"

typedef struct {
    weft_owner *owner; // its users are the program and each attribute, and its detail is this
    const weft_handles *table; // the sort of object that the key is for
    bool freed;
    weft_language language;
    weft_callback *copy, *discard;
    void *state;
    // MPICH's C++ library has the callbacks called through these. A `sort` of 0 is a pointer.
    int (*relay_copy)(weft_callback *copy, int handle, int key, void *state, int sort, void *value,
                      void *result, int *keep);
    int (*relay_discard)(weft_callback *discard, int handle, int key, int sort, void *value,
                         void *state);
} weft_keyval;

typedef struct weft_attribute {
    struct weft_attribute *next; // set earlier
    weft_keyval *keyval;         // NULL if MPI defines the attribute
    int key;
    weft_language language; // in which it was set
    MPI_Aint value;         // its address also serves those who expect an int
    bool deleting;          // its delete function is running
} weft_attribute;

// The three sorts have callbacks that differ only in the type of handle, and all handles of an ABI
// are passed alike.
static int call_copy(const weft_attribute *from, uint32_t number, MPI_Aint *value, int *keep) {
    const weft_keyval *keyval = from->keyval;
    uintptr_t handle = weft_callers_handle(number, keyval->language);
    int key = (int)weft_callers_handle(from->key, WEFT_FORTRAN);
    *value = from->value;
    *keep = keyval->copy != NULL;
    if (!keyval->copy || keyval->copy == (weft_callback *)MPI_DUP_FN)
        return MPI_SUCCESS;
    *keep = false;
    if (keyval->relay_copy)
        return keyval->relay_copy(keyval->copy, (int)handle, key, keyval->state, 0,
                                  (void *)from->value, value, keep);
    if (keyval->language == WEFT_C)
        return ((MPI_Copy_function *)keyval->copy)((MPI_Comm)handle, key, keyval->state,
                                                   (void *)from->value, value, keep);
    int code = MPI_SUCCESS;
    void (*copy)(void *, int *, void *, void *, void *, int *, int *) = (void *)keyval->copy;
    copy(&handle, &key, &(void *){keyval->state}, &(MPI_Aint){from->value}, value, keep, &code);
    if (keyval->language == WEFT_FORTRAN_INT)
        *value = (int)*value;
    return code;
}

// What a program in `language` is given as the attribute's value.
static void *value_for(weft_attribute *attribute, weft_language language) {
    bool by_address = language == WEFT_C && attribute->language != WEFT_C;
    return by_address ? &attribute->value : (void *)attribute->value;
}

static int call_delete(weft_attribute *attribute, uint32_t number) {
    const weft_keyval *keyval = attribute->keyval;
    if (!keyval || !keyval->discard)
        return WEFT_OK;
    uintptr_t handle = weft_callers_handle(number, keyval->language);
    int key = (int)weft_callers_handle(attribute->key, WEFT_FORTRAN);
    int code = MPI_SUCCESS;
    void *value = value_for(attribute, keyval->language), *state = keyval->state;
    void (*discard)(void *, int *, void *, void *, int *) = (void *)keyval->discard;
    if (keyval->relay_discard)
        code = keyval->relay_discard(keyval->discard, (int)handle, key, 0, value, state);
    else if (keyval->language == WEFT_C)
        code = ((MPI_Delete_function *)keyval->discard)((MPI_Comm)handle, key, value, state);
    else
        discard(&handle, &key, &value, &state, &code);
    return weft_outcome(code, "the attribute's delete function");
}

// Where the attribute is linked, or the end of the list.
static weft_attribute **find(weft_owner *owner, int key) {
    weft_attribute **link = &owner->attributes;
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static void insert(weft_attribute **link, weft_attribute attribute) {
    if (attribute.keyval)
        attribute.keyval->owner->users++;
    attribute.next = *link;
    *link = weft_alloc(sizeof attribute);
    **link = attribute;
}

// A callback may change the list, so attributes are found again by their key after each.
static void drop(weft_owner *owner, int key) {
    weft_attribute **link = find(owner, key), *attribute = *link;
    if (!attribute)
        return;
    *link = attribute->next;
    if (attribute->keyval)
        weft_handle_free(attribute->keyval->owner);
    free(attribute);
}

static int delete_attribute(weft_owner *owner, int key) {
    weft_attribute *attribute = *find(owner, key);
    int error = WEFT_OK;
    if (attribute && !attribute->deleting) {
        attribute->deleting = true;
        error = call_delete(attribute, owner->handle);
        attribute = *find(owner, key);
    }
    if (!error)
        drop(owner, key);
    else if (attribute)
        attribute->deleting = false;
    return error;
}

int weft_attributes_clear(weft_owner *owner) {
    int error = WEFT_OK;
    owner->clearing = true;
    while (owner->attributes && !error)
        error = delete_attribute(owner, owner->attributes->key);
    owner->clearing = false;
    return error;
}

// Gives the callback's code. `old` is not in any list, since the callback may delete the original.
static int copy_attribute(weft_attribute old, uint32_t handle, weft_owner *to) {
    weft_attribute copy = {.keyval = old.keyval, .key = old.key, .language = old.language};
    int keep;
    old.keyval->owner->users++;
    int code = call_copy(&old, handle, &copy.value, &keep);
    if (copy.value != old.value)
        copy.language = old.keyval->language;
    if (!code && keep)
        insert(find(to, old.key), copy);
    weft_handle_free(old.keyval->owner);
    return code;
}

int weft_attributes_copy(weft_owner *from, weft_owner *to) {
    WEFT_ARRAY(int) keys = {0};
    for (const weft_attribute *old = from->attributes; old; old = old->next)
        WEFT_PUSH(keys, old->key);
    int code = MPI_SUCCESS;
    for (size_t i = 0; i < keys.count && !code; i++) {
        const weft_attribute *old = *find(from, keys.items[i]);
        if (old && old->keyval)
            code = copy_attribute(*old, from->handle, to);
    }
    free(keys.items);
    while (code && weft_attributes_clear(to))
        if (to->attributes)
            drop(to, to->attributes->key);
    return weft_outcome(code, "the attribute's copy function");
}

void weft_attribute_predefine(weft_owner *owner, int key, MPI_Aint value) {
    weft_attribute **link = find(owner, key);
    weft_language language = key == MPI_WIN_BASE ? WEFT_C : WEFT_FORTRAN;
    if (!*link)
        insert(link, (weft_attribute){.key = key, .language = language});
    (*link)->value = weft_callers_attribute(key, value);
}

// Gives NULL for a key that MPI defines, which can only be read.
static int take_keyval(const weft_handles *table, int key, bool reading, weft_keyval **keyval) {
    bool of_comm = key == MPI_TAG_UB || key == MPI_HOST || key == MPI_IO || key == MPI_APPNUM ||
                   key == MPI_WTIME_IS_GLOBAL || key == MPI_UNIVERSE_SIZE ||
                   key == MPI_LASTUSEDCODE;
    bool of_window = key == MPI_WIN_BASE || key == MPI_WIN_SIZE || key == MPI_WIN_DISP_UNIT ||
                     key == MPI_WIN_CREATE_FLAVOR || key == MPI_WIN_MODEL;
    *keyval = NULL;
    if (!of_comm && !of_window)
        WEFT_TRY(WEFT_TAKE(weft_keyval_table, key, object, *keyval));
    else if (!reading)
        return weft_fail(WEFT_ERR_KEYVAL, "the attributes that MPI defines cannot be changed");

    const weft_handles *keys_table = &weft_comm_table;
    if (of_window)
        keys_table = &weft_window_table;
    else if (!of_comm)
        keys_table = (*keyval)->table;
    if (table != keys_table)
        return weft_fail(WEFT_ERR_KEYVAL, "the key is not for a %s", table->noun);
    return WEFT_OK;
}

static void create_keyval(const weft_handles *table, weft_callback *copy, weft_callback *discard,
                          int *key, void *state) {
    weft_keyval *keyval = weft_alloc(sizeof *keyval);
    *keyval = (weft_keyval){.owner = weft_handle_new(&weft_keyval_table, keyval),
                            .table = table,
                            .language = weft_take_language(),
                            .copy = copy,
                            .discard = discard,
                            .state = state};
    keyval->owner->detail = keyval;
    *key = (int)keyval->owner->handle;
}

static int free_keyval(const weft_handles *table, int *key) {
    weft_keyval *keyval;
    WEFT_TRY(take_keyval(table, *key, false, &keyval));
    // Delete functions often free their key, which lives on while any attribute has it.
    bool held = !keyval->freed;
    keyval->freed = true;
    if (held)
        weft_handle_free(keyval->owner);
    *key = MPI_KEYVAL_INVALID;
    return WEFT_OK;
}

static int mpi_set_attr(weft_owner *owner, int key, void *value) {
    weft_language language = weft_take_language();
    weft_keyval *keyval;
    WEFT_TRY(take_keyval(owner->table, key, false, &keyval));
    if (!owner->users)
        return weft_bad_handle(owner->table, owner->handle);
    WEFT_KEEP_OWNER(owner);
    keyval->owner->users++;
    int error = delete_attribute(owner, key);
    weft_attribute attribute = {
        .keyval = keyval, .key = key, .language = language, .value = (MPI_Aint)value};
    if (!error && owner->users)
        insert(&owner->attributes, attribute);
    weft_handle_free(keyval->owner);
    return error;
}

static int mpi_get_attr(weft_owner *owner, int key, void *result, int *flag) {
    weft_language language = weft_take_language();
    weft_keyval *keyval;
    if (WEFT_IS_FORTRAN_KEY(key)) {
        key--;
        language = WEFT_FORTRAN;
    }
    WEFT_TRY(take_keyval(owner->table, key, true, &keyval));
    if (!keyval && owner->table == &weft_comm_table)
        owner = &weft_environment;
    weft_attribute *attribute = *find(owner, key);
    *flag = attribute != NULL;
    if (attribute)
        memcpy(result, &(void *){value_for(attribute, language)}, sizeof(void *));
    return WEFT_OK;
}

static int mpi_delete_attr(weft_owner *owner, int key) {
    weft_keyval *keyval;
    WEFT_TRY(take_keyval(owner->table, key, false, &keyval));
    WEFT_KEEP_OWNER(owner);
    return delete_attribute(owner, key);
}

// Rules see the name of a communicator, or of a window's.
static void set_name(weft_owner *owner, const char *name) {
    size_t length = strnlen(name, MPI_MAX_OBJECT_NAME - 1);
    while (length && name[length - 1] == ' ')
        length--;
    owner->name = weft_resize(owner->name, length + 1, 1);
    weft_give_text(owner->name, length + 1, name);
    if (owner->table == &weft_type_table)
        return;
    void *object = weft_object_of(owner);
    weft_comm *comm = owner->table == &weft_comm_table ? object : ((weft_window *)object)->comm;
    weft_give_text(comm->name, sizeof comm->name, owner->name);
    if (comm == object)
        weft_steer_comm(comm);
}

// Since MPI 4.1 even a null handle has a name.
static void get_name(const char *null, const weft_owner *owner, char *name, int *length) {
    const char *text = owner ? owner->name : null;
    *length = weft_give_text(name, MPI_MAX_OBJECT_NAME, text ? text : "");
}

#ifndef MPI_ABI
static int mpi_keyval_set_proxy(int key, void *copy, void *discard) {
    weft_keyval *keyval;
    WEFT_TRY(WEFT_TAKE(weft_keyval_table, key, object, keyval));
    keyval->relay_copy = copy;
    keyval->relay_discard = discard;
    return WEFT_OK;
}

int MPIR_Dup_fn(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag) {
    (void)comm, (void)keyval, (void)state;
    memcpy(copy, &value, sizeof value);
    *flag = true;
    return MPI_SUCCESS;
}
#endif

#include "api/attribute.inc"
