#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/handle.h"
#include "mpi/errors.h"
#include "mpi/info.h"

static weft_entry no_slots[2] = {{.handle = 1}, {.handle = 0}};

// Sorts 0 to 3 are left for requests and messages, whose handles index the engine's pool.
#define TABLE(sort, null_handle, kind, what, ...)                                                  \
    {                                                                                              \
        .slots = no_slots, .mask = 1, .prefix = (0x30u | (sort)) << WEFT_SERIAL_BITS,              \
        .null = WEFT_NUMBER(null_handle), .error = WEFT_ERR_##kind, .noun = (what), __VA_ARGS__    \
    }

weft_handles weft_comm_table = TABLE(4, MPI_COMM_NULL, COMM, "communicator");
weft_handles weft_group_table =
    TABLE(5, MPI_GROUP_NULL, GROUP, "group", .lingers = WEFT_LIKE_MPICH);
weft_handles weft_type_table = TABLE(6, MPI_DATATYPE_NULL, TYPE, "datatype",
                                     .lingers = WEFT_LIKE_MPICH, .recycles = WEFT_LIKE_MPICH);
weft_handles weft_op_table = TABLE(7, MPI_OP_NULL, OP, "operation");
weft_handles weft_window_table = TABLE(8, MPI_WIN_NULL, WIN, "window");
weft_handles weft_info_table = TABLE(9, MPI_INFO_NULL, INFO, "info object");
weft_handles weft_errhandler_table = TABLE(10, MPI_ERRHANDLER_NULL, ERRHANDLER, "error handler");
weft_handles weft_keyval_table = TABLE(11, MPI_KEYVAL_INVALID, KEYVAL, "attribute key");
weft_handles weft_session_table = TABLE(12, MPI_SESSION_NULL, SESSION, "session");
weft_handles weft_file_table = TABLE(13, MPI_FILE_NULL, FILE, "file");

int weft_bad_handle(const weft_handles *table, uint32_t handle) {
    if (handle == table->null)
        return weft_fail(table->error, "the %s is the null handle", table->noun);
    if (handle == WEFT_NUMBER(MPI_COMM_WORLD) || handle == WEFT_NUMBER(MPI_COMM_SELF))
        if (table == &weft_comm_table)
            return weft_fail(WEFT_ERR_OTHER, "called before MPI_Init or after MPI_Finalize");
    if ((handle & ~WEFT_SERIAL_MASK) == table->prefix)
        return weft_fail(table->error, "the %s %#x has been freed", table->noun, handle);
    return weft_fail(table->error, "%#x is not the handle of any %s", handle, table->noun);
}

static weft_entry empty_slot(uint32_t index) {
    return (weft_entry){.handle = ~index};
}

// Handles that had slots of their own still do in a table twice the size.
static void grow(weft_handles *table) {
    if (table->mask == WEFT_SERIAL_MASK)
        weft_panic("the program holds too many handles of one sort (%s): free some", table->noun);
    uint32_t mask = table->mask * 2 + 1;
    weft_entry *slots = weft_resize(NULL, mask + 1, sizeof *slots);
    for (uint32_t index = 0; index <= mask; index++) {
        const weft_entry *old = weft_entry_of(table, index);
        slots[index] = old->owner && (old->handle & mask) == index ? *old : empty_slot(index);
    }
    if (table->slots != no_slots)
        free(table->slots);
    table->slots = slots;
    table->mask = mask;
}

static void enter(weft_owner *owner, uint32_t handle, void *object) {
    *weft_entry_of(owner->table, handle) = (weft_entry){handle, object, owner};
    owner->table->used++;
    owner->handle = handle;
}

weft_owner *weft_owner_new(weft_handles *table) {
    weft_owner *owner = weft_alloc(sizeof *owner);
    *owner = (weft_owner){.table = table, .handle = table->null};
    return owner;
}

static bool is_entered(const weft_owner *owner) {
    return weft_entry_of(owner->table, owner->handle)->owner == owner;
}

static void withdraw(const weft_owner *owner) {
    *weft_entry_of(owner->table, owner->handle) = empty_slot(owner->handle);
    owner->table->used--;
    if (owner->table->recycles)
        WEFT_PUSH(owner->table->given_up, owner->handle);
}

void weft_owner_free(void *memory) {
    weft_owner *owner = memory;
    if (is_entered(owner))
        withdraw(owner);
    owner->orphaned = true;
    if (owner->holds)
        return;
    if (owner->detail && owner->table->free_detail)
        owner->table->free_detail(owner->detail);
    else
        free(owner->detail);
    weft_errhandler_release(owner->errhandler);
    weft_info_free(owner->hints);
    free(owner->buffer);
    free(owner->name);
    free(owner);
}

void weft_owner_let_go(weft_owner **kept) {
    if (!--(*kept)->holds && (*kept)->orphaned)
        weft_owner_free(*kept);
}

uint32_t weft_owner_open(weft_owner *owner, void *object) {
    weft_handles *table = owner->table;
    if (owner->users++ || is_entered(owner))
        return owner->handle;
    if (table->given_up.count) { // its slot is empty, since no new handle has been made since
        enter(owner, table->given_up.items[--table->given_up.count], object);
        return owner->handle;
    }
    if (table->used >= table->mask / 2)
        grow(table);
    while (weft_entry_of(table, table->next)->owner)
        table->next++;
    enter(owner, table->prefix | (table->next++ & WEFT_SERIAL_MASK), object);
    return owner->handle;
}

void weft_owner_close(weft_owner *owner) {
    if (!--owner->users && !owner->table->lingers)
        withdraw(owner);
}

weft_owner *weft_handle_new(weft_handles *table, void *object) {
    weft_owner *owner = weft_owner_new(table);
    weft_owner_open(owner, object);
    return owner;
}

void weft_handle_free(weft_owner *owner) {
    weft_owner_close(owner);
    if (!owner->users)
        weft_owner_free(owner);
}

weft_owner *weft_handle_predefine(weft_handles *table, uint32_t handle, void *object,
                                  const char *name) {
    while (table->slots == no_slots || weft_entry_of(table, handle)->owner)
        grow(table);
    weft_owner *owner = weft_owner_new(table);
    owner->users = 1;
    owner->name = name ? weft_copy_text(name) : NULL;
    enter(owner, handle, object);
    return owner;
}
