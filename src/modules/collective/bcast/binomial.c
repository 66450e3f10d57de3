// The largest subtree is served first, since it has the most left to do.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/peer/tree.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_tree tree = weft_tree_place(schedule, call->root);
    weft_data data = weft_buffer_data(&call->send);
    if (tree.node) {
        weft_schedule_receive(schedule, tree.parent, data);
        weft_schedule_wait(schedule);
    }
    for (int child = weft_power_within(tree.span - 1); child; child /= 2)
        weft_schedule_send(schedule, weft_around(schedule, schedule->rank, child), data);
    return true;
}

const weft_algorithm weft_bcast_binomial = {
    .module = {.name = "binomial", .summary = "Passes the data down a binomial tree"},
    .list = list};
