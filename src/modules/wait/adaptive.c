// Spins while the answer is likely to be near, then yields, then sleeps.
//
// On a crowded host the awaited rank may need this very core, so there is no spinning. Under a CPU
// quota even yielding spends the job's time, so sleep comes sooner still.
#include "base/base.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/host/host.h"

enum { SPINS = 256, CROWDED_YIELDS = 50, RATIONED_YIELDS = 10, PATIENCE_NS = 5000000 };

// If the threads of two ranks gave way after equal times, each could miss its partner for ever. So
// they toss a coin whenever their turns have doubled.
static bool has_spun_enough(unsigned turns) {
    enum { MOST = 8 * SPINS, ODDS = 3 };
    static uint64_t tosses;
    if (!weft_thread_multiple)
        return turns >= SPINS;
    bool doubled = turns >= SPINS && !(turns & (turns - 1));
    if (!doubled)
        return false;
    uint64_t toss = weft_mix(++tosses + ((uint64_t)weft_self.boot.rank << 32));
    return turns >= MOST || toss % ODDS == 0;
}

static weft_pause choose_pause(weft_waiter *waiter) {
    if (weft_crowded) {
        unsigned yields = weft_host.rationed ? RATIONED_YIELDS : CROWDED_YIELDS;
        return waiter->turns < yields ? WEFT_YIELD : WEFT_SLEEP;
    }
    if (!waiter->turns)
        waiter->since = 0;
    if (!waiter->since && !has_spun_enough(waiter->turns))
        return WEFT_SPIN;
    uint64_t now = weft_now();
    if (!waiter->since)
        waiter->since = now;
    return now - waiter->since < PATIENCE_NS ? WEFT_YIELD : WEFT_SLEEP;
}

const weft_wait_strategy weft_wait_adaptive = {
    .module = {.name = "adaptive",
               .summary = "Spins, then yields, then sleeps; never spins on a crowded host"},
    .pause = choose_pause};
