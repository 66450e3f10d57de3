// It takes twice the rounds of recursive doubling, but the fewest messages that there can be.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_reduce_binomial.list(schedule,
                              &(weft_call){WEFT_REDUCE, .op = call->op, call->send, call->receive});
    weft_schedule_wait(schedule);
    return weft_bcast_binomial.list(schedule, &(weft_call){WEFT_BCAST, .send = call->receive});
}

const weft_algorithm weft_allreduce_reduce_bcast = {
    .module = {.name = "reduce-bcast", .summary = "Sums up a binomial tree, and back down it"},
    .list = list};
