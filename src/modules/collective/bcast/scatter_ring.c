// Van de Geijn's algorithm: the root sends the data twice at most, however many ranks there are.
// Ranks may describe it with different types, so it is cut by bytes.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/peer/tree.h"
#include "modules/collective/algorithm.h"

static weft_data parts(const weft_schedule *schedule, weft_data run, int first, int count) {
    size_t start = weft_part_start(run.bytes, schedule->size, first);
    return weft_data_slice(run, start,
                           weft_part_start(run.bytes, schedule->size, first + count) - start);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank, size = schedule->size;
    weft_tree tree = weft_tree_place(schedule, call->root);
    weft_data data = weft_buffer_data(&call->send);
    weft_data run = data.type ? weft_schedule_bytes(schedule, data.bytes) : data;
    if (tree.node)
        weft_receive_block(schedule, tree.parent, parts(schedule, run, tree.node, tree.span));
    else
        weft_schedule_copy(schedule, run, data);
    weft_schedule_wait(schedule);
    for (int child = weft_power_within(tree.span - 1); child; child /= 2)
        weft_send_block(
            schedule, weft_around(schedule, rank, child),
            parts(schedule, run, tree.node + child, WEFT_MIN(child, tree.span - child)));

    // A rank has the parts of its own subtree, which are the last that the ring would bring it.
    int next = weft_around(schedule, rank, 1), next_node = weft_around(schedule, tree.node, 1);
    int next_span = next_node ? WEFT_MIN(next_node & -next_node, size - next_node) : size;
    for (int step = 0; step < size - 1; step++) {
        if (step < size - next_span)
            weft_send_block(schedule, next,
                            parts(schedule, run, weft_around(schedule, tree.node, -step), 1));
        if (step < size - tree.span)
            weft_receive_block(
                schedule, weft_around(schedule, rank, -1),
                parts(schedule, run, weft_around(schedule, tree.node, -step - 1), 1));
        weft_schedule_wait(schedule);
    }
    if (tree.node)
        weft_schedule_copy(schedule, data, run);
    return true;
}

const weft_algorithm weft_bcast_scatter_ring = {
    .module = {.name = "scatter-ring",
               .summary = "Scatters the data down a tree, then passes its parts round a ring"},
    .list = list};
