#include "engine/peer/comm.h"

#include "engine/core/counted.h"
#include "engine/core/identity.h"
#include "engine/peer/peer.h"

weft_list weft_comms = WEFT_LIST_EMPTY(weft_comms);
void (*weft_on_context_end)(uint64_t context);

// The ranks of a job interleave their numbers. Each job starts at a random place in the top half
// of the space, which keeps jobs that connect apart, and all of them off the fixed contexts.
uint64_t weft_context_mint(void) {
    static uint64_t minted;
    uint64_t number = minted++ * (uint64_t)weft_self.boot.size + (uint64_t)weft_self.boot.rank;
    return ((weft_self.job + number) * WEFT_PLANES) | (uint64_t)1 << 63;
}

// Contexts are not remembered one by one, which would take ever more memory. Instead this has, for
// each rank of the job and then each fixed context, the highest number used here, plus one.
static uint64_t *highest_used;

// Gives the context's entry in that table, and its number. NULL if another job minted it.
static uint64_t *usage_of(uint64_t context, uint64_t *number) {
    const uint64_t all_numbers = ((uint64_t)1 << 63) / WEFT_PLANES;
    const uint64_t own_numbers = all_numbers >> 10; // more than any job mints
    const uint64_t fixed_contexts = WEFT_CONTEXT_BOOTSTRAP / WEFT_PLANES + 1;
    uint64_t ranks = (uint64_t)WEFT_MAX(weft_self.boot.size, 1);
    if (!highest_used)
        highest_used = weft_alloc_zero(ranks + fixed_contexts, sizeof *highest_used);
    *number = context / WEFT_PLANES;
    if (*number < fixed_contexts)
        return &highest_used[ranks + *number];
    *number = (*number - weft_self.job) % all_numbers;
    return *number < own_numbers ? &highest_used[*number % ranks] : NULL;
}

bool weft_context_is_new(uint64_t context) {
    uint64_t number;
    const uint64_t *highest = usage_of(context, &number);
    return highest && number >= *highest;
}

static weft_comm **bucket_of(uint64_t context) {
    static weft_comm *buckets[1024];
    return &buckets[weft_mix(context) % WEFT_COUNT(buckets)];
}

weft_comm *weft_comm_find(uint64_t context) {
    weft_comm *comm = *bucket_of(context);
    while (comm && comm->context != context)
        comm = comm->next_in_bucket;
    return comm;
}

static void take_context(weft_comm *comm, uint64_t context) {
    comm->context = context;
    comm->next_in_bucket = *bucket_of(context);
    *bucket_of(context) = comm;
    uint64_t number;
    uint64_t *highest = usage_of(context, &number);
    if (highest)
        *highest = WEFT_MAX(*highest, number + 1);
}

static void give_up_context(weft_comm *comm) {
    weft_comm **link = bucket_of(comm->context);
    while (*link != comm)
        link = &(*link)->next_in_bucket;
    *link = comm->next_in_bucket;
    if (weft_on_context_end && !weft_comm_find(comm->context))
        weft_on_context_end(comm->context);
}

static void destroy(weft_counted *counted) {
    weft_comm *comm = WEFT_CONTAINER(counted, weft_comm, counted);
    if (comm->release_collectives)
        comm->release_collectives(comm);
    if (comm->release_batches)
        comm->release_batches(comm);
    if (comm->release_owner)
        comm->release_owner(comm);
    if (comm->local)
        weft_comm_release(comm->local);
    give_up_context(comm);
    weft_list_remove(&comm->member);
    weft_group_release(comm->group);
    weft_group_release(comm->remote);
    free(comm);
}

weft_comm *weft_comm_create(weft_group *group, weft_group *remote, uint64_t context) {
    weft_comm *comm = weft_alloc_zero(1, sizeof *comm);
    comm->rank = group->rank;
    comm->size = group->size;
    comm->group = weft_group_hold(group);
    comm->remote = weft_group_hold(remote ? remote : group);
    comm->counted = (weft_counted){.references = 1, .destroy = destroy};
    weft_list_append(&weft_comms, &comm->member);
    if (remote)
        comm->local = weft_comm_create(group, NULL, context + WEFT_PLANE_LOCAL);
    take_context(comm, context);
    return comm;
}

void weft_comm_set_context(weft_comm *comm, uint64_t context) {
    give_up_context(comm);
    take_context(comm, context);
    comm->unfinished = false;
    if (comm->local)
        weft_comm_set_context(comm->local, context + WEFT_PLANE_LOCAL);
}

static weft_locality farthest(const weft_group *group) {
    weft_locality locality = WEFT_SELF;
    for (int rank = 0; rank < group->size && locality >= WEFT_HOST; rank++)
        locality = WEFT_MIN(locality, weft_peers[weft_group_peer(group, rank)].locality);
    // Ranks know the switches only of the peers that they have used, and so would disagree.
    return locality == WEFT_SWITCH ? WEFT_REMOTE : locality;
}

static bool any_moving(const weft_group *group) {
    for (int rank = 0; rank < group->size; rank++)
        if (weft_peers[weft_group_peer(group, rank)].moving)
            return true;
    return false;
}

bool weft_comm_moving(const weft_comm *comm) {
    return weft_self.boot.movable &&
           (any_moving(comm->group) || (comm->local && any_moving(comm->remote)));
}

weft_locality weft_comm_locality(const weft_comm *comm) {
    weft_locality near = farthest(comm->group), far = comm->local ? farthest(comm->remote) : near;
    return WEFT_MIN(near, far);
}
