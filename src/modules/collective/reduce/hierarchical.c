// The sum ends at the leader of the root's host, which hands it on.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/hierarchy.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_hierarchy *hierarchy = weft_hierarchy_for(schedule, call);
    if (!hierarchy)
        return false;
    int rank = schedule->rank, home = hierarchy->host_of[call->root];
    int last = hierarchy->leader_ranks[home];
    weft_call part = {WEFT_REDUCE, .op = call->op, call->send, call->send};
    part.receive.base = call->receive.base;
    if (hierarchy->host.rank == 0 && rank != call->root)
        part.receive.base = weft_vector_room(schedule, call);
    weft_within_host(schedule, hierarchy, &part);
    part.send = part.receive;
    part.root = home;
    weft_between_leaders(schedule, hierarchy, &part);
    if (last != call->root && rank == last)
        weft_schedule_send(schedule, call->root, weft_buffer_data(&part.receive));
    else if (last != call->root && rank == call->root)
        weft_schedule_receive(schedule, last, weft_buffer_data(&part.receive));
    return true;
}

const weft_algorithm weft_reduce_hierarchical = {.module = WEFT_HIERARCHICAL, .list = list};
