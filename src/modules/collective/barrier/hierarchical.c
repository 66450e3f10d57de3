#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/hierarchy.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_hierarchy *hierarchy = weft_hierarchy_for(schedule, call);
    if (!hierarchy)
        return false;
    weft_within_host(schedule, hierarchy, call);
    weft_between_leaders(schedule, hierarchy, call);
    weft_within_host(schedule, hierarchy, call);
    return true;
}

const weft_algorithm weft_barrier_hierarchical = {.module = WEFT_HIERARCHICAL, .list = list};
