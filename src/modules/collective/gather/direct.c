// Each rank posts its block, and the root copies them. No rank knows how long the others' are, so a
// call is always one step: a block that does not suit an area follows its flag as a message.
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
    weft_data own = weft_buffer_data(&call->send);
    weft_segment_begin_one_way(segment, 1 - root);
    if (schedule->rank != root) {
        weft_give_block(schedule, segment, schedule->rank, root, own);
    } else {
        weft_schedule_copy(schedule, weft_buffer_block(&call->receive, root), own);
        for (int distance = 1; distance < schedule->size; distance++) {
            int rank = weft_around(schedule, root, distance);
            weft_take_block(schedule, segment, rank, rank, weft_buffer_block(&call->receive, rank));
        }
    }
    weft_segment_finish(segment, false);
    return true;
}

const weft_algorithm weft_gather_direct = {
    .module = {.name = "direct",
               .summary = "The root copies from every rank's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
