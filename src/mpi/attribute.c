// Attributes and names: what a program may hang on a communicator, datatype or window.
#include "control/steer.h"
#include "engine/window.h"
#include "mpi/chapter.h"
#include "mpi/entry/foreign.h"

typedef struct {
    weft_owner *owner;
    const weft_handles *table; // the sort of object that the key is for
    int references;            // the program's, and one for each attribute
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
    MPI_Aint value;
    int narrow; // the same value, for when C is to see an int
} weft_attribute;

// The three sorts have callbacks that differ only in the type of handle, and all handles of an ABI
// are passed alike.
static int call_copy(const weft_attribute *from, uint32_t handle, MPI_Aint *value, int *keep) {
    const weft_keyval *keyval = from->keyval;
    *value = from->value;
    *keep = keyval->copy != NULL;
    if (!keyval->copy || keyval->copy == (weft_callback *)MPI_DUP_FN)
        return MPI_SUCCESS;
    *keep = false;
    if (keyval->relay_copy)
        return keyval->relay_copy(keyval->copy, (int)handle, from->key, keyval->state, 0,
                                  (void *)from->value, value, keep);
    if (keyval->language == WEFT_C)
        return ((MPI_Copy_function *)keyval->copy)(WEFT_HANDLE(MPI_Comm, handle), from->key,
                                                   keyval->state, (void *)from->value, value, keep);
    int code = MPI_SUCCESS, key = from->key, narrow_state = (int)(intptr_t)keyval->state;
    MPI_Aint state = (MPI_Aint)keyval->state, old = from->value;
    int narrow_old = from->narrow, narrow_new = 0;
    void (*copy)(void *, int *, void *, void *, void *, int *, int *) = (void *)keyval->copy;
    if (keyval->language == WEFT_FORTRAN) {
        copy(&handle, &key, &state, &old, value, keep, &code);
    } else {
        copy(&handle, &key, &narrow_state, &narrow_old, &narrow_new, keep, &code);
        *value = narrow_new;
    }
    return code;
}

// What a program in `language` is given as the attribute's value.
static MPI_Aint value_for(weft_attribute *attribute, weft_language language) {
    if (language != WEFT_C || attribute->language == WEFT_C)
        return attribute->value;
    return attribute->language == WEFT_FORTRAN ? (MPI_Aint)&attribute->value
                                               : (MPI_Aint)&attribute->narrow;
}

static int call_delete(weft_attribute *attribute, uint32_t handle) {
    const weft_keyval *keyval = attribute->keyval;
    if (!keyval || !keyval->discard)
        return WEFT_OK;
    int code = MPI_SUCCESS, key = attribute->key, narrow_state = (int)(intptr_t)keyval->state;
    MPI_Aint state = (MPI_Aint)keyval->state;
    void (*discard)(void *, int *, void *, void *, int *) = (void *)keyval->discard;
    if (keyval->relay_discard)
        code = keyval->relay_discard(keyval->discard, (int)handle, key, 0,
                                     (void *)value_for(attribute, WEFT_C), keyval->state);
    else if (keyval->language == WEFT_C)
        code = ((MPI_Delete_function *)keyval->discard)(WEFT_HANDLE(MPI_Comm, handle), key,
                                                        (void *)value_for(attribute, WEFT_C),
                                                        keyval->state);
    else if (keyval->language == WEFT_FORTRAN)
        discard(&handle, &key, &attribute->value, &state, &code);
    else
        discard(&handle, &key, &attribute->narrow, &narrow_state, &code);
    return code ? weft_fail_with_code(code, "the attribute's delete function") : WEFT_OK;
}

static void release_keyval(weft_keyval *keyval) {
    if (!keyval || --keyval->references)
        return;
    weft_handle_free(keyval->owner);
    free(keyval);
}

