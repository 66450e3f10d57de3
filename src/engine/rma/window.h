// Windows: memory that the ranks of a group open to each other's one-sided accesses.
//
// The engine keeps the epochs and finds every misuse of them. What carries an access is the `rma`
// slot's business, chosen for each target (engine/rma/rma.h). Creating a window takes two small
// collectives, and a target costs memory only once it is used.
#pragma once

#include "base/list.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"

// Numbered as the standard's flavours are in MPICH's ABI.
typedef enum {
    WEFT_WINDOW_CREATED = 1,
    WEFT_WINDOW_ALLOCATED,
    WEFT_WINDOW_DYNAMIC,
    WEFT_WINDOW_SHARED,
} weft_flavour;

typedef enum { WEFT_NO_EPOCH, WEFT_FENCED, WEFT_STARTED, WEFT_LOCKED, WEFT_LOCKED_ALL } weft_epoch;

// Passive-target epochs, those of MPI_Win_lock and MPI_Win_lock_all, come last.
static inline bool weft_epoch_is_passive(weft_epoch epoch) {
    return epoch >= WEFT_LOCKED;
}

typedef struct weft_target weft_target;

typedef struct {
    int64_t start, bytes, unit;
} weft_share;

// The one region of a shared window, and each rank's part of it.
struct weft_shares {
    char *memory;
    uint64_t offset;
    size_t bytes;
    weft_share of[];
};

typedef struct weft_window {
    weft_target **targets; // by rank; NULL until first used
    int rank, size;
    weft_epoch epoch; // of access

    void *owner;     // the MPI layer's state
    weft_comm *comm; // the window's own, over the same group; rules see its name
    weft_flavour flavour;
    char *base;
    int64_t bytes, unit;

    bool uniform;              // every rank has the same `bytes` and `unit`
    bool unchecked;            // the epoch over all ranks takes no locks
    bool unmapped;             // some target has had a module that is not a mapped one
    weft_target *unconfirmed;  // its lock is the latest, and may not have been granted yet
    bool posted;               // an exposure epoch is open
    uint64_t completions;      // that will have arrived when it ends
    const weft_module *wanted; // by the program, before any rule; or NULL
    struct weft_exposure *exposure;
    struct weft_shares *shares; // of a shared window
    void *attached;             // of a dynamic window: a search tree of ranges
    bool any_address; // attachments have overlapped, so accesses are not checked against them
    weft_list used, engaged; // targets: all that exist, and those of the present epoch
    weft_list member;        // in weft_windows

    struct weft_attachment_list *listed; // of a dynamic window (engine/rma/attachment.h)

    // For engine/rma/fence.h.
    uint64_t gate;   // the fences that this rank has left without a barrier
    bool marking;    // fences end their epochs with marks
    bool fenced_off; // the latest fence opened no epoch
    bool queried;    // the program has the address of a target's memory
} weft_window;

extern weft_list weft_windows;

typedef struct {
    weft_flavour flavour;
    void *base; // NULL but for WEFT_WINDOW_CREATED
    int64_t bytes, unit;
    size_t alignment; // of memory that the window allocates: a power of two, or zero
    bool spread;      // each rank's part of a shared window may start on a page of its own
} weft_window_plan;

// Collective. If one rank fails, all do.
int weft_window_create(weft_comm *comm, const weft_window_plan *plan, weft_window **made);

// Frees a window that has been closed, and the memory that it allocated.
void weft_window_destroy(weft_window *window);

// Where a rank's memory can be loaded and stored; no bytes if it cannot. WEFT_PROC_NULL names the
// first rank that has some.
int weft_window_query(weft_window *window, int rank, void **base, int64_t *bytes, int64_t *unit);

typedef struct {
    int64_t displacement;
    weft_type *type;       // at the target
    size_t bytes;          // of its stream
    weft_data origin;      // what goes to the target: no bytes, or as many as `bytes`
    weft_data result;      // what comes back: no bytes, or at least as many
    const weft_op *op;     // predefined; NULL for a put or a get, which is not atomic
    const void *compare;   // if not NULL, nothing changes unless the target equals it
    weft_request *request; // optional: has more steps until the origin's buffers are free

    // Set by the engine, for the module.
    bool checked;   // against the target's bounds
    int64_t offset; // if so, from the start of its memory to the base of `type`
} weft_access;

// NULL if this process has no such window.
weft_window *weft_window_find(uint64_t context);
