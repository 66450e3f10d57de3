// Alltoall and allgather on a segment, with one partner at a time. The two fill a swap buffer each,
// and each keeps the one that it has read.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "engine/host/copier.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/segment.h"

static void swap_with(weft_schedule *schedule, weft_segment *segment, const weft_call *call,
                      int partner, bool first) {
    int rank = schedule->rank;
    bool one_block = call->kind == WEFT_ALLGATHER;
    weft_data out = weft_buffer_block(&call->send, one_block ? 0 : partner);
    weft_data in = weft_buffer_block(&call->receive, partner);
    for (size_t done = 0; done < out.bytes; done += WEFT_SWAP_BUFFER) {
        size_t bytes = WEFT_MIN(out.bytes - done, (size_t)WEFT_SWAP_BUFFER);
        if (partner != rank) {
            weft_segment_reclaim(segment, WEFT_FLAGS);
            weft_data_read(&out, done, weft_segment_swap_buffer(segment, segment->held_buffer),
                           bytes);
            weft_segment_flag(segment, rank)->buffer = segment->held_buffer;
            weft_segment_post(schedule, segment, out.bytes);
        }
        if (first && !done)
            weft_schedule_copy(schedule, weft_buffer_block(&call->receive, rank),
                               weft_buffer_block(&call->send, one_block ? 0 : rank));
        if (partner != rank) {
            weft_segment_read(schedule, segment, partner, in.bytes);
            segment->held_buffer = weft_segment_flag(segment, partner)->buffer;
            if (!schedule->error)
                weft_block_write(&in, done, weft_segment_swap_buffer(segment, segment->held_buffer),
                                 bytes);
        }
        weft_segment_finish(segment, schedule->size == 2);
    }
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_segment *segment = weft_segment_for(schedule, call);
    if (!segment)
        return false;
    // Two ranks would each be their own partner in the last round.
    int rounds = schedule->size == 2 ? 1 : schedule->size;
    for (int round = 0; round < rounds; round++) {
        int partner = weft_around(schedule, round, 1 - schedule->rank);
        swap_with(schedule, segment, call, partner, round == 0);
    }
    weft_segment_count(segment, WEFT_EVERYONE, weft_buffer_data(&call->send).bytes);
    return true;
}

const weft_algorithm weft_alltoall_direct_pairwise = {
    .module = {.name = "direct-pairwise",
               .summary = "Swaps shared memory with one partner at a time",
               .needs = WEFT_SAME_HOST},
    .list = list};
WEFT_SAME_ALGORITHM(weft_allgather_direct_pairwise, weft_alltoall_direct_pairwise);
