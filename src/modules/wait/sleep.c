// Sleeps as soon as there is nothing to do, which leaves the core to other threads and jobs.
#include "engine/core/progress.h"

static weft_pause choose_pause(weft_waiter *waiter) {
    (void)waiter;
    return WEFT_SLEEP;
}

const weft_wait_strategy weft_wait_sleep = {
    .module = {.name = "sleep", .summary = "Gives up its core at once, and is woken by the kernel"},
    .pause = choose_pause};
