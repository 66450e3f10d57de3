// How a block of a gather or scatter passes between the root and a leaf, in one step of a segment.
// It goes through the leaf's flag and area, whichever of the two gives it.
#pragma once

#include <stdatomic.h>

#include "base/base.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "modules/collective/segment.h"

// A call that begins again for a move must not have sent a message, so jobs that can move get none.
WEFT_INLINE weft_segment *weft_rooted_segment_for(weft_schedule *schedule, const weft_call *call) {
    return weft_job_can_move() ? NULL : weft_segment_for(schedule, call);
}

// A message is read while it is written, which suits two ranks better.
WEFT_INLINE bool weft_block_is_message(const weft_segment *segment, size_t bytes) {
    return bytes > (segment->size == 2 ? 2 * WEFT_COPIER_TRIAL : WEFT_SWAP_BUFFER);
}

WEFT_INLINE void weft_give_block(weft_schedule *schedule, weft_segment *segment, int leaf, int to,
                                 weft_data block) {
    if (weft_unlikely(schedule->error))
        block.bytes = 0;
    bool is_message = weft_block_is_message(segment, block.bytes);
    size_t staged = is_message ? 0 : block.bytes;
    weft_segment_reclaim(segment, weft_segment_area_depth(segment, staged));
    weft_segment_write(segment, weft_segment_area(segment, leaf, staged), &block, 0, staged);
    weft_flag *flag = weft_segment_flag(segment, leaf);
    flag->total = block.bytes;
    weft_segment_advance(segment, &flag->step, segment->step);
    weft_segment_fetch_to_post(segment, leaf);
    if (is_message)
        weft_schedule_send(schedule, to, block);
    else if (staged)
        weft_segment_count(segment, to, staged);
}

// As with messages, an empty buffer expects nothing, and among many ranks does not wait.
WEFT_INLINE void weft_take_block(weft_schedule *schedule, weft_segment *segment, int leaf, int from,
                                 weft_data block) {
    if (!block.bytes && segment->size > 2)
        return;
    weft_flag *flag = weft_segment_flag(segment, leaf);
    if (atomic_load_explicit(&flag->step, memory_order_acquire) != segment->step)
        weft_segment_await(segment, from, &flag->step, segment->step);
    weft_segment_fetch_to_read(segment, leaf);
    size_t given = block.bytes ? flag->total : 0;
    if (weft_block_is_message(segment, given)) {
        weft_schedule_receive(schedule, from, block);
        return;
    }
    if (weft_unlikely(given > block.bytes || (given < block.bytes && !schedule->lenient)))
        weft_schedule_mismatch(schedule, weft_team_member(schedule->team, from), given,
                               block.bytes);
    if (weft_likely(!schedule->starved))
        weft_data_write(&block, 0, weft_segment_area(segment, leaf, given),
                        WEFT_MIN(given, block.bytes));
}
