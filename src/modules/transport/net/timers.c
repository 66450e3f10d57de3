#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/core/helper.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/timers.h"

static weft_watch timer = {.descriptor = -1}; // set for the first list that is due
static weft_timers *all_timers;               // all that have ever had a member

static void set_timer(uint64_t now) {
    uint64_t first = UINT64_MAX;
    for (const weft_timers *timers = all_timers; timers; timers = timers->older)
        if (timers->due)
            first = WEFT_MIN(first, timers->due);
    uint64_t wait = first == UINT64_MAX ? 0 : WEFT_MAX(first, now + 1) - now;
    struct itimerspec when = {
        .it_value = {(time_t)(wait / WEFT_SECOND), (long)(wait % WEFT_SECOND)}};
    timerfd_settime(timer.descriptor, 0, &when, NULL);
}

void weft_timers_add(weft_timers *timers, weft_list *member) {
    if (weft_timers_has(member))
        return;
    if (!timers->members.next) {
        weft_list_init(&timers->members);
        timers->older = all_timers;
        all_timers = timers;
    }
    weft_list_append(&timers->members, member);
    bool alone = !atomic_fetch_add_explicit(&timers->count, 1, memory_order_relaxed);
    if (!timers->period)
        return;
    uint64_t now = weft_now();
    timers->delay = timers->period;
    if (timers->due > now + timers->period || (alone && timers->due < now + timers->period / 2)) {
        timers->due = now + timers->period;
        set_timer(now);
    }
}

void weft_timers_remove(weft_timers *timers, weft_list *member) {
    if (!weft_timers_has(member))
        return;
    weft_list_remove(member);
    member->next = NULL;
    atomic_fetch_sub_explicit(&timers->count, 1, memory_order_relaxed);
}

void weft_timers_fire(weft_timers *timers) {
    if (weft_timers_count(timers))
        weft_list_each (member, &timers->members)
            timers->on_tick(member);
}

bool weft_timers_serve(weft_timers *timers) {
    if (!weft_timers_count(timers))
        return false;
    WEFT_HOLD(&weft_net_mutex);
    weft_timers_fire(timers);
    return true;
}

static void on_timer(weft_watch *watch) {
    (void)watch;
    uint64_t now = weft_now();
    for (weft_timers *timers = all_timers; timers; timers = timers->older) {
        if (!timers->due || timers->due > now)
            continue;
        timers->delay = WEFT_MAX(timers->period, WEFT_MIN(2 * timers->delay, timers->longest));
        timers->due = now + timers->delay;
        weft_timers_fire(timers);
        if (!weft_timers_count(timers))
            timers->due = 0;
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
    for (weft_timers *timers = all_timers; timers; timers = timers->older) {
        weft_list_each (member, &timers->members)
            weft_timers_remove(timers, member);
        timers->due = 0;
    }
    close(timer.descriptor);
    timer.descriptor = -1;
}
