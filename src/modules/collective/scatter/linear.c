#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_data own = weft_buffer_data(&call->receive);
    schedule->lenient |= call->roomy;
    if (schedule->rank != call->root) {
        weft_receive_block(schedule, call->root, own);
        return true;
    }
    for (int step = 1; step < schedule->size; step++) {
        int rank = weft_around(schedule, call->root, step);
        weft_send_block(schedule, rank, weft_buffer_block(&call->send, rank));
    }
    weft_schedule_copy(schedule, own, weft_buffer_block(&call->send, call->root));
    return true;
}

const weft_algorithm weft_scatter_linear = {
    .module = {.name = "linear", .summary = "The root sends straight to each rank"}, .list = list};
