// Work that is tried again and again. The helper thread calls a timer list's function for each of
// its members, once a period, until they leave it. A member is a weft_list, zeroed while it is out.
// Functions need weft_net_mutex unless they say so.
#pragma once

#include <stdatomic.h>

#include "base/list.h"

enum { WEFT_MICROSECOND = 1000, WEFT_MILLISECOND = 1000 * 1000, WEFT_SECOND = 1000 * 1000 * 1000 };

typedef struct weft_timers {
    void (*on_tick)(weft_list *member); // the member may leave
    uint64_t period;                    // in nanoseconds; if zero, the helper thread never comes
    uint64_t longest;                   // optional: the period doubles up to this, until one joins

    // The rest is timers.c's.
    weft_list members; // oldest first
    _Atomic int count;
    uint64_t delay, due;
    struct weft_timers *older;
} weft_timers;

// Both may be repeated. The first member of an empty list has its tick after between half a period
// and a whole one: putting a tick off is much cheaper than waking the helper thread for nothing.
void weft_timers_add(weft_timers *timers, weft_list *member);
void weft_timers_remove(weft_timers *timers, weft_list *member);

static inline bool weft_timers_has(const weft_list *member) {
    return member->next;
}

// Without the lock it is only a hint, and so relaxed.
static inline int weft_timers_count(const weft_timers *timers) {
    return atomic_load_explicit(&timers->count, memory_order_relaxed);
}

// Give the members a tick now. The second takes the lock itself, and says whether there were any.
void weft_timers_fire(weft_timers *timers);
bool weft_timers_serve(weft_timers *timers);

int weft_timers_start(void);
void weft_timers_stop(void); // empties them all
