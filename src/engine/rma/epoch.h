// Synchronisation of windows: post-start-complete-wait, locks and flushes.
#pragma once

#include <stdatomic.h>

#include "base/base.h"
#include "engine/peer/group.h"
#include "engine/rma/rma.h"
#include "engine/rma/window.h"

// Collective. Fails, and does nothing, while an epoch is open.
int weft_window_close(weft_window *window);

// With `unchecked`, the program vouches that there is nothing to wait for.
int weft_window_post(weft_window *window, weft_group *origins, bool unchecked);
int weft_window_start(weft_window *window, weft_group *targets, bool unchecked);
int weft_window_complete(weft_window *window);
int weft_window_wait(weft_window *window, int *over); // only tests, unless `over` is NULL
int weft_window_lock(weft_window *window, int rank, bool exclusive, bool unchecked);
int weft_window_unlock(weft_window *window, int rank);
int weft_window_lock_all(weft_window *window, bool unchecked);
int weft_window_unlock_all(weft_window *window);

// With `local`, accesses need only have finished with the origin's buffers.
int weft_window_flush(weft_window *window, int rank, bool local);
int weft_window_flush_all(weft_window *window, bool local);

// Orders this process's loads and stores against those of others.
void weft_windows_sync(void);

// Waits until the present epoch lets this process access the target, or fails if it never will.
int weft_target_admit(weft_target *target);

// For engine/rma/fence.h. No other thread may be using an epoch that is ended.
int weft_window_check_fence(const weft_window *window, bool first);
int weft_window_end_epoch(weft_window *window, weft_ending ending); // on all its targets together
bool weft_window_completed(const weft_window *window);              // by all the origins expected

// For the fast paths, in which the MPI layer loads and stores by itself.

// For all windows together, since neither a memory fence nor progress belongs to one.
typedef struct {
    bool stored;        // into mapped memory, since the last memory fence
    bool wrote, looked; // at any target, since the last progress
    int countdown;      // of calls that need no progress, until one makes some anyway
} weft_windows_state;

extern weft_windows_state weft_mapped;

// NULL sends the caller to the general function, which also finds the errors.
WEFT_INLINE weft_target *weft_window_mapped(const weft_window *window, int rank) {
    weft_target *target = (unsigned)rank < (unsigned)window->size ? window->targets[rank] : NULL;
    return target && target->reach ? target : NULL;
}

WEFT_INLINE void weft_target_count_write(const weft_target *target, size_t bytes) {
    weft_mapped.stored = weft_mapped.wrote = true;
    target->channel->messages++;
    target->channel->bytes += bytes;
}

WEFT_INLINE void weft_target_count_read(const weft_target *target, size_t bytes) {
    weft_mapped.looked = true;
    target->channel->fetches++;
    target->channel->fetched += bytes;
}

void weft_windows_make_progress(void);

// A program may poll with calls that finish at once. They must still serve other ranks' accesses,
// and on a crowded host let those ranks run.
WEFT_INLINE void weft_windows_tick(void) {
    if (weft_unlikely(--weft_mapped.countdown < 0))
        weft_windows_make_progress();
}

// Completes accesses to mapped memory. Only stores need the full fence, which keeps later loads
// behind them: without it, two ranks that each put a flag, flush, and get the other's could both
// see none.
WEFT_INLINE void weft_windows_memory_fence(void) {
    if (weft_mapped.stored) {
        weft_mapped.stored = false;
        atomic_thread_fence(memory_order_seq_cst);
    } else {
        atomic_thread_fence(memory_order_acquire);
    }
}
