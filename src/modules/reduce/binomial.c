// A tree at another root would rotate the operands, so an operation that does not commute is
// reduced at rank 0, which hands the result on.
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank, top = call->op->commutative ? call->root : 0;
    weft_tree tree = weft_tree_place(schedule, top);
    const void *sum = call->send.base;
    void *room = call->receive.base, *spare = NULL;
    if (rank != call->root && tree.span > 1)
        room = weft_vector_room(schedule, call);
    for (int child = 1; child < tree.span; child *= 2) {
        if (sum == room && !spare)
            spare = weft_vector_room(schedule, call);
        void *theirs = sum == room ? spare : room;
        weft_schedule_receive(schedule, weft_around(schedule, rank, child),
                              weft_vector(call, theirs));
        weft_schedule_wait(schedule);
        weft_schedule_reduce(schedule, call, room, sum, theirs, call->send.count);
        sum = room;
    }
    if (tree.node || top != call->root)
        weft_schedule_send(schedule, tree.node ? tree.parent : call->root, weft_vector(call, sum));
    if (rank == call->root && rank != top) {
        weft_schedule_wait(schedule);
        weft_schedule_receive(schedule, top, weft_vector(call, room));
    }
    return true;
}

const weft_algorithm weft_reduce_binomial = {
    .module = {.name = "binomial", .summary = "Combines vectors up a binomial tree"}, .list = list};
