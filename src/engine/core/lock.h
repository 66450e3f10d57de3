// The engine's one lock. The layer above takes it round each whole call, but only once
// weft_threaded is set. Waits release it, so any state may change across a wait.
#pragma once

#include "base/base.h"

extern bool weft_threaded;

// Recursive, so that a user's callback may call MPI. Call them only if weft_threaded.
void weft_lock(void);
void weft_unlock(void);

// The rest are for waits, whose caller holds the lock.

enum { WEFT_LONGEST_SLEEP_MS = 128 };

// Gives up the core, and meanwhile the lock if it is held, however deeply.
void weft_lock_yield(void);

// Lets any threads that want the lock have it first.
void weft_lock_share(void);

// The first thread to sleep calls `watch` without the lock, and any others sleep until that
// returns. Meanwhile a thread that releases the lock interrupts it if weft_state_changed.
void weft_lock_sleep(void (*watch)(int milliseconds), int milliseconds);

// From now on every call takes the lock, which measures for how many nanoseconds some thread is in
// one. A job that does not ask pays nothing for it.
void weft_lock_time_calls(void);
uint64_t weft_lock_time(void);

// Optional. Called with the lock, when a call ends or its wait gives up the core.
extern void (*weft_lock_resting)(void);
