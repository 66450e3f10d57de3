// In round r the partners are those whose ranks add up to r. As the two swap with each other, one
// spare block is enough to work in place.
#include "base/base.h"
#include "engine/coll/batch.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

static weft_data spare_block(weft_schedule *schedule, const weft_buffer *buffer) {
    size_t largest = 0;
    for (int rank = 0; rank < schedule->size; rank++)
        largest = WEFT_MAX(largest, weft_buffer_block(buffer, rank).bytes);
    return weft_schedule_bytes(schedule, largest);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    if (weft_batch_list(schedule, call))
        return true;
    weft_data spare = call->in_place ? spare_block(schedule, &call->send) : (weft_data){0};
    for (int round = 0; round < schedule->size; round++) {
        int partner = weft_around(schedule, round, -schedule->rank);
        weft_data out = weft_buffer_block(&call->send, partner);
        weft_data in = weft_buffer_block(&call->receive, partner);
        if (partner == schedule->rank) {
            weft_schedule_copy(schedule, in, out);
            continue;
        }
        if (call->in_place) {
            out = weft_data_slice(spare, 0, in.bytes);
            weft_schedule_copy(schedule, out, in);
        }
        weft_receive_block(schedule, partner, in);
        weft_send_block(schedule, partner, out);
        weft_schedule_wait(schedule);
    }
    return true;
}

const weft_algorithm weft_alltoall_pairwise = {
    .module = {.name = "pairwise", .summary = "Swaps blocks with one partner at a time"},
    .list = list};
