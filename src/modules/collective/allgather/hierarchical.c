// Blocks travel packed host by host. If that is the order of the ranks, and the receive buffer is
// one run, they go straight to their places.
#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/hierarchy.h"

static void swap_hosts(weft_schedule *schedule, weft_hierarchy *hierarchy, weft_data all,
                       weft_data ours) {
    int64_t each = (int64_t)all.bytes / schedule->size;
    WEFT_SCOPED weft_block *blocks = weft_resize(NULL, hierarchy->hosts, sizeof *blocks);
    for (int host = 0; host < hierarchy->hosts; host++) {
        int start = hierarchy->starts[host];
        blocks[host] = (weft_block){each * start, each * (hierarchy->starts[host + 1] - start),
                                    &weft_types[WEFT_BYTE]};
    }
    weft_call swap = {WEFT_ALLGATHERV,
                      .send = weft_buffer_bytes(ours.base, ours.bytes),
                      {all.base, hierarchy->hosts, &weft_types[WEFT_BYTE], blocks}};
    weft_between_leaders(schedule, hierarchy, &swap);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_hierarchy *hierarchy = weft_hierarchy_for(schedule, call);
    if (!hierarchy)
        return false;
    weft_data result = weft_buffer_range(&call->receive, 0, schedule->size);
    bool in_place = hierarchy->ordered && !result.type;
    weft_data all = in_place ? result : weft_schedule_bytes(schedule, result.bytes);
    size_t each = result.bytes / schedule->size;
    weft_data ours =
        weft_data_slice(all, each * hierarchy->starts[hierarchy->host_of[schedule->rank]],
                        each * hierarchy->host.size);
    weft_within_host(
        schedule, hierarchy,
        &(weft_call){WEFT_GATHER, .send = call->send, weft_buffer_bytes(ours.base, each)});
    if (hierarchy->host.rank == 0)
        swap_hosts(schedule, hierarchy, all, ours);
    weft_within_host(schedule, hierarchy,
                     &(weft_call){WEFT_BCAST, .send = weft_buffer_bytes(all.base, all.bytes)});
    for (int i = 0; !in_place && i < schedule->size; i++)
        weft_schedule_copy(schedule, weft_buffer_block(&call->receive, hierarchy->ranks[i]),
                           weft_data_slice(all, each * i, each));
    return true;
}

const weft_algorithm weft_allgather_hierarchical = {.module = WEFT_HIERARCHICAL, .list = list};
