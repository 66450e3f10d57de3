// Blocks travel packed host by host. If that is the order of the ranks, and the receive buffer is
// one run, they go straight to their places.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/hierarchy.h"

static void swap_hosts(weft_schedule *schedule, weft_hierarchy *levels, weft_data all,
                       weft_data ours) {
    int64_t each = (int64_t)all.bytes / schedule->size;
    WEFT_SCOPED weft_block *blocks = weft_resize(NULL, levels->hosts, sizeof *blocks);
    for (int host = 0; host < levels->hosts; host++) {
        int start = levels->starts[host];
        blocks[host] = (weft_block){each * start, each * (levels->starts[host + 1] - start),
                                    &weft_types[WEFT_BYTE]};
    }
    weft_call swap = {WEFT_ALLGATHERV,
                      .send = weft_buffer_bytes(ours.base, ours.bytes),
                      {all.base, levels->hosts, &weft_types[WEFT_BYTE], blocks}};
    weft_between_leaders(schedule, levels, &swap);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_hierarchy *levels = weft_hierarchy_for(schedule, call);
    if (!levels)
        return false;
    weft_data result = weft_buffer_range(&call->receive, 0, schedule->size);
    bool straight = levels->ordered && !result.type;
    weft_data all = straight ? result : weft_schedule_bytes(schedule, result.bytes);
    size_t each = result.bytes / schedule->size;
    weft_data ours = weft_data_slice(all, each * levels->starts[levels->host_of[schedule->rank]],
                                     each * levels->host.size);
    weft_within_host(
        schedule, levels,
        &(weft_call){WEFT_GATHER, .send = call->send, weft_buffer_bytes(ours.base, each)});
    if (levels->host.rank == 0)
        swap_hosts(schedule, levels, all, ours);
    weft_within_host(schedule, levels,
                     &(weft_call){WEFT_BCAST, .send = weft_buffer_bytes(all.base, all.bytes)});
    for (int i = 0; !straight && i < schedule->size; i++)
        weft_schedule_copy(schedule, weft_buffer_block(&call->receive, levels->ranks[i]),
                           weft_data_slice(all, each * i, each));
    return true;
}

const weft_algorithm weft_allgather_hierarchical = {.module = WEFT_HIERARCHICAL, .list = list};
