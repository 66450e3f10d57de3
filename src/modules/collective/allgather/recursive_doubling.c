#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank;
    if (schedule->size != weft_power_within(schedule->size))
        return false;
    weft_schedule_copy(schedule, weft_buffer_block(&call->receive, rank),
                       weft_buffer_data(&call->send));
    for (int bit = 1; bit < schedule->size; bit *= 2)
        weft_schedule_exchange(schedule, rank ^ bit,
                               weft_buffer_range(&call->receive, rank & -bit, bit), rank ^ bit,
                               weft_buffer_range(&call->receive, (rank ^ bit) & -bit, bit));
    return true;
}

const weft_algorithm weft_allgather_recursive_doubling = {
    .module = {.name = "recursive-doubling",
               .summary =
                   "Swaps all that it holds at doubling distances; for a power of two of ranks"},
    .list = list};
