#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/hierarchy.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_hierarchy *hierarchy = weft_hierarchy_for(schedule, call);
    if (!hierarchy)
        return false;
    weft_buffer result = call->receive;
    weft_within_host(schedule, hierarchy,
                     &(weft_call){WEFT_REDUCE, .op = call->op, call->send, result});
    weft_between_leaders(schedule, hierarchy,
                         &(weft_call){WEFT_ALLREDUCE, .op = call->op, result, result});
    weft_within_host(schedule, hierarchy, &(weft_call){WEFT_BCAST, .send = result});
    return true;
}

const weft_algorithm weft_allreduce_hierarchical = {.module = WEFT_HIERARCHICAL, .list = list};
