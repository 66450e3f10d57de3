// A block is kept at the index of the distance that it has to go, and travels one hop for each bit
// of that number.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

// Copies the blocks whose index has `bit` to or from `message`, and returns the part that it used.
static weft_data copy_blocks(weft_schedule *schedule, weft_data all, weft_data message, int bit,
                             bool packing) {
    size_t each = all.bytes / schedule->size, used = 0;
    for (int first = bit; first < schedule->size; first += 2 * bit) {
        size_t bytes = each * WEFT_MIN(bit, schedule->size - first);
        weft_data kept = weft_data_slice(all, each * first, bytes);
        weft_data packed = weft_data_slice(message, used, bytes);
        if (packing)
            weft_schedule_copy(schedule, packed, kept);
        else
            weft_schedule_copy(schedule, kept, packed);
        used += bytes;
    }
    return weft_data_slice(message, 0, used);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank, size = schedule->size;
    size_t each = weft_buffer_data(&call->send).bytes;
    weft_data all = weft_schedule_bytes(schedule, each * size);
    weft_data out = weft_schedule_bytes(schedule, each * (size / 2));
    weft_data in = weft_schedule_bytes(schedule, out.bytes);
    weft_schedule_copy(schedule, weft_data_slice(all, 0, each * (size - rank)),
                       weft_buffer_range(&call->send, rank, size - rank));
    weft_schedule_copy(schedule, weft_data_slice(all, each * (size - rank), each * rank),
                       weft_buffer_range(&call->send, 0, rank));
    for (int bit = 1; bit < size; bit *= 2) {
        weft_data message = copy_blocks(schedule, all, out, bit, true);
        weft_schedule_exchange(schedule, weft_around(schedule, rank, bit), message,
                               weft_around(schedule, rank, -bit),
                               weft_data_slice(in, 0, message.bytes));
        copy_blocks(schedule, all, in, bit, false);
    }
    for (int distance = 0; distance < size; distance++)
        weft_schedule_copy(
            schedule, weft_buffer_block(&call->receive, weft_around(schedule, rank, -distance)),
            weft_data_slice(all, each * distance, each));
    return true;
}

const weft_algorithm weft_alltoall_bruck = {
    .module = {.name = "bruck",
               .summary = "Forwards half of the blocks in each of log(ranks) rounds"},
    .list = list};
