// The `rma` slot: how this process reaches one target of one window.
//
// A module carries accesses and synchronisation, and may wait. The engine has checked the epoch,
// and calls it only between an `open` and the next WEFT_DRAIN. Locks and atomicity live in the
// target's exposure, so nothing passes from a module to its successor.
#pragma once

#include "engine/channel.h"
#include "engine/exposure.h"

// The ways to complete what has been started. Each does what WEFT_FLUSH_LOCAL does.
typedef enum {
    WEFT_FLUSH_LOCAL, // the origin's buffers are free
    WEFT_FLUSH,       // the accesses have happened, and any lock has been granted
    WEFT_DRAIN,       // also, nothing at all is left on the way
    WEFT_UNLOCK,      // WEFT_FLUSH, and then target->lock is released
    WEFT_COMPLETE,    // after the accesses, the target's `completions` goes up
} weft_ending;

typedef struct {
    weft_module module;
    // Its accesses are loads and stores at target->memory, which the engine may make by itself.
    bool mapped;
    // False if it cannot serve this target.
    bool (*open)(weft_target *target);
    void (*access)(weft_target *target, const weft_access *access);
    // Takes target->lock. It may return sooner, if it holds later accesses back.
    void (*lock)(weft_target *target);
    // The two halves of an ending, so that many targets can take one round trip. The second is
    // optional, and sets target->refused if the target has refused an access.
    void (*end)(weft_target *target, weft_ending ending);
    void (*wait)(weft_target *target);
    // Optional. Takes a frame from the same module at that rank, even if it is not in use here.
    void (*hear)(weft_target *other, const weft_frame *frame, const void *payload);
    // Optional. The window is going: frees what the module keeps for a target, if anything.
    void (*forget)(weft_target *target);
} weft_rma;

extern weft_slot weft_rma_slot;

struct weft_target {
    // How many bytes at `memory` may be accessed with no further thought. Zero unless the module
    // is a mapped one and the epoch has granted access.
    uint64_t reach;
    char *memory;
    int64_t unit, bytes;     // `unit` is zero while the two are unknown
    weft_exposure *exposure; // NULL until found
    weft_channel *channel;

    weft_window *window;
    int rank;
    const weft_rma *module; // NULL until first used
    bool stale;             // it must be chosen again
    bool busy;              // a thread is changing the module
    bool locking;           // a thread is taking the lock
    bool refused;           // an access was out of range, and nobody has been told yet
    int users;              // threads inside the module
    bool engaged;           // it is in the present epoch
    int posts_due;          // that have yet to come from it
    weft_lock_kind lock;    // held, or at least asked for
    weft_list in_used, in_engaged;
    // The modules' own: what this process has asked of that rank, and what it does for it.
    struct weft_errands *errands;
    struct weft_visitor *visitor;
    struct weft_keys *keys;
};

// Tags on the window's communicator. Modules may use those from WEFT_TAG_RMA up.
enum { WEFT_TAG_POST, WEFT_TAG_RMA };

// NULL if this process has no such window.
weft_window *weft_window_find(uint64_t context);

weft_target *weft_target_create(weft_window *window, int rank);

static inline weft_target *weft_target_of(weft_window *window, int rank) {
    return window->targets[rank] ? window->targets[rank] : weft_target_create(window, rank);
}

// Sets `exposure`, `unit`, `bytes` and `memory`, and says whether it could.
bool weft_target_map(weft_target *target);

void weft_target_renew(weft_target *target);

// These bracket every call of the target's module. Entering makes any change of module that is due.
WEFT_INLINE const weft_rma *weft_target_enter(weft_target *target) {
    if (weft_unlikely(target->busy || target->stale))
        weft_target_renew(target);
    target->users++;
    return target->module;
}

WEFT_INLINE void weft_target_leave(weft_target *target) {
    if (!--target->users && weft_unlikely(target->busy))
        weft_stirred = true;
}

// The epoch has granted access: opens the fast paths, if the module allows them.
WEFT_INLINE void weft_target_grant(weft_target *target) {
    if (target->module->mapped && !target->stale && !target->refused)
        target->reach = (uint64_t)target->bytes;
}

// Waits until the present epoch lets this process access the target, or fails if it never will.
int weft_target_admit(weft_target *target);

// Checks an access against the target's bounds, which are known or this process's own, and gives
// the distance of its base from the start of the window.
int weft_target_locate(const weft_target *target, int64_t displacement, const weft_type *type,
                       size_t bytes, int64_t *offset);

// The error for an access that the target has refused.
int weft_target_fail_range(const weft_target *target);

// For a dynamic window: checks an access that spans the addresses from `first` up to `end`.
int weft_window_check_attached(const weft_window *window, int64_t base, const weft_type *type,
                               size_t bytes, int64_t first, int64_t end);

// For the fast paths, in which the MPI layer loads and stores by itself.

// For all windows together, since neither a memory fence nor progress belongs to one.
typedef struct {
    bool stored;   // into mapped memory, since the last memory fence
    int countdown; // of calls that need no progress, until one makes some anyway
} weft_windows_state;

extern weft_windows_state weft_mapped;

// NULL sends the caller to the general function, which also finds the errors.
WEFT_INLINE weft_target *weft_window_mapped(const weft_window *window, int rank) {
    weft_target *target = (unsigned)rank < (unsigned)window->size ? window->targets[rank] : NULL;
    return target && target->reach ? target : NULL;
}

WEFT_INLINE void weft_target_count_write(const weft_target *target, size_t bytes) {
    weft_mapped.stored = true;
    target->channel->messages++;
    target->channel->bytes += bytes;
}

WEFT_INLINE void weft_target_count_read(const weft_target *target, size_t bytes) {
    target->channel->fetches++;
    target->channel->fetched += bytes;
}

void weft_windows_breathe(void);

// A program may poll with calls that finish at once. They must still serve other ranks' accesses,
// and on a crowded host let those ranks run.
WEFT_INLINE void weft_windows_tick(void) {
    if (weft_unlikely(--weft_mapped.countdown < 0))
        weft_windows_breathe();
}

// Completes accesses to mapped memory. Only stores need the full fence, which keeps later loads
// behind them: without it, two ranks that each put a flag, flush, and get the other's could both
// see none.
WEFT_INLINE void weft_windows_settle(void) {
    if (weft_mapped.stored) {
        weft_mapped.stored = false;
        atomic_thread_fence(memory_order_seq_cst);
    } else {
        atomic_thread_fence(memory_order_acquire);
    }
}
