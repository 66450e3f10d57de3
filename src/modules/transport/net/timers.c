#include <sys/timerfd.h>

#include "engine/core/helper.h"
#include "modules/transport/net/net.h"

static weft_watch timer = {.descriptor = -1}; // set for the first rota that is due
static weft_timers *rotas;                    // all that have ever had a member

static void set_timer(uint64_t now) {
    uint64_t first = UINT64_MAX;
    for (const weft_timers *rota = rotas; rota; rota = rota->older)
        if (rota->due)
            first = WEFT_MIN(first, rota->due);
    uint64_t wait = first == UINT64_MAX ? 0 : WEFT_MAX(first, now + 1) - now;
    struct itimerspec when = {
        .it_value = {(time_t)(wait / WEFT_SECOND), (long)(wait % WEFT_SECOND)}};
    timerfd_settime(timer.descriptor, 0, &when, NULL);
}

void weft_timers_add(weft_timers *rota, weft_list *member) {
    if (weft_timers_has(member))
        return;
    if (!rota->members.next) {
        weft_list_init(&rota->members);
        rota->older = rotas;
        rotas = rota;
    }
    weft_list_append(&rota->members, member);
    bool alone = !atomic_fetch_add_explicit(&rota->count, 1, memory_order_relaxed);
    if (!rota->period)
        return;
    uint64_t now = weft_now();
    rota->delay = rota->period;
    if (rota->due > now + rota->period || (alone && rota->due < now + rota->period / 2)) {
        rota->due = now + rota->period;
        set_timer(now);
    }
}

void weft_timers_remove(weft_timers *rota, weft_list *member) {
    if (!weft_timers_has(member))
        return;
    weft_list_remove(member);
    member->next = NULL;
    atomic_fetch_sub_explicit(&rota->count, 1, memory_order_relaxed);
}

void weft_timers_fire(weft_timers *rota) {
    if (weft_timers_count(rota))
        weft_list_each (member, &rota->members)
            rota->visit(member);
}

bool weft_timers_serve(weft_timers *rota) {
    if (!weft_timers_count(rota))
        return false;
    WEFT_HOLD(&weft_net_mutex);
    weft_timers_fire(rota);
    return true;
}

static void on_timer(weft_watch *watch) {
    (void)watch;
    uint64_t now = weft_now();
    for (weft_timers *rota = rotas; rota; rota = rota->older) {
        if (!rota->due || rota->due > now)
            continue;
        rota->delay = WEFT_MAX(rota->period, WEFT_MIN(2 * rota->delay, rota->longest));
        rota->due = now + rota->delay;
        weft_timers_fire(rota);
        if (!weft_timers_count(rota))
            rota->due = 0;
    }
    set_timer(weft_now());
}

int weft_timers_start(void) {
    timer = (weft_watch){timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), EPOLLIN, on_timer};
    if (timer.descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a timer: %m");
    weft_watches_add(weft_net_service.descriptor, &timer);
    return WEFT_OK;
}

void weft_timers_stop(void) {
    for (weft_timers *rota = rotas; rota; rota = rota->older) {
        weft_list_each (member, &rota->members)
            weft_timers_remove(rota, member);
        rota->due = 0;
    }
    close(timer.descriptor);
    timer.descriptor = -1;
}
