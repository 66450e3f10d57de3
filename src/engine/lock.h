// What waits need of the engine's lock, beyond weft_lock and weft_unlock. The caller holds it.
#pragma once

#include "engine/engine.h"

// Releases the lock however deeply it is held, and returns what weft_lock_resume needs.
int weft_lock_suspend(void);
void weft_lock_resume(int depth);

// Lets any threads that want the lock have it first.
void weft_lock_share(void);

// Sleeps until weft_lock_rouse, or for `milliseconds`.
void weft_lock_sleep(int milliseconds);
void weft_lock_rouse(void);

// From now on every call takes the lock, which measures for how many nanoseconds some thread is in
// one. A job that does not ask pays nothing for it.
void weft_lock_time_calls(void);
uint64_t weft_lock_time(void);

// How many threads are asleep in a wait. While there are any, a thread that releases the lock
// wakes them if weft_stirred.
extern int weft_sleepers;
