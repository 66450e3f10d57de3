// Never sleeps, so a message that comes after a long wait is seen as soon as any other. It still
// yields on a crowded host, and elsewhere now and then, in case the awaited rank needs this core.
#include "engine/core/progress.h"
#include "engine/host/host.h"

enum { SPINS = 1024 };

static weft_pause choose_pause(weft_waiter *waiter) {
    return weft_crowded || waiter->turns % SPINS == SPINS - 1 ? WEFT_YIELD : WEFT_SPIN;
}

const weft_wait_strategy weft_wait_spin = {
    .module = {.name = "spin", .summary = "Keeps its core busy, and never sleeps"},
    .pause = choose_pause};
