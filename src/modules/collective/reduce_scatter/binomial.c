#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_call reduce = {.kind = WEFT_REDUCE, .op = call->op};
    int64_t count = (int64_t)weft_buffer_elements(&call->send, schedule->size);
    reduce.send = reduce.receive = (weft_buffer){call->send.base, count, call->send.type, NULL};
    reduce.receive.base = schedule->rank ? NULL : weft_vector_room(schedule, &reduce);
    weft_reduce_binomial.list(schedule, &reduce);
    weft_schedule_wait(schedule);

    weft_call scatter = {.kind = WEFT_SCATTERV, .send = call->send, .receive = call->receive};
    scatter.send.base = reduce.receive.base;
    return weft_scatter_linear.list(schedule, &scatter);
}

const weft_algorithm weft_reduce_scatter_binomial = {
    .module = {.name = "binomial",
               .summary = "Reduces up a binomial tree, then scatters from rank 0"},
    .list = list};
