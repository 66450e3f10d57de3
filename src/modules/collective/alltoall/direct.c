// Each step carries the same range of every block, which makes it safe in place. Short blocks lie
// in the sender's area, from its successor's on, and longer ones in pair cells.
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

// For the block that goes `distance` ranks on.
WEFT_INLINE char *cell_of(const weft_pass *pass, const cells *step, int from, int distance) {
    if (weft_suits_pair_cells(pass->segment, step->stride))
        return weft_pair_cell(pass->segment, from, weft_around(pass->schedule, from, distance));
    return weft_segment_area(pass->segment, from, step->area) + (distance - 1) * step->stride;
}

static inline bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    const weft_call *call = pass->call;
    int rank = schedule->rank;
    cells step = cells_of(pass);
    weft_segment_begin_exchange(pass->segment);
    if (!weft_pass_may_post(pass, step.area))
        return false;
    if (weft_push_offer(pass, step.block * (schedule->size - 1)))
        return true;
    for (int distance = 1; distance < schedule->size; distance++) {
        weft_data block = weft_buffer_block(&call->send, weft_around(schedule, rank, distance));
        weft_data_read(&block, pass->done, cell_of(pass, &step, rank, distance), step.piece);
    }
    weft_segment_post(schedule, pass->segment, step.block);
    if (!pass->done)
        weft_schedule_copy_now(schedule, weft_buffer_block(&call->receive, rank),
                               weft_buffer_block(&call->send, rank));
    return true;
}

// Ranks whose blocks differ all learn of it in the first step, and stop there.
static inline bool take(weft_pass *pass) {
    if (weft_unlikely(pass->offers))
        return weft_push_take(pass);
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    cells step = cells_of(pass);
    if (!pass->done)
        weft_segment_count(segment, WEFT_EVERYONE, step.block);
    bool alike = true;
    for (int distance = 1; distance < schedule->size; distance++) {
        int rank = weft_around(schedule, schedule->rank, -distance);
        weft_data block = weft_buffer_block(&pass->call->receive, rank);
        alike &= weft_segment_check(schedule, segment, rank, block.bytes) == step.block;
        if (!schedule->error)
            weft_block_write(&block, pass->done, cell_of(pass, &step, rank, distance), step.piece);
    }
    weft_trade_pair_cells(segment);
    weft_segment_finish(segment, true);
    pass->done += step.piece;
    pass->more = alike && pass->done < step.block;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {give, weft_push_combine, take};
    return schedule->size <= WEFT_MOST_CELLS && weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_alltoall_direct = {
    .module = {.name = "direct",
               .summary = "Swaps blocks through shared memory, with no link for each pair",
               .needs = WEFT_SAME_HOST},
    .list = list};
