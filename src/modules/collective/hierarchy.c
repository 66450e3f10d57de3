#include "modules/collective/hierarchy.h"

#include <stdlib.h>

#include "base/base.h"
#include "base/order.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"

static void release(void *state) {
    weft_hierarchy *hierarchy = state;
    if (hierarchy->older)
        release(hierarchy->older);
    weft_team_clear(&hierarchy->host);
    weft_team_clear(&hierarchy->leaders);
    free(hierarchy->host_of);
    free(hierarchy->ranks);
    free(hierarchy->starts);
    free(hierarchy->leader_ranks);
    free(hierarchy);
}

// Collective: each rank's leader. `since` becomes the first nonblocking call that no rank has made.
static int *gather_leaders(const weft_schedule *schedule, uint64_t *since) {
    struct {
        uint64_t leader, nonblocking_calls;
    } own = {0, *schedule->team->nonblocking_calls};
    while (weft_peers[weft_team_peer(schedule->team, (int)own.leader)].locality < WEFT_HOST)
        own.leader++;
    WEFT_SCOPED typeof(own) *all = weft_resize(NULL, schedule->size, sizeof own);
    weft_run_aside(schedule, &weft_allgather_bruck,
                   &(weft_call){WEFT_ALLGATHER, .send = weft_buffer_bytes(&own, sizeof own),
                                weft_buffer_bytes(all, sizeof own)});
    int *leaders = weft_resize(NULL, schedule->size, sizeof *leaders);
    for (int rank = 0; rank < schedule->size; rank++) {
        leaders[rank] = (int)all[rank].leader;
        *since = WEFT_MAX(*since, all[rank].nonblocking_calls);
    }
    // Ranks that looked before and after a move may disagree. Then each leads itself.
    bool sound = true;
    for (int rank = 0; rank < schedule->size; rank++)
        sound &= leaders[leaders[rank]] == leaders[rank];
    for (int rank = 0; rank < schedule->size && !sound; rank++)
        leaders[rank] = rank;
    return leaders;
}

// Turns each rank's leader into its host, which works in one pass because no leader comes after its
// ranks.
static void sort_by_host(weft_hierarchy *hierarchy, int size) {
    int *host_of = hierarchy->host_of;
    for (int rank = 0; rank < size; rank++) {
        int leader = host_of[rank];
        if (leader == rank)
            host_of[rank] = hierarchy->hosts++;
        else
            host_of[rank] = host_of[leader];
        hierarchy->ordered &= host_of[rank] == hierarchy->hosts - 1;
    }
    weft_buckets by_host = weft_buckets_make(host_of, size, hierarchy->hosts);
    hierarchy->starts = by_host.first;
    hierarchy->ranks = by_host.items;
    hierarchy->leader_ranks = weft_resize(NULL, hierarchy->hosts, sizeof(int));
    for (int host = 0; host < hierarchy->hosts; host++)
        hierarchy->leader_ranks[host] = hierarchy->ranks[hierarchy->starts[host]];
}

int weft_hierarchy_local(const weft_hierarchy *hierarchy, int rank) {
    const int *members = hierarchy->ranks + hierarchy->starts[hierarchy->host_of[rank]];
    int place = 0;
    while (members[place] != rank)
        place++;
    return place;
}

static void divide(weft_schedule *schedule, weft_hierarchy *hierarchy) {
    weft_team *team = schedule->team;
    hierarchy->ordered = true;
    hierarchy->host_of = gather_leaders(schedule, &hierarchy->since);
    sort_by_host(hierarchy, team->size);
    int host = hierarchy->host_of[team->rank], start = hierarchy->starts[host];
    weft_team_init_part(&hierarchy->host, team, hierarchy->ranks + start,
                        hierarchy->starts[host + 1] - start,
                        weft_hierarchy_local(hierarchy, team->rank));
    if (hierarchy->host.rank == 0)
        weft_team_init_part(&hierarchy->leaders, team, hierarchy->leader_ranks, hierarchy->hosts,
                            host);
}

static void find_hosts(weft_schedule *schedule) {
    weft_team_memory *memory = &schedule->team->hierarchy;
    weft_hierarchy *hierarchy = weft_alloc_zero(1, sizeof *hierarchy);
    hierarchy->older = memory->state;
    if (hierarchy->older)
        weft_team_forget(&hierarchy->older->host.direct);
    // Ranks that have come together on one host must still agree when the older hierarchy ends.
    if (hierarchy->older || weft_team_locality(schedule->team) < WEFT_HOST)
        divide(schedule, hierarchy);
    *memory = (weft_team_memory){hierarchy, release, .wanted = 1};
}

weft_hierarchy *weft_hierarchy_for(weft_schedule *schedule, const weft_call *call) {
    weft_team *team = schedule->team;
    if (team->members)
        return NULL;
    if (!team->hierarchy.wanted && !schedule->recording)
        find_hosts(schedule);
    // A persistent request may be listed again at any time, which is not the same on all ranks.
    weft_hierarchy *hierarchy = team->blocking->hierarchy.state;
    while (schedule->recording && hierarchy && hierarchy->since > schedule->number)
        hierarchy = hierarchy->older;
    if (!hierarchy || hierarchy->hosts < 2 || hierarchy->hosts == team->size)
        return NULL;
    bool any_order = !call->op || call->op->commutative;
    return any_order || hierarchy->ordered ? hierarchy : NULL;
}
