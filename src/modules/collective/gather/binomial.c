// A rank packs its subtree's blocks in the order of their nodes, which the root rotates into place.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/peer/tree.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_tree tree = weft_tree_place(schedule, call->root);
    weft_data own = weft_buffer_data(&call->send), all = own;
    size_t each = own.bytes;
    if (tree.span > 1) {
        all = weft_schedule_bytes(schedule, each * tree.span);
        for (int child = 1; child < tree.span; child *= 2)
            weft_schedule_receive(
                schedule, weft_around(schedule, schedule->rank, child),
                weft_data_slice(all, each * child, each * WEFT_MIN(child, tree.span - child)));
        weft_schedule_copy(schedule, weft_data_slice(all, 0, each), own);
        weft_schedule_wait(schedule);
    }
    if (tree.node) {
        weft_schedule_send(schedule, tree.parent, all);
        return true;
    }
    int root = call->root, rest = schedule->size - root;
    weft_schedule_copy(schedule, weft_buffer_range(&call->receive, root, rest),
                       weft_data_slice(all, 0, each * rest));
    weft_schedule_copy(schedule, weft_buffer_range(&call->receive, 0, root),
                       weft_data_slice(all, each * rest, each * root));
    return true;
}

const weft_algorithm weft_gather_binomial = {
    .module = {.name = "binomial", .summary = "Collects blocks up a binomial tree"}, .list = list};
