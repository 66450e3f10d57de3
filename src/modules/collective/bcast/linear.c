// No rank passes the data on, so none that is waiting for a core holds up another.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_data data = weft_buffer_data(&call->send);
    if (schedule->rank != call->root) {
        weft_schedule_receive(schedule, call->root, data);
        return true;
    }
    for (int distance = 1; distance < schedule->size; distance++)
        weft_schedule_send(schedule, weft_around(schedule, call->root, distance), data);
    return true;
}

const weft_algorithm weft_bcast_linear = {
    .module = {.name = "linear", .summary = "The root sends straight to each rank"}, .list = list};
