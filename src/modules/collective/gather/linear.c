#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_data own = weft_buffer_data(&call->send);
    if (schedule->rank != call->root) {
        weft_send_block(schedule, call->root, own);
        return true;
    }
    for (int rank = 0; rank < schedule->size; rank++) {
        if (rank != call->root)
            weft_receive_block(schedule, rank, weft_buffer_block(&call->receive, rank));
    }
    weft_schedule_copy(schedule, weft_buffer_block(&call->receive, call->root), own);
    return true;
}

const weft_algorithm weft_gather_linear = {
    .module = {.name = "linear", .summary = "Each rank sends straight to the root"}, .list = list};
