// It takes twice the rounds of dissemination, but the fewest messages that there can be.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/peer/tree.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    (void)call;
    weft_tree tree = weft_tree_place(schedule, 0);
    for (int child = 1; child < tree.span; child *= 2)
        weft_schedule_receive(schedule, schedule->rank + child, (weft_data){0});
    weft_schedule_wait(schedule);
    if (tree.node)
        weft_schedule_send(schedule, tree.parent, (weft_data){0});
    return weft_bcast_binomial.list(schedule,
                                    &(weft_call){WEFT_BCAST, .send = weft_buffer_bytes(NULL, 0)});
}

const weft_algorithm weft_barrier_binomial = {
    .module = {.name = "binomial", .summary = "Signals up a binomial tree, and back down it"},
    .list = list};
