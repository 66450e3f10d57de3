#include "engine/peer/comm.h"

#include <stdlib.h>

#include "base/base.h"
#include "engine/core/counted.h"
#include "engine/core/identity.h"
#include "engine/peer/peer.h"

weft_list weft_comms = WEFT_LIST_EMPTY(weft_comms);

weft_comm *weft_comm_find(uint64_t context) {
    const weft_context_entry *entry = weft_context_find(context);
    return entry ? entry->comm : NULL;
}

static void take_context(weft_comm *comm, uint64_t context) {
    weft_context_entry *entry = weft_context_find_or_add(context);
    comm->context = context;
    comm->older_with_context = entry->comm;
    entry->comm = comm;
    weft_context_mark_used(context);
}

static void give_up_context(weft_comm *comm) {
    weft_context_entry *entry = weft_context_find(comm->context);
    weft_comm **link = &entry->comm;
    while (*link != comm)
        link = &(*link)->older_with_context;
    *link = comm->older_with_context;
    if (!entry->comm)
        weft_context_remove(entry);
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

bool weft_comm_moving(const weft_comm *comm) {
    for (size_t i = 0; i < weft_movers.count; i++) {
        int mover = weft_movers.items[i];
        if (weft_group_find(comm->group, mover) != WEFT_UNDEFINED ||
            weft_group_find(comm->remote, mover) != WEFT_UNDEFINED)
            return true;
    }
    return false;
}

weft_locality weft_comm_locality(const weft_comm *comm) {
    weft_locality near = farthest(comm->group), far = comm->local ? farthest(comm->remote) : near;
    return WEFT_MIN(near, far);
}
