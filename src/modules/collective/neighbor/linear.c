// In a periodic dimension of one or two ranks, both neighbours are the same rank. What it sends
// downwards arrives from above, so each pair of receives is listed the other way round.
#include "engine/coll/batch.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/identity.h"
#include "engine/peer/comm.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    if (weft_batch_list(schedule, call))
        return true;
    const weft_neighbours *near = &schedule->team->comm->neighbours;
    for (int i = 0; i < near->source_count; i++) {
        int block = near->cartesian ? i ^ 1 : i;
        if (near->sources[block] != WEFT_PROC_NULL)
            weft_schedule_receive(schedule, near->sources[block],
                                  weft_buffer_block(&call->receive, block));
    }
    for (int i = 0; i < near->destination_count; i++) {
        int block = call->kind == WEFT_NEIGHBOR_ALLTOALL ? i : 0;
        if (near->destinations[i] != WEFT_PROC_NULL)
            weft_schedule_send(schedule, near->destinations[i],
                               weft_buffer_block(&call->send, block));
    }
    return true;
}

const weft_algorithm weft_neighbor_linear = {
    .module = {.name = "linear", .summary = "Starts every neighbour's message at once"},
    .list = list};
