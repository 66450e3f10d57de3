// A communicator's ranks by host: a team for this host, and one of the hosts' first ranks, their
// leaders. Each has its own rules, so a hierarchical module only says which team does what.
//
// A rank knows only who shares its own host. The rest is learnt in the first blocking call that
// wants it, since a nonblocking call has to list its actions before it can hear from anyone. The
// ranks then also agree from which nonblocking call it is used.
#pragma once

#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "modules/collective/algorithm.h"

#define WEFT_HIERARCHICAL                                                                          \
    { .name = "hierarchical", .summary = "Within each host, and between the hosts' leaders" }

typedef struct weft_hierarchy {
    struct weft_hierarchy *older; // from before ranks moved; recorded schedules may still use it
    uint64_t since;               // the first nonblocking call that uses it
    weft_team host, leaders;      // the second only on a leader
    bool ordered;                 // each host's ranks are consecutive
    int hosts;
    int *host_of; // by rank; hosts are numbered in the order of their leaders
    int *ranks;   // all of them, host by host
    int *starts;  // where each host's begin there, and the last host's end
    int *leader_ranks;
} weft_hierarchy;

// NULL, on every rank, unless there are several hosts, some with several ranks, and the call's
// operation allows them to be combined host by host.
weft_hierarchy *weft_hierarchy_for(weft_schedule *schedule, const weft_call *call);

// The rank that a rank of this host has in the host's team.
int weft_hierarchy_local(const weft_hierarchy *hierarchy, int rank);

static inline void weft_within_host(weft_schedule *schedule, weft_hierarchy *hierarchy,
                                    const weft_call *call) {
    weft_schedule_call(schedule, &hierarchy->host, NULL, call);
}

static inline void weft_between_leaders(weft_schedule *schedule, weft_hierarchy *hierarchy,
                                        const weft_call *call) {
    if (hierarchy->host.rank == 0)
        weft_schedule_call(schedule, &hierarchy->leaders, NULL, call);
}
