// The engine's one lock. The layer above takes it round each whole call, but only once
// weft_threaded is set. Waits and blocking system calls release it, so any state may change across
// either.
#pragma once

#include "base/base.h"

extern bool weft_threaded;

// Recursive, so that a user's callback may call MPI. Call them only if weft_threaded.
void weft_lock(void);
void weft_unlock(void);

// System calls that can block.

// Releases the lock, however deeply it is held, until the end of the scope. Code in that scope may
// touch only what other threads cannot change or free, and may not call the engine. Like a wait, it
// is not allowed in a poller or a frame's handler. errno survives the end of the scope.
#define WEFT_WITHOUT_LOCK                                                                          \
    WEFT_FREED_BY(weft_lock_end_scope)                                                             \
    __attribute__((unused)) int lock_depth_ = weft_threaded ? weft_lock_begin_blocking() : 0

int weft_lock_begin_blocking(void);
void weft_lock_end_blocking(int depth);

static inline void weft_lock_end_scope(const int *depth) {
    if (*depth)
        weft_lock_end_blocking(*depth);
}

// Keeps the lock, and returns once no other thread is inside such a scope. A rank calls this before
// it is frozen, so that it holds no lock on a file.
void weft_lock_await_blocking_calls(void);

// Deferred calls, for code that may not release the lock. The thread that leaves a deferred call
// runs it, with the lock, when it next waits or as its MPI call ends. A deferred call may use
// WEFT_WITHOUT_LOCK.

// Any thread may read it. weft_threaded is also set to measure a single thread's calls.
extern _Atomic bool weft_thread_multiple;

// If not, no other thread could be held up or the job is ending, and the caller does the work now.
bool weft_lock_can_defer(void);

// `argument` is copied.
void weft_lock_defer(void (*function)(const void *argument), const void *argument, size_t bytes);

// Runs this thread's deferred calls, and says whether it had any. Allowed wherever a wait is.
bool weft_lock_run_deferred(void);

// For waits, whose caller holds the lock.

enum { WEFT_LONGEST_SLEEP_MS = 128 };

// Gives up the core, and meanwhile the lock if it is held, however deeply.
void weft_lock_yield(void);

// Lets any threads that want the lock have it first.
void weft_lock_share(void);

// The first thread to sleep calls `watch` without the lock, and any others sleep until that
// returns. Meanwhile a thread that releases the lock interrupts it if weft_state_changed.
void weft_lock_sleep(void (*watch)(int milliseconds), int milliseconds);

// Measuring the time in MPI.

// From now on every call takes the lock, which measures for how many nanoseconds some thread is in
// one. A job that does not ask pays nothing for it.
void weft_lock_time_calls(void);
uint64_t weft_lock_time(void);

// Optional. Called with the lock, when a call ends or its wait gives up the core. It may use
// WEFT_WITHOUT_LOCK.
extern void (*weft_lock_resting)(void);
