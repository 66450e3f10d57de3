// A rank's blocks form one stream, in the order of its partners, and each step swaps a slab of it.
// So small blocks go all at once and large ones pair by pair. Partners swap the same range in the
// same step, which makes it safe in place.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/segment.h"

// Copies the stream's `bytes` from `start` to `out`; or, if that is NULL, from the partners' slabs.
static void copy_stream(weft_schedule *schedule, weft_segment *segment, const weft_call *call,
                        size_t start, size_t bytes, char *out) {
    size_t each = weft_buffer_data(&call->send).bytes;
    int round = start ? (int)(start / each) : 0;
    for (size_t done = 0, offset = start - round * each; done < bytes; offset = 0, round++) {
        size_t length = WEFT_MIN(each - offset, bytes - done);
        int partner = weft_around(schedule, round, 1 - schedule->rank);
        weft_data block = weft_buffer_block(out ? &call->send : &call->receive, partner);
        if (partner != schedule->rank && out) {
            weft_data_read(&block, offset, out + done, length);
        } else if (partner != schedule->rank) {
            weft_segment_read(schedule, segment, partner, block.bytes);
            if (!schedule->error)
                weft_data_write(&block, offset, weft_segment_data(segment, partner, bytes) + done,
                                length);
        }
        done += length;
    }
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_segment *segment = weft_segment_for(schedule, call);
    if (!segment)
        return false;
    weft_data own = weft_buffer_block(&call->send, schedule->rank);
    // Two ranks would each be their own partner in the last round.
    size_t total = own.bytes * (schedule->size == 2 ? 1 : schedule->size);
    for (size_t done = 0; done < total; done += WEFT_SLAB) {
        size_t bytes = WEFT_MIN(total - done, (size_t)WEFT_SLAB);
        char *out = weft_segment_claim(segment, schedule->rank, bytes);
        copy_stream(schedule, segment, call, done, bytes, out);
        weft_segment_post(schedule, segment, own.bytes);
        if (!done) {
            weft_segment_count(segment, WEFT_EVERYONE, own.bytes);
            weft_schedule_copy(schedule, weft_buffer_block(&call->receive, schedule->rank), own);
        }
        copy_stream(schedule, segment, call, done, bytes, NULL);
        weft_segment_finish(segment, bytes == total || schedule->size == 2);
    }
    return true;
}

const weft_algorithm weft_alltoall_direct = {
    .module = {.name = "direct",
               .summary = "Swaps blocks through shared memory, with no link for each pair",
               .needs = WEFT_SAME_HOST},
    .list = list};
