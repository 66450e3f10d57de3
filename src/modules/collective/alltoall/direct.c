// Each step carries the same range of every block, which makes it safe in place. A rank's area has
// a cell for each other rank, from its successor on. A buffer that is lent is read in the first.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"

typedef struct {
    size_t block;  // bytes in each
    size_t piece;  // those that go in this step
    size_t stride; // of the cells
    size_t area;   // that all the cells take
} cells;

WEFT_INLINE cells cells_of(const weft_pass *pass) {
    size_t block = weft_buffer_data(&pass->call->send).bytes;
    int others = pass->schedule->size - 1;
    size_t stride = weft_cell_stride(block, others);
    return (cells){block, WEFT_MIN(block - pass->done, stride), stride, stride * others};
}

static bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    const weft_call *call = pass->call;
    int rank = schedule->rank, size = schedule->size;
    cells step = cells_of(pass);
    if (!weft_pass_may_post(pass, step.area))
        return false;
    bool may_lend = !call->in_place && step.block * (size - 1) >= weft_least_lent();
    uint64_t place = may_lend ? weft_pass_lend(pass, weft_buffer_range(&call->send, 0, size)) : 0;
    weft_segment_flag(segment, rank)->place = place;
    char *cell = weft_segment_area(segment, rank, step.area);
    for (int distance = 1; distance < size && !place; distance++, cell += step.stride) {
        weft_data block = weft_buffer_block(&call->send, weft_around(schedule, rank, distance));
        weft_segment_write(segment, cell, &block, pass->done, step.piece);
    }
    weft_segment_post(schedule, segment, step.block);
    pass->more = !place;
    if (!pass->done) {
        weft_segment_count(segment, WEFT_EVERYONE, step.block);
        weft_schedule_copy_now(schedule, weft_buffer_block(&call->receive, rank),
                               weft_buffer_block(&call->send, rank));
    }
    return true;
}

// Ranks whose blocks differ all learn of it in the first step, and stop there.
static bool take(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    if (!weft_pass_heard_all(pass, schedule->size))
        return false;
    cells step = cells_of(pass);
    bool alike = true;
    for (int distance = 1; distance < schedule->size; distance++) {
        int rank = weft_around(schedule, schedule->rank, -distance);
        weft_data block = weft_buffer_block(&pass->call->receive, rank);
        alike &= weft_segment_check(schedule, segment, rank, block.bytes) == step.block;
        uint64_t place = weft_segment_place(segment, rank, step.area);
        pass->more |= !place;
        if (schedule->error)
            continue;
        const char *area = weft_segment_area(segment, rank, step.area);
        if (!place)
            weft_block_write(&block, pass->done, area + (distance - 1) * step.stride, step.piece);
        else if (!pass->done)
            weft_lent_read(&block, place + schedule->rank * step.block);
    }
    weft_segment_finish(segment, true);
    pass->done += step.piece;
    pass->more &= alike && pass->done < step.block;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {.give = give, .take = take};
    return schedule->size <= WEFT_MOST_CELLS && weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_alltoall_direct = {
    .module = {.name = "direct",
               .summary = "Swaps blocks through shared memory, with no link for each pair",
               .needs = WEFT_SAME_HOST},
    .list = list};
