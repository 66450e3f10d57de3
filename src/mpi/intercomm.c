// Making communicators without a parent that spans them: from bare groups, and between two groups.
#include "engine/message.h"
#include "mpi/comm.h"

// A process as any other can name it.
typedef struct {
    uint64_t job;
    int64_t rank;
} process_name;

static process_name name_of(int peer) {
    return (process_name){weft_self.job, peer};
}

static int peer_named(process_name name, int *peer) {
    *peer = (int)name.rank;
    return WEFT_REQUIRE(name.job == weft_self.job, OTHER, "a process is in an unconnected job");
}

static int transfer(weft_comm *comm, int rank, int tag, const void *out, size_t out_bytes, void *in,
                    size_t in_bytes) {
    weft_plane plane = WEFT_PLANE_CREATION;
    weft_request *sent = &weft_request_finished, *received = &weft_request_finished;
    if (in)
        received = weft_irecv(comm, plane, rank, tag, weft_data_bytes(in, in_bytes));
    if (out)
        sent = weft_isend(comm, plane, rank, tag, weft_data_bytes(out, out_bytes));
    int error = weft_request_wait(sent), other = weft_request_wait(received);
    return other ? other : error;
}

static int rank_in(weft_comm *through, const weft_group *group, int rank) {
    return weft_group_find(through->group, weft_group_peer(group, rank));
}

// Down a binomial tree.
int weft_group_agree(weft_comm *through, const weft_group *group, int tag, uint64_t *context) {
    int rank = group->rank, reach = rank ? rank & -rank : INT32_MAX;
    if (rank)
        WEFT_TRY(transfer(through, rank_in(through, group, rank - reach), tag, NULL, 0, context,
                          sizeof *context));
    else
        *context = weft_context_mint();
    for (int step = 1 << 30; step; step /= 2)
        if (step < reach && step < group->size - rank)
            WEFT_TRY(transfer(through, rank_in(through, group, rank + step), tag, context,
                              sizeof *context, NULL, 0));
    return WEFT_OK;
}

// All who have no parent share one context, so the tag must tell apart both the program's labels
// and the groups, whose ranks would otherwise be confused.
static uint64_t hash_members(const char *label, const weft_group *group) {
    uint64_t hash = 0;
    while (*label)
        hash = weft_mix(hash + (unsigned char)*label++);
    for (int rank = 0; rank < group->size; rank++) {
        process_name name = name_of(weft_group_peer(group, rank));
        hash = weft_mix(hash + name.job + name.rank);
    }
    return hash;
}

int weft_comm_from_group(weft_group *group, const char *label, weft_comm **made) {
    weft_comm *bootstrap = weft_comm_create(group, NULL, WEFT_CONTEXT_BOOTSTRAP);
    uint64_t context;
    int error = weft_group_agree(bootstrap, group, hash_members(label, group) >> 33, &context);
    weft_comm_release(bootstrap);
    *made = error ? NULL : weft_comm_create(group, NULL, context);
    return error;
}

typedef struct {
    uint64_t context;
    int64_t size;
} introduction;

// The leaders tell each other of their groups. The caller frees `names`.
static int meet(const weft_group *group, weft_comm *bridge, int other, int tag,
                introduction *theirs, process_name **names) {
    introduction ours = {weft_context_mint(), group->size};
    WEFT_TRY(transfer(bridge, other, tag, &ours, sizeof ours, theirs, sizeof *theirs));
    theirs->context = WEFT_MAX(ours.context, theirs->context);
    process_name *own = weft_resize(NULL, group->size, sizeof *own);
    for (int rank = 0; rank < group->size; rank++)
        own[rank] = name_of(weft_group_peer(group, rank));
    *names = weft_resize(NULL, theirs->size, sizeof **names);
    int error = transfer(bridge, other, tag, own, group->size * sizeof *own, *names,
                         theirs->size * sizeof *own);
    free(own);
    return error;
}

static int take_remote(weft_group *local, const process_name *names, int size,
                       weft_group **remote) {
    int *peers = weft_resize(NULL, size, sizeof *peers), error = WEFT_OK;
    for (int rank = 0; rank < size && !error; rank++) {
        error = peer_named(names[rank], &peers[rank]);
        if (!error && weft_group_has(local, peers[rank]))
            error = weft_fail(WEFT_ERR_COMM, "rank %d of the remote group is also local", rank);
    }
    if (!error)
        *remote = weft_group_derive(local, peers, size);
    free(peers);
    return error;
}

