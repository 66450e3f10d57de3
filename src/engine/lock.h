// What waits need of the engine's lock, beyond weft_lock and weft_unlock. The caller holds it.
#pragma once

#include "engine/engine.h"

enum { WEFT_LONGEST_SLEEP_MS = 128 };

// Gives up the core, and meanwhile the lock if it is held, however deeply.
void weft_lock_yield(void);

// Lets any threads that want the lock have it first.
void weft_lock_share(void);

// The first thread to sleep calls `watch` without the lock, and any others sleep until that
// returns. Meanwhile a thread that releases the lock interrupts it if weft_stirred.
void weft_lock_sleep(void (*watch)(int milliseconds), int milliseconds);

// From now on every call takes the lock, which measures for how many nanoseconds some thread is in
// one. A job that does not ask pays nothing for it.
void weft_lock_time_calls(void);
uint64_t weft_lock_time(void);

// Optional. Called with the lock, when a call ends or its wait gives up the core.
extern void (*weft_lock_resting)(void);
