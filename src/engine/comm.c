#include "engine/comm.h"

#include "engine/peer.h"

weft_list weft_comms = WEFT_LIST_EMPTY(weft_comms);

// The ranks of a job interleave their numbers. Each job starts at a random place in the top half
// of the space, which keeps jobs that connect apart, and all of them off the fixed contexts.
uint64_t weft_context_mint(void) {
    static uint64_t minted;
    uint64_t number = minted++ * (uint64_t)weft_self.boot.size + (uint64_t)weft_self.boot.rank;
    return ((weft_self.job + number) * WEFT_PLANES) | (uint64_t)1 << 63;
}

weft_comm *weft_comm_create(weft_group *group, weft_group *remote, uint64_t context) {
    weft_comm *comm = weft_alloc_zero(1, sizeof *comm);
    comm->rank = group->rank;
    comm->size = group->size;
    comm->group = weft_group_hold(group);
    comm->remote = weft_group_hold(remote ? remote : group);
    comm->references = 1;
    weft_list_append(&weft_comms, &comm->member);
    if (remote)
        comm->local = weft_comm_create(group, NULL, 0);
    weft_comm_set_context(comm, context);
    return comm;
}

void weft_comm_set_context(weft_comm *comm, uint64_t context) {
    comm->context = context;
    comm->unfinished = false;
    if (comm->local)
        comm->local->context = context + WEFT_PLANE_LOCAL;
}

void weft_comm_destroy(weft_comm *comm) {
    if (comm->release_collectives)
        comm->release_collectives(comm);
    if (comm->release_batches)
        comm->release_batches(comm);
    if (comm->release_owner)
        comm->release_owner(comm);
    if (comm->local)
        weft_comm_release(comm->local);
    weft_list_remove(&comm->member);
    weft_group_release(comm->group);
    weft_group_release(comm->remote);
    free(comm);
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
