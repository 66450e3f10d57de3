#include "modules/collective/hierarchy.h"

#include "base/order.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"

static void release(void *state) {
    weft_hierarchy *levels = state;
    if (levels->older)
        release(levels->older);
    weft_team_clear(&levels->host);
    weft_team_clear(&levels->leaders);
    free(levels->host_of);
    free(levels->ranks);
    free(levels->starts);
    free(levels->leader_ranks);
    free(levels);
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
static void sort_by_host(weft_hierarchy *levels, int size) {
    int *host_of = levels->host_of;
    for (int rank = 0; rank < size; rank++) {
        host_of[rank] = host_of[rank] == rank ? levels->hosts++ : host_of[host_of[rank]];
        levels->ordered &= host_of[rank] == levels->hosts - 1;
    }
    weft_buckets by_host = weft_buckets_make(host_of, size, levels->hosts);
    levels->starts = by_host.first;
    levels->ranks = by_host.items;
    levels->leader_ranks = weft_resize(NULL, levels->hosts, sizeof(int));
    for (int host = 0; host < levels->hosts; host++)
        levels->leader_ranks[host] = levels->ranks[levels->starts[host]];
}

int weft_hierarchy_local(const weft_hierarchy *levels, int rank) {
    const int *members = levels->ranks + levels->starts[levels->host_of[rank]];
    int place = 0;
    while (members[place] != rank)
        place++;
    return place;
}

static void divide(weft_schedule *schedule, weft_hierarchy *levels) {
    weft_team *team = schedule->team;
    levels->ordered = true;
    levels->host_of = gather_leaders(schedule, &levels->since);
    sort_by_host(levels, team->size);
    int host = levels->host_of[team->rank], start = levels->starts[host];
    weft_team_init_part(&levels->host, team, levels->ranks + start,
                        levels->starts[host + 1] - start, weft_hierarchy_local(levels, team->rank));
    if (levels->host.rank == 0)
        weft_team_init_part(&levels->leaders, team, levels->leader_ranks, levels->hosts, host);
}

static void survey(weft_schedule *schedule) {
    weft_team_memory *memory = &schedule->team->hierarchy;
    weft_hierarchy *levels = weft_alloc_zero(1, sizeof *levels);
    levels->older = memory->state;
    if (levels->older)
        weft_team_forget(&levels->older->host.direct);
    // Ranks that have come together on one host must still agree when the older levels end.
    if (levels->older || weft_team_locality(schedule->team) < WEFT_HOST)
        divide(schedule, levels);
    *memory = (weft_team_memory){levels, release, .wanted = 1};
}

weft_hierarchy *weft_hierarchy_for(weft_schedule *schedule, const weft_call *call) {
    weft_team *team = schedule->team;
    if (team->members)
        return NULL;
    if (!team->hierarchy.wanted && !schedule->recording)
        survey(schedule);
    // A persistent request may be listed again at any time, which is not the same on all ranks.
    weft_hierarchy *levels = team->blocking->hierarchy.state;
    while (schedule->recording && levels && levels->since > schedule->number)
        levels = levels->older;
    if (!levels || levels->hosts < 2 || levels->hosts == team->size)
        return NULL;
    return !call->op || call->op->commutative || levels->ordered ? levels : NULL;
}
