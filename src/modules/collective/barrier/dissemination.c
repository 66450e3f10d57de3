// After the round at distance d, a rank has heard, through others, from the 2d - 1 before it.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    (void)call;
    for (int distance = 1; distance < schedule->size; distance *= 2)
        weft_schedule_exchange(schedule, weft_around(schedule, schedule->rank, distance),
                               (weft_data){0}, weft_around(schedule, schedule->rank, -distance),
                               (weft_data){0});
    return true;
}

const weft_algorithm weft_barrier_dissemination = {
    .module = {.name = "dissemination", .summary = "Signals ranks at doubling distances"},
    .list = list};
