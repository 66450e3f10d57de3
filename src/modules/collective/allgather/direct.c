// Ranks take the number of steps from the lengths that are posted, so all agree on it.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/segment.h"

// The bytes of a block that go in the step which starts at `done`.
static size_t piece_of(const weft_data *block, size_t done) {
    return done < block->bytes ? WEFT_MIN(block->bytes - done, (size_t)WEFT_SLAB) : 0;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_segment *segment = weft_segment_for(schedule, call);
    if (!segment)
        return false;
    weft_data own = weft_buffer_data(&call->send);
    for (size_t done = 0, longest = 1; done < longest; done += WEFT_SLAB) {
        size_t bytes = piece_of(&own, done);
        char *out = weft_segment_claim(segment, schedule->rank, bytes);
        if (bytes && !schedule->error)
            weft_segment_write(segment, out, &own, done, bytes);
        weft_segment_post(schedule, segment, own.bytes);
        if (!done) {
            weft_segment_count(segment, WEFT_EVERYONE, own.bytes);
            weft_schedule_copy(schedule, weft_buffer_block(&call->receive, schedule->rank), own);
        }
        longest = WEFT_MAX(longest, own.bytes);
        for (int distance = 1; distance < schedule->size; distance++) {
            int rank = weft_around(schedule, schedule->rank, distance);
            weft_data block = weft_buffer_block(&call->receive, rank);
            size_t given = weft_segment_read(schedule, segment, rank, block.bytes);
            longest = WEFT_MAX(longest, given);
            bytes = piece_of(&block, done);
            if (bytes && !schedule->error)
                weft_data_write(&block, done, weft_segment_data(segment, rank, bytes), bytes);
        }
        weft_segment_finish(segment, true);
    }
    return true;
}

const weft_algorithm weft_allgather_direct = {
    .module = {.name = "direct",
               .summary = "Every rank copies from every other's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
