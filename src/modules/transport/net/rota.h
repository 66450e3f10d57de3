// A rota is a list whose members the helper thread visits, again and again, until they leave it.
// A member is a weft_list, zeroed while it is out. Functions need weft_net_mutex unless they say
// so.
#pragma once

#include "base/list.h"

enum { WEFT_MICROSECOND = 1000, WEFT_MILLISECOND = 1000 * 1000, WEFT_SECOND = 1000 * 1000 * 1000 };

typedef struct weft_rota {
    void (*visit)(weft_list *member); // which may leave
    uint64_t period;                  // in nanoseconds; if zero, the helper thread never comes
    uint64_t longest;                 // optional: the period doubles up to this, until one joins

    // The rest is rota.c's.
    weft_list members; // oldest first
    _Atomic int count;
    uint64_t delay, due;
    struct weft_rota *older;
} weft_rota;

// Both may be repeated. The first member of an empty rota is visited after between half a period
// and a whole one: putting off a visit is much cheaper than waking the helper thread for nothing.
void weft_rota_join(weft_rota *rota, weft_list *member);
void weft_rota_leave(weft_rota *rota, weft_list *member);

static inline bool weft_rota_joined(const weft_list *member) {
    return member->next;
}

// Without the lock it is only a hint, and so relaxed.
static inline int weft_rota_count(const weft_rota *rota) {
    return atomic_load_explicit(&rota->count, memory_order_relaxed);
}

// Visit the members now. The second takes the lock itself, and says whether there were any.
void weft_rota_visit(weft_rota *rota);
bool weft_rota_serve(weft_rota *rota);

int weft_rotas_start(void);
void weft_rotas_stop(void); // empties them all
