// The root packs the blocks in the order of their nodes, so that each subtree's are adjacent.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/peer/tree.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_tree tree = weft_tree_place(schedule, call->root);
    weft_data own = weft_buffer_data(&call->receive);
    if (tree.span == 1) {
        weft_schedule_receive(schedule, tree.parent, own);
        return true;
    }
    size_t each = own.bytes;
    weft_data all = weft_schedule_bytes(schedule, each * tree.span);
    if (tree.node) {
        weft_schedule_receive(schedule, tree.parent, all);
        weft_schedule_wait(schedule);
    } else {
        int root = call->root, rest = schedule->size - root;
        weft_schedule_copy(schedule, weft_data_slice(all, 0, each * rest),
                           weft_buffer_range(&call->send, root, rest));
        weft_schedule_copy(schedule, weft_data_slice(all, each * rest, each * root),
                           weft_buffer_range(&call->send, 0, root));
    }
    for (int child = weft_power_within(tree.span - 1); child; child /= 2)
        weft_schedule_send(
            schedule, weft_around(schedule, schedule->rank, child),
            weft_data_slice(all, each * child, each * WEFT_MIN(child, tree.span - child)));
    if (!call->in_place) // then it is part of the send buffer, which may be read-only
        weft_schedule_copy(schedule, own, weft_data_slice(all, 0, each));
    return true;
}

const weft_algorithm weft_scatter_binomial = {
    .module = {.name = "binomial", .summary = "Deals blocks down a binomial tree"}, .list = list};
