// Spins while the answer is likely to be near, then yields, then sleeps.
//
// On a crowded host the awaited rank may need this very core, so there is no spinning. Under a CPU
// quota even yielding spends the job's time, so sleep comes sooner still.
#include "base/base.h"
#include "engine/core/progress.h"
#include "engine/host/host.h"

enum { SPINS = 256, CROWDED_YIELDS = 50, RATIONED_YIELDS = 10, PATIENCE_NS = 5000000 };

static weft_pause choose_pause(weft_waiter *waiter) {
    if (weft_crowded) {
        unsigned yields = weft_host.rationed ? RATIONED_YIELDS : CROWDED_YIELDS;
        return waiter->turns < yields ? WEFT_YIELD : WEFT_SLEEP;
    }
    if (waiter->turns < SPINS)
        return WEFT_SPIN;
    uint64_t now = weft_now();
    if (waiter->turns == SPINS)
        waiter->since = now;
    return now - waiter->since < PATIENCE_NS ? WEFT_YIELD : WEFT_SLEEP;
}

const weft_wait_strategy weft_wait_adaptive = {
    .module = {.name = "adaptive",
               .summary = "Spins, then yields, then sleeps; never spins on a crowded host"},
    .pause = choose_pause};
