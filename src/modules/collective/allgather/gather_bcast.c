// The first rank packs all the blocks, and broadcasts them. That takes the fewest messages.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

// Every rank keeps a packed copy.
enum { MOST_BYTES = 256 << 10 };

static void collect(weft_schedule *schedule, const weft_call *call, weft_data all) {
    size_t offset = weft_buffer_block(&call->receive, 0).bytes;
    weft_schedule_copy(schedule, weft_data_slice(all, 0, offset), weft_buffer_data(&call->send));
    for (int rank = 1; rank < schedule->size; rank++) {
        size_t bytes = weft_buffer_block(&call->receive, rank).bytes;
        weft_receive_block(schedule, rank, weft_data_slice(all, offset, bytes));
        offset += bytes;
    }
}

static void unpack(weft_schedule *schedule, const weft_buffer *buffer, weft_data all) {
    size_t offset = 0;
    for (int rank = 0; rank < schedule->size; rank++) {
        weft_data block = weft_buffer_block(buffer, rank);
        weft_schedule_copy(schedule, block, weft_data_slice(all, offset, block.bytes));
        offset += block.bytes;
    }
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    const weft_buffer *buffer = &call->receive;
    size_t total = weft_buffer_elements(buffer, schedule->size) * buffer->type->size;
    if (total > MOST_BYTES)
        return false;
    weft_data all = weft_schedule_bytes(schedule, total);
    if (schedule->rank == 0)
        collect(schedule, call, all);
    else
        weft_send_block(schedule, 0, weft_buffer_data(&call->send));
    weft_schedule_wait(schedule);
    weft_bcast_binomial.list(schedule,
                             &(weft_call){WEFT_BCAST, .send = weft_buffer_bytes(all.base, total)});
    unpack(schedule, buffer, all);
    return true;
}

const weft_algorithm weft_allgather_gather_bcast = {
    .module = {.name = "gather-bcast",
               .summary = "Collects the blocks at the first rank, which broadcasts them"},
    .list = list};
