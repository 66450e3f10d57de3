// Each rank begins with its successor, so that none is everybody's first.
#include "base/base.h"
#include "engine/coll/batch.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

enum { AT_ONCE = 256 };

static bool list(weft_schedule *schedule, const weft_call *call) {
    if (call->in_place)
        return false;
    if (weft_batch_list(schedule, call))
        return true;
    int rank = schedule->rank;
    for (int first = 1; first < schedule->size; first += AT_ONCE) {
        int end = WEFT_MIN(first + AT_ONCE, schedule->size);
        for (int distance = first; distance < end; distance++) {
            int from = weft_around(schedule, rank, -distance);
            weft_receive_block(schedule, from, weft_buffer_block(&call->receive, from));
        }
        for (int distance = first; distance < end; distance++) {
            int to = weft_around(schedule, rank, distance);
            weft_send_block(schedule, to, weft_buffer_block(&call->send, to));
        }
        if (first == 1)
            weft_schedule_copy(schedule, weft_buffer_block(&call->receive, rank),
                               weft_buffer_block(&call->send, rank));
        weft_schedule_wait(schedule);
    }
    return true;
}

const weft_algorithm weft_alltoall_linear = {
    .module = {.name = "linear", .summary = "Starts the messages to many ranks at once"},
    .list = list};
