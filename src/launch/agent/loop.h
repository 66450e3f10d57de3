// An agent has one thread, which waits for descriptors and alarms and never blocks otherwise.
#pragma once

#include "base/list.h"
#include "engine/core/helper.h"

// The epoll set of the watches.
extern int weft_loop_set;

int weft_loop_start(void);

// Adds the watch, or applies a change of its events. Any callback may remove any watch.
void weft_loop_watch(weft_watch *watch);
void weft_loop_unwatch(const weft_watch *watch);

// Also closes the descriptor and makes it -1, unless it is that already.
void weft_loop_close(weft_watch *watch);

typedef struct {
    void (*ring)(void);
    uint64_t due;
    weft_list node;
} weft_alarm;

// An alarm rings once, at the time for which it was last set.
void weft_alarm_set(weft_alarm *alarm, double seconds);
void weft_alarm_cancel(weft_alarm *alarm);

// Waits for one watch or alarm, and calls it.
void weft_loop_turn(void);
