// The data enters each host once. A root that is no leader serves its own host first.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/hierarchy.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_hierarchy *hierarchy = weft_hierarchy_for(schedule, call);
    if (!hierarchy)
        return false;
    int home = hierarchy->host_of[call->root];
    weft_call within = *call, between = *call;
    bool with_root = home == hierarchy->host_of[schedule->rank];
    within.root = with_root ? weft_hierarchy_local(hierarchy, call->root) : 0;
    between.root = home;
    if (within.root)
        weft_within_host(schedule, hierarchy, &within);
    weft_between_leaders(schedule, hierarchy, &between);
    if (!within.root)
        weft_within_host(schedule, hierarchy, &within);
    return true;
}

const weft_algorithm weft_bcast_hierarchical = {.module = WEFT_HIERARCHICAL, .list = list};
