// A tree at another root would rotate the operands, so an operation that does not commute is
// reduced at rank 0, which hands the result on.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/peer/tree.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank, top = call->op->commutative ? call->root : 0;
    weft_tree tree = weft_tree_place(schedule, top);
    weft_sum sum = {.latest = call->send.base, .room = call->receive.base};
    if (rank != call->root && tree.span > 1)
        sum.room = weft_vector_room(schedule, call);
    for (int child = 1; child < tree.span; child *= 2)
        weft_sum_receive(schedule, call, &sum, weft_around(schedule, rank, child), 0,
                         call->send.count, true);
    if (tree.node || top != call->root)
        weft_schedule_send(schedule, tree.node ? tree.parent : call->root,
                           weft_vector(call, sum.latest));
    if (rank == call->root && rank != top) {
        weft_schedule_wait(schedule);
        weft_schedule_receive(schedule, top, weft_vector(call, sum.room));
    }
    return true;
}

const weft_algorithm weft_reduce_binomial = {
    .module = {.name = "binomial", .summary = "Combines vectors up a binomial tree"}, .list = list};
