#include "launch/agent/loop.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "modules/transport/net/net.h"

int weft_loop_set = -1;
static weft_list alarms = WEFT_LIST_EMPTY(alarms);

int weft_loop_start(void) {
    weft_loop_set = epoll_create1(EPOLL_CLOEXEC);
    return weft_loop_set < 0 ? weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m") : WEFT_OK;
}

void weft_loop_watch(weft_watch *watch) {
    weft_watches_add(weft_loop_set, watch);
}

void weft_loop_unwatch(const weft_watch *watch) {
    epoll_ctl(weft_loop_set, EPOLL_CTL_DEL, watch->descriptor, NULL);
}

void weft_loop_close(weft_watch *watch) {
    if (watch->descriptor < 0)
        return;
    weft_loop_unwatch(watch);
    close(watch->descriptor);
    watch->descriptor = -1;
}

void weft_alarm_set(weft_alarm *alarm, double seconds) {
    if (!alarm->due)
        weft_list_append(&alarms, &alarm->node);
    alarm->due = weft_deadline(seconds);
}

void weft_alarm_cancel(weft_alarm *alarm) {
    if (alarm->due)
        weft_list_remove(&alarm->node);
    alarm->due = 0;
}

void weft_loop_turn(void) {
    weft_alarm *first = NULL;
    weft_list_each_of (weft_alarm, alarm, &alarms, node) {
        if (!first || alarm->due < first->due)
            first = alarm;
    }
    int patience = first ? weft_milliseconds_until(first->due) : -1;
    if (first && patience == 0) {
        weft_alarm_cancel(first);
        first->ring();
        return;
    }
    struct epoll_event event;
    if (epoll_wait(weft_loop_set, &event, 1, patience) == 1) {
        weft_watch *watch = event.data.ptr;
        watch->ready(watch);
    }
}
