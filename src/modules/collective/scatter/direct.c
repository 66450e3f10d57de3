// The root posts each block in the flag and area of the rank that it is for. As in a gather, a call
// is always one step.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/rooted_block.h"
#include "modules/collective/segment.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_segment *segment = weft_rooted_segment_for(schedule, call);
    if (!segment)
        return false;
    int root = call->root;
    weft_data own = weft_buffer_data(&call->receive);
    schedule->lenient |= call->roomy;
    weft_segment_begin_one_way(segment, root);
    if (schedule->rank != root) {
        weft_take_block(schedule, segment, schedule->rank, root, own);
    } else {
        for (int distance = 1; distance < schedule->size; distance++) {
            int rank = weft_around(schedule, root, distance);
            weft_give_block(schedule, segment, rank, rank, weft_buffer_block(&call->send, rank));
        }
        weft_schedule_copy(schedule, own, weft_buffer_block(&call->send, root));
    }
    weft_segment_finish(segment, false);
    return true;
}

const weft_algorithm weft_scatter_direct = {
    .module = {.name = "direct",
               .summary = "The root copies to every rank's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