// Where the attribute is linked, or the end of the list.
static weft_attribute **find(weft_owner *owner, int key) {
    weft_attribute **link = &owner->attributes;
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static weft_attribute *insert(weft_attribute **link, int key, weft_keyval *keyval) {
    weft_attribute *attribute = weft_alloc(sizeof *attribute);
    *attribute = (weft_attribute){.next = *link, .keyval = keyval, .key = key};
    if (keyval)
        keyval->references++;
    return *link = attribute;
}

static void assign(weft_attribute *attribute, MPI_Aint value, weft_language language) {
    attribute->value = value;
    attribute->narrow = (int)value;
    attribute->language = language;
}

// A callback may change the list, so attributes are found again by their key after each.
static void drop(weft_owner *owner, int key) {
    weft_attribute **link = find(owner, key), *attribute = *link;
    if (!attribute)
        return;
    *link = attribute->next;
    release_keyval(attribute->keyval);
    free(attribute);
}

static int delete_attribute(weft_owner *owner, int key) {
    weft_attribute *attribute = *find(owner, key);
    if (attribute)
        WEFT_TRY(call_delete(attribute, owner->handle));
    drop(owner, key);
    return WEFT_OK;
}

int weft_attributes_clear(weft_owner *owner) {
    while (owner->attributes)
        WEFT_TRY(delete_attribute(owner, owner->attributes->key));
    return WEFT_OK;
}

int weft_attributes_copy(weft_owner *from, weft_owner *to) {
    for (weft_attribute *old = from->attributes; old; old = old->next) {
        MPI_Aint value = old->value;
        int keep = true, code = old->keyval ? call_copy(old, from->handle, &value, &keep) : 0;
        if (code) {
            while (weft_attributes_clear(to))
                drop(to, to->attributes->key);
            return weft_fail_with_code(code, "the attribute's copy function");
        }
        if (keep)
            assign(insert(find(to, old->key), old->key, old->keyval), value,
                   value == old->value ? old->language : old->keyval->language);
    }
    return WEFT_OK;
}

void weft_attribute_predefine(weft_owner *owner, int key, MPI_Aint value) {
    weft_attribute **link = find(owner, key);
    assign(*link ? *link : insert(link, key, NULL), value,
           key == MPI_WIN_BASE   ? WEFT_C
           : key == MPI_WIN_SIZE ? WEFT_FORTRAN
                                 : WEFT_FORTRAN_INT);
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
    if (table != (of_comm ? &weft_comm_table : of_window ? &weft_window_table : (*keyval)->table))
        return weft_fail(WEFT_ERR_KEYVAL, "the key is not for a %s", table->noun);
    return WEFT_OK;
}

static int create_keyval(const weft_handles *table, weft_callback *copy, weft_callback *discard,
                         int *key, void *state) {
    weft_keyval *keyval = weft_alloc(sizeof *keyval);
    *keyval = (weft_keyval){.owner = weft_handle_new(&weft_keyval_table, keyval),
                            .table = table,
                            .references = 1,
                            .language = weft_take_language(),
                            .copy = copy,
                            .discard = discard,
                            .state = state};
    *key = (int)keyval->owner->handle;
    return WEFT_OK;
}

static int free_keyval(const weft_handles *table, int *key) {
    weft_keyval *keyval;
    WEFT_TRY(take_keyval(table, *key, false, &keyval));
    // Delete functions often free their key, which lives on while any attribute has it.
    bool held = !keyval->freed;
    keyval->freed = true;
    if (held)
        release_keyval(keyval);
    *key = MPI_KEYVAL_INVALID;
    return WEFT_OK;
}

static int mpi_set_attr(weft_owner *owner, int key, void *value) {
    weft_language language = weft_take_language();
    weft_keyval *keyval;
    WEFT_TRY(take_keyval(owner->table, key, false, &keyval));
    keyval->references++;
    int error = delete_attribute(owner, key);
    if (!error)
        assign(insert(&owner->attributes, key, keyval), (MPI_Aint)value, language);
    release_keyval(keyval);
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
        owner = weft_environment();
    weft_attribute *attribute = *find(owner, key);
    *flag = attribute != NULL;
    if (attribute)
        memcpy(result, &(MPI_Aint){value_for(attribute, language)}, sizeof(MPI_Aint));
    return WEFT_OK;
}

static int mpi_delete_attr(weft_owner *owner, int key) {
    weft_keyval *keyval;
    WEFT_TRY(take_keyval(owner->table, key, false, &keyval));
    return delete_attribute(owner, key);
}

static int mpi_set_name(weft_owner *owner, const char *name) {
    size_t length = strnlen(name, MPI_MAX_OBJECT_NAME - 1);
    while (length && name[length - 1] == ' ')
        length--;
    owner->name = weft_resize(owner->name, length + 1, 1);
    weft_give_text(owner->name, length + 1, name);
    return WEFT_OK;
}

// Rules see the name too.
static int mpi_comm_set_name(weft_owner *owner, const char *name) {
    weft_comm *comm = weft_object_of(owner);
    WEFT_TRY(mpi_set_name(owner, name));
    weft_give_text(comm->name, sizeof comm->name, owner->name);
    weft_steer_comm(comm);
    return WEFT_OK;
}

static int mpi_win_set_name(weft_owner *owner, const char *name) {
    weft_window *window = weft_object_of(owner);
    WEFT_TRY(mpi_set_name(owner, name));
    weft_give_text(window->comm->name, sizeof window->comm->name, owner->name);
    return WEFT_OK;
}

// Since MPI 4.1 even a null handle has a name.
static int get_name(const weft_handles *table, const char *null, uint32_t handle, char *name,
                    int *length) {
    const weft_owner *owner = NULL;
    if (handle != table->null)
        WEFT_TRY(WEFT_TAKE(*table, handle, owner, owner));
    const char *text = owner ? owner->name : null;
    *length = weft_give_text(name, MPI_MAX_OBJECT_NAME, text ? text : "");
    return WEFT_OK;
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
