// Ranks take the number of steps from the lengths that are posted, so all agree on it.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/cells.h"
#include "modules/collective/pass.h"
#include "modules/collective/push.h"
#include "modules/collective/segment.h"

// The bytes of a block that go in this step.
static size_t piece_of(const weft_pass *pass, size_t block) {
    return pass->done < block ? WEFT_MIN(block - pass->done, (size_t)WEFT_SWAP_BUFFER) : 0;
}

WEFT_INLINE bool trades(const weft_segment *segment, size_t block) {
    return segment->size == 2 && weft_suits_pair_cells(segment, block);
}

WEFT_INLINE char *area_of(const weft_segment *segment, int rank, size_t block) {
    if (trades(segment, block))
        return weft_pair_cell(segment, rank, 1 - rank);
    return weft_segment_area(segment, rank, block);
}

static inline bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    const weft_buffer *all = &pass->call->receive;
    int rank = schedule->rank;
    weft_data own = weft_buffer_data(&pass->call->send);
    size_t arriving = weft_buffer_elements(all, schedule->size) * all->type->size;
    arriving -= WEFT_MIN(arriving, own.bytes);
    weft_segment_begin_exchange(segment);
    if (!weft_pass_may_post(pass, WEFT_MAX(own.bytes, arriving)))
        return false;
    if (weft_push_offer(pass, arriving))
        return true;
    size_t piece = schedule->error ? 0 : piece_of(pass, own.bytes);
    if (piece && trades(segment, own.bytes))
        weft_data_read(&own, pass->done, area_of(segment, rank, own.bytes), piece);
    else if (piece)
        weft_segment_write(segment, area_of(segment, rank, own.bytes), &own, pass->done, piece);
    weft_segment_post(schedule, segment, own.bytes);
    if (!pass->done)
        weft_schedule_copy_now(schedule, weft_buffer_block(all, rank), own);
    return true;
}

static inline bool take(weft_pass *pass) {
    if (weft_unlikely(pass->offers))
        return weft_push_take(pass);
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    size_t longest = weft_buffer_data(&pass->call->send).bytes;
    if (!pass->done)
        weft_segment_count(segment, WEFT_EVERYONE, longest);
    for (int distance = 1; distance < schedule->size; distance++) {
        int rank = weft_around(schedule, schedule->rank, distance);
        weft_data block = weft_buffer_block(&pass->call->receive, rank);
        size_t given = weft_segment_check(schedule, segment, rank, block.bytes);
        size_t piece = piece_of(pass, given);
        longest = WEFT_MAX(longest, given);
        if (piece && !schedule->error)
            weft_block_write(&block, pass->done, area_of(segment, rank, given), piece);
    }
    weft_trade_pair_cells(segment);
    weft_segment_finish(segment, true);
    pass->done += WEFT_SWAP_BUFFER;
    pass->more = pass->done < longest;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {give, weft_push_combine, take};
    return weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_allgather_direct = {
    .module = {.name = "direct",
               .summary = "Every rank copies from every other's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
