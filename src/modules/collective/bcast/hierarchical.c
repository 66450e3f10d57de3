// The data enters each host once. A root that is no leader serves its own host first.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/hierarchy.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_hierarchy *levels = weft_hierarchy_for(schedule, call);
    if (!levels)
        return false;
    int home = levels->host_of[call->root];
    weft_call within = *call, between = *call;
    within.root =
        home == levels->host_of[schedule->rank] ? weft_hierarchy_local(levels, call->root) : 0;
    between.root = home;
    if (within.root)
        weft_within_host(schedule, levels, &within);
    weft_between_leaders(schedule, levels, &between);
    if (!within.root)
        weft_within_host(schedule, levels, &within);
    return true;
}

const weft_algorithm weft_bcast_hierarchical = {.module = WEFT_HIERARCHICAL, .list = list};
