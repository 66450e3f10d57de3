// Handles, and what this layer remembers about the object behind each.
//
// Each sort of object has a table, in which a handle's low bits are its slot and the rest its
// generation. New handles count upwards, skipping slots in use, so a freed handle is recognised as
// stale until 2^26 more have been tried. Predefined handles sit in the same table, which grows
// until none collide. In MPICH's ABI, programs may count on how MPICH treats freed handles: see
// `lingers` and `recycles`. A look-up is a mask and one comparison. Callers hold the engine's lock.
#pragma once

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "mpi/entry/abi.h"

enum { WEFT_SERIAL_BITS = 26, WEFT_SERIAL_MASK = (1 << WEFT_SERIAL_BITS) - 1 };

typedef struct weft_handles weft_handles;

// The `owner` of an engine's object.
typedef struct weft_owner {
    weft_handles *table;
    uint32_t handle;
    int users;     // how often the program has been given the handle and not freed it
    int holds;     // calls that will look at it again after a callback, which may free the object
    bool orphaned; // the object has gone, and the last of those calls frees this
    bool clearing; // its attributes are being deleted, because the program is freeing it
    char *name;
    struct weft_attribute *attributes;
    struct weft_errhandler *errhandler; // NULL until one is set
    struct weft_info *hints;
    struct weft_attached *buffer; // for buffered sends
    void *detail; // the chapter's own, such as a topology; freed by the table's `free_detail`
} weft_owner;

typedef struct {
    uint32_t handle; // in an empty slot, one that cannot lead there
    void *object;
    weft_owner *owner;
} weft_entry;

struct weft_handles {
    weft_entry *slots;
    uint32_t mask, used, next;
    uint32_t prefix;  // the top six bits of its handles, which tell the sorts apart
    uint32_t null;    // the null handle
    int error;        // the error kind for a bad handle
    const char *noun; // for messages
    void (*free_detail)(void *detail); // NULL stands for `free`
    bool lingers;  // a freed handle works for as long as something else holds its object
    bool recycles; // a new object gets the handle that was given up last
    WEFT_ARRAY(uint32_t) given_up;
};

extern weft_handles weft_comm_table, weft_group_table, weft_type_table, weft_op_table,
    weft_window_table, weft_info_table, weft_errhandler_table, weft_keyval_table,
    weft_session_table, weft_file_table;

// Explains why `handle` is not in the table.
WEFT_COLD int weft_bad_handle(const weft_handles *table, uint32_t handle);

WEFT_INLINE weft_entry *weft_entry_of(const weft_handles *table, uint32_t handle) {
    return &table->slots[handle & table->mask];
}

// NULL if the handle is null, stale or of another sort.
static inline weft_owner *weft_find_owner(const weft_handles *table, uint32_t handle) {
    const weft_entry *slot = weft_entry_of(table, handle);
    return slot->handle == handle ? slot->owner : NULL;
}

// The object of an owner whose handle is open.
static inline void *weft_object_of(const weft_owner *owner) {
    return weft_entry_of(owner->table, owner->handle)->object;
}

// Stores the `object` or `owner` of a handle in `result`, and gives an error kind.
#define WEFT_TAKE(table, from, member, result)                                                     \
    (weft_likely(weft_entry_of(&(table), WEFT_NUMBER(from))->handle == WEFT_NUMBER(from))          \
         ? ((result) = weft_entry_of(&(table), WEFT_NUMBER(from))->member, WEFT_OK)                \
         : weft_failed(weft_bad_handle(&(table), WEFT_NUMBER(from))))

// Tells the compiler that `error` is not zero, so that no cold path rejoins a hot one.
WEFT_INLINE int weft_failed(int error) {
    if (!error)
        __builtin_unreachable();
    return error;
}

// An owner with no handle yet.
weft_owner *weft_owner_new(weft_handles *table);
void weft_owner_free(void *memory);

// Keeps an owner's memory to the end of the scope, whatever callbacks do. It has no `users` once
// the program has freed its object.
#define WEFT_KEEP_OWNER(owner)                                                                     \
    WEFT_FREED_BY(weft_owner_let_go) weft_owner *kept_owner = (owner);                             \
    kept_owner->holds++
void weft_owner_let_go(weft_owner **kept);

// Counts one more user of the owner's handle, making the handle if it has none, and returns it.
uint32_t weft_owner_open(weft_owner *owner, void *object);
// Counts one fewer; after the last, the handle is stale, unless it lingers.
void weft_owner_close(weft_owner *owner);

// For objects that need no owner once their handle has gone: these make both, and after the last
// user free both.
weft_owner *weft_handle_new(weft_handles *table, void *object);
void weft_handle_free(weft_owner *owner);

// Enters an object under the handle that mpi.h gives it.
weft_owner *weft_handle_predefine(weft_handles *table, uint32_t handle, void *object,
                                  const char *name);

static inline bool weft_is_predefined(uint32_t handle) {
    return handle >> 30 != 3;
}
