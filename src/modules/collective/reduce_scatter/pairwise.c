// Blocks come from the ranks below, nearest first, and then from those above, farthest first. Two
// sums, each growing leftwards, keep the operands in rank order.
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank;
    size_t count = call->receive.count;
    const weft_type *type = call->send.type;
    void *theirs = weft_schedule_elements(schedule, count, type);
    void *low = call->receive.base, *high = NULL;
    if (call->in_place) // the result's place holds blocks that are yet to be sent
        low = weft_schedule_elements(schedule, count, type);
    const void *sum = weft_address(call->send.base, weft_buffer_place(&call->send, rank).offset);
    for (int step = 1; step < schedule->size; step++) {
        int to = weft_around(schedule, rank, step), from = weft_around(schedule, rank, -step);
        bool above = from > rank && !call->op->commutative;
        bool first = above && !high;
        if (first)
            high = weft_schedule_elements(schedule, count, type);
        weft_send_block(schedule, to, weft_buffer_block(&call->send, to));
        weft_receive_block(schedule, from, weft_vector_part(call, first ? high : theirs, 0, count));
        weft_schedule_wait(schedule);
        if (!above) {
            weft_schedule_reduce(schedule, call, low, theirs, sum, count);
            sum = low;
        } else if (!first) {
            weft_schedule_reduce(schedule, call, high, theirs, high, count);
        }
    }
    if (high) {
        weft_schedule_reduce(schedule, call, high, sum, high, count);
        sum = high;
    }
    weft_schedule_copy(schedule, weft_buffer_data(&call->receive),
                       weft_vector_part(call, sum, 0, count));
    return true;
}

const weft_algorithm weft_reduce_scatter_pairwise = {
    .module = {.name = "pairwise", .summary = "Sends each block straight to the rank that sums it"},
    .list = list};
