// Ranks take the number of steps from the lengths that are posted, so all agree on it. A block that
// is lent is read whole, in the first.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"

// The bytes of a block that go in this step.
static size_t piece_of(const weft_pass *pass, size_t block) {
    return pass->done < block ? WEFT_MIN(block - pass->done, (size_t)WEFT_SWAP_BUFFER) : 0;
}

static bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    int rank = schedule->rank;
    weft_data own = weft_buffer_data(&pass->call->send);
    if (!weft_pass_may_post(pass, own.bytes))
        return false;
    uint64_t place = own.bytes >= weft_least_lent() ? weft_pass_lend(pass, own) : 0;
    size_t piece = place ? 0 : piece_of(pass, own.bytes);
    weft_segment_flag(segment, rank)->place = place;
    if (piece && !schedule->error)
        weft_segment_write(segment, weft_segment_area(segment, rank, own.bytes), &own, pass->done,
                           piece);
    weft_segment_post(schedule, segment, own.bytes);
    pass->more = pass->done + piece < own.bytes && !place;
    if (!pass->done) {
        weft_segment_count(segment, WEFT_EVERYONE, own.bytes);
        weft_schedule_copy_now(schedule, weft_buffer_block(&pass->call->receive, rank), own);
    }
    return true;
}

static void take_block(weft_pass *pass, int rank) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    weft_data block = weft_buffer_block(&pass->call->receive, rank);
    size_t given = weft_segment_check(schedule, segment, rank, block.bytes);
    uint64_t place = weft_segment_place(segment, rank, given);
    size_t piece = piece_of(pass, given);
    pass->more |= pass->done + piece < given && !place;
    if (schedule->error)
        return;
    if (!place)
        weft_block_write(&block, pass->done, weft_segment_area(segment, rank, given), piece);
    else if (!pass->done)
        weft_lent_read(&block, place);
}

static bool take(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    if (!weft_pass_heard_all(pass, schedule->size))
        return false;
    for (int distance = 1; distance < schedule->size; distance++)
        take_block(pass, weft_around(schedule, schedule->rank, distance));
    weft_segment_finish(pass->segment, true);
    pass->done += WEFT_SWAP_BUFFER;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {.give = give, .take = take};
    return weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_allgather_direct = {
    .module = {.name = "direct",
               .summary = "Every rank copies from every other's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
