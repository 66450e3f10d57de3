// The root receives one vector at a time, from the last rank down, so the sum grows leftwards.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    const void *own = call->send.base;
    if (schedule->rank != call->root) {
        weft_schedule_send(schedule, call->root, weft_vector(call, own));
        return true;
    }
    int last = schedule->size - 1;
    weft_sum sum = {.latest = own, .room = call->receive.base};
    if (call->root != last) {
        void *first = own == sum.room ? weft_vector_room(schedule, call) : sum.room;
        weft_schedule_receive(schedule, last, weft_vector(call, first));
        weft_schedule_wait(schedule);
        sum.latest = sum.room = first;
    }
    for (int rank = last - 1; rank >= 0; rank--) {
        if (rank != call->root) {
            weft_sum_receive(schedule, call, &sum, rank, 0, call->send.count, false);
            continue;
        }
        weft_schedule_reduce(schedule, call, call->receive.base, own, sum.latest, call->send.count);
        sum.latest = sum.room = call->receive.base;
    }
    return true;
}

const weft_algorithm weft_reduce_linear = {
    .module = {.name = "linear", .summary = "Each rank sends straight to the root"}, .list = list};