int weft_comm_join(weft_comm *local, int leader, weft_comm *bridge, int remote_leader, int tag,
                   weft_comm **made) {
    introduction theirs;
    process_name *names = NULL;
    weft_group *remote;
    int error = WEFT_OK;
    if (local->rank == leader)
        error = meet(local->group, bridge, remote_leader, tag, &theirs, &names);
    if (!error)
        error = weft_bcast(local, &theirs, sizeof theirs, leader);
    if (!error && !names)
        names = weft_resize(NULL, theirs.size, sizeof *names);
    if (!error)
        error = weft_bcast(local, names, theirs.size * sizeof *names, leader);
    if (!error)
        error = take_remote(local->group, names, (int)theirs.size, &remote);
    free(names);
    WEFT_TRY(error);
    *made = weft_comm_derive(local, local->group, remote, theirs.context);
    weft_group_release(remote);
    return WEFT_OK;
}

static int mpi_intercomm_create(weft_comm *local, int leader, weft_comm *bridge, int remote_leader,
                                int tag, weft_comm **made) {
    if (bridge && (remote_leader < 0 || remote_leader >= bridge->remote->size))
        return weft_bad_rank(WEFT_ERR_RANK, "remote_leader", remote_leader, bridge->remote->size);
    return weft_comm_join(local, leader, bridge, remote_leader, tag, made);
}

static int mpi_intercomm_merge(weft_comm *comm, int high, weft_comm **made) {
    uint64_t context;
    bool first;
    int ours = high != 0, theirs;
    WEFT_TRY(weft_comm_agree(comm, &context, &first));
    WEFT_TRY(
        weft_allreduce(comm, &ours, &theirs, 1, &weft_types[WEFT_INT], &weft_ops[WEFT_OP_MAX]));
    if (ours != theirs)
        first = !ours;
    weft_group *low = first ? comm->group : comm->remote,
               *rest = first ? comm->remote : comm->group;
    int size = low->size + rest->size, *peers = weft_resize(NULL, size, sizeof *peers);
    for (int rank = 0; rank < size; rank++)
        peers[rank] =
            rank < low->size ? weft_group_peer(low, rank) : weft_group_peer(rest, rank - low->size);
    weft_group *group = weft_group_derive(comm->group, peers, size);
    *made = weft_comm_derive(comm, group, NULL, context);
    weft_group_release(group);
    free(peers);
    return WEFT_OK;
}

// With no parent, errors too go to the handler that the program names.
static int adopt(int error, weft_comm *comm, const weft_info *info, weft_errhandler *handler) {
    if (error) {
        weft_blame(&(weft_owner){.handle = WEFT_NUMBER(MPI_COMM_NULL), .errhandler = handler});
    } else if (comm) {
        weft_comm_owner(comm)->errhandler = weft_errhandler_hold(handler);
        weft_comm_hint(comm, info);
    }
    return error;
}

static int check_founding(const weft_group *group, const char *label, weft_errhandler *handler) {
    if (handler)
        WEFT_TRY(weft_errhandler_check(handler, &weft_comm_table));
    if (strlen(label) >= MPI_MAX_STRINGTAG_LEN)
        return weft_fail(WEFT_ERR_ARG, "the tag is longer than MPI_MAX_STRINGTAG_LEN allows");
    if (group->size && group->rank == WEFT_UNDEFINED)
        return weft_fail(WEFT_ERR_GROUP, "this process is not in the group");
    return WEFT_OK;
}

static int mpi_comm_create_from_group(weft_group *group, const char *label, const weft_info *info,
                                      weft_errhandler *handler, weft_comm **made) {
    int error = check_founding(group, label, handler);
    if (!error && group->size)
        error = weft_comm_from_group(group, label, made);
    return adopt(error, *made, info, handler);
}

// `other` is the peer that leads the remote group, and matters only at `leader`.
static int join_groups(weft_group *group, int leader, int other, const char *label,
                       weft_comm **made) {
    weft_comm *local;
    WEFT_TRY(weft_comm_from_group(group, label, &local));
    weft_group *here = weft_group_range(weft_self.boot.rank, 1, 1);
    weft_group *there = weft_group_range(other, 1, 1);
    weft_comm *bridge = weft_comm_create(here, there, WEFT_CONTEXT_BOOTSTRAP);
    int tag = (hash_members(label, here) + hash_members(label, there)) >> 33;
    int error = weft_comm_join(local, leader, bridge, 0, tag, made);
    weft_comm_release(bridge);
    weft_comm_release(local);
    weft_group_release(here);
    weft_group_release(there);
    return error;
}

static int mpi_intercomm_create_from_groups(weft_group *group, int leader, weft_group *remote,
                                            int remote_leader, const char *label,
                                            const weft_info *info, weft_errhandler *handler,
                                            weft_comm **made) {
    int error = check_founding(group, label, handler);
    if (!error && group->size && (!remote || remote->size))
        error = join_groups(group, leader, remote ? weft_group_peer(remote, remote_leader) : 0,
                            label, made);
    return adopt(error, *made, info, handler);
}

#include "api/intercomm.inc"
