// Making communicators without a parent that spans them: from bare groups, and between two groups.
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/channel/remote_link.h"
#include "engine/coll/collective.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"
#include "modules/transport/net/port.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"
#include "mpi/errors.h"
#include "mpi/info.h"

static int transfer(weft_comm *comm, int rank, int tag, const void *out, size_t out_bytes, void *in,
                    size_t in_bytes) {
    weft_plane plane = WEFT_PLANE_CREATION;
    weft_request *sent = &weft_request_finished;
    weft_request *received = &weft_request_finished;
    if (in)
        received = weft_irecv(comm, plane, rank, tag, weft_data_bytes(in, in_bytes));
    if (out)
        sent = weft_isend(comm, plane, rank, tag, weft_data_bytes(out, out_bytes));
    int send_error = weft_request_wait(sent);
    int receive_error = weft_request_wait(received);
    return receive_error ? receive_error : send_error;
}

static int rank_in(weft_comm *through, const weft_group *group, int rank) {
    return weft_group_find(through->group, weft_group_peer(group, rank));
}

// Rank 0 mints the context, and it goes down a binomial tree.
int weft_group_agree(weft_comm *through, const weft_group *group, int tag, uint64_t *context) {
    int rank = group->rank;
    int subtree_size = rank ? rank & -rank : INT32_MAX; // at most
    if (rank == 0) {
        *context = weft_context_mint();
    } else {
        int parent = rank_in(through, group, rank - subtree_size);
        WEFT_TRY(transfer(through, parent, tag, NULL, 0, context, sizeof *context));
    }
    for (int distance = 1 << 30; distance; distance /= 2) {
        if (distance >= subtree_size || distance >= group->size - rank)
            continue;
        int child = rank_in(through, group, rank + distance);
        WEFT_TRY(transfer(through, child, tag, context, sizeof *context, NULL, 0));
    }
    return WEFT_OK;
}

// All who have no parent share one context, so the tag must tell apart both the program's labels
// and the groups, whose ranks would otherwise be confused.
static uint64_t hash_members(const char *label, const weft_group *group) {
    uint64_t hash = 0;
    while (*label)
        hash = weft_mix(hash + (unsigned char)*label++);
    for (int rank = 0; rank < group->size; rank++) {
        weft_process_name name = weft_peer_name(weft_group_peer(group, rank));
        hash = weft_mix(hash + name.job + name.rank);
    }
    return hash;
}

// A tag has 31 bits.
static int tag_of_hash(uint64_t hash) {
    return (int)(hash >> 33);
}

// Collective over `group` alone, with no parent.
static int comm_from_group(weft_group *group, const char *label, weft_comm **made) {
    WEFT_SCOPED_COMM *bootstrap = weft_comm_create(group, NULL, WEFT_CONTEXT_BOOTSTRAP);
    uint64_t context;
    int tag = tag_of_hash(hash_members(label, group));
    WEFT_TRY(weft_group_agree(bootstrap, group, tag, &context));
    *made = weft_comm_create(group, NULL, context);
    return WEFT_OK;
}

enum { PROTOCOL = 0x774d4501 }; // differs with the version of what follows, and the byte order

typedef struct {
    int32_t protocol, size;
    uint64_t context;
    uint64_t job; // of all the group's members, or zero if they are of several
} group_summary;

// Collective: the leaders exchange data, unless this one has an `error`, and each tells its group.
static int exchange(const weft_meeting *with, int error, const void *out, size_t out_bytes,
                    void *in, size_t in_bytes) {
    if (with->local->rank == with->leader && !error)
        error = with->bridge
                    ? transfer(with->bridge, with->rank, with->tag, out, out_bytes, in, in_bytes)
                    : weft_socket_exchange(with->socket, out, out_bytes, in, in_bytes);
    WEFT_TRY(weft_share_failure(with->local, error));
    return weft_bcast(with->local, in, in_bytes, with->leader);
}

static group_summary summarise(const weft_group *group) {
    group_summary ours = {PROTOCOL, group->size, weft_context_mint(), weft_self.job};
    for (int rank = 0; rank < group->size && ours.job; rank++)
        if (weft_in_remote_job(weft_group_peer(group, rank)))
            ours.job = 0;
    return ours;
}

// Within one job, peers have the same numbers everywhere.
static int exchange_peers(const weft_meeting *with, int *peers, int size) {
    const weft_group *group = with->local->group;
    WEFT_SCOPED int *own = WEFT_NEW(int, group->size);
    for (int rank = 0; rank < group->size; rank++)
        own[rank] = weft_group_peer(group, rank);
    return exchange(with, WEFT_OK, own, group->size * sizeof *own, peers, size * sizeof *peers);
}

// Both groups check the addresses of both, so that all of them fail or none.
static int exchange_addresses(const weft_meeting *with, int *peers, int size) {
    int here = with->local->size;
    weft_process_address own;
    WEFT_SCOPED weft_process_address *addresses =
        WEFT_NEW(weft_process_address, (size_t)here + (size_t)size);
    WEFT_SCOPED char *reason = NULL; // why this process has no address
    if (weft_process_address_make(&own))
        reason = weft_copy_text(weft_error_text());
    WEFT_TRY(weft_allgather(with->local, &own, addresses, sizeof own));
    WEFT_TRY(
        exchange(with, WEFT_OK, addresses, here * sizeof own, addresses + here, size * sizeof own));
    WEFT_TRY(WEFT_REQUIRE(!reason, OTHER, "%s", reason));
    WEFT_TRY(weft_remote_job_admit(addresses, here + size));
    for (int rank = 0; rank < size; rank++)
        peers[rank] = weft_peer_named(addresses[here + rank].name);
    return WEFT_OK;
}

static int barrier_of_both_groups(const weft_meeting *with) {
    WEFT_TRY(weft_barrier(with->local));
    return exchange(with, WEFT_OK, "", 1, &(char){0}, 1);
}

// No process may connect to one that has not yet learnt its address, or that is still closing an
// earlier connection.
static int prepare_connections(const weft_meeting *with, const weft_group *remote) {
    weft_remote_group_await_closing(remote);
    WEFT_TRY(barrier_of_both_groups(with));
    weft_remote_group_reopen(remote);
    return barrier_of_both_groups(with);
}

static int check_remote(weft_group *local, const int *peers, int size) {
    for (int rank = 0; rank < size; rank++) {
        if (peers[rank] < 0 || peers[rank] >= weft_peer_count)
            return weft_fail(WEFT_ERR_COMM, "rank %d of the remote group does not exist", rank);
        if (weft_group_has(local, peers[rank]))
            return weft_fail(WEFT_ERR_COMM, "rank %d of the remote group is also local", rank);
    }
    return WEFT_OK;
}

int weft_comm_meet(const weft_meeting *with, int error, weft_comm **made) {
    enum { MOST_RANKS = 1 << 24 };
    weft_comm *local = with->local;
    group_summary ours = summarise(local->group), theirs;
    WEFT_TRY(exchange(with, error, &ours, sizeof ours, &theirs, sizeof theirs));
    if (theirs.protocol != PROTOCOL || theirs.size < 1 || theirs.size > MOST_RANKS)
        return weft_fail(WEFT_ERR_OTHER, "the other side is not this version of Weft");
    WEFT_TRY(weft_bcast(local, &ours.context, sizeof ours.context, with->leader));

    bool one_job = ours.job && ours.job == theirs.job;
    WEFT_SCOPED int *peers = WEFT_NEW(int, theirs.size);
    if (one_job)
        WEFT_TRY(exchange_peers(with, peers, theirs.size));
    else
        WEFT_TRY(exchange_addresses(with, peers, theirs.size));
    WEFT_TRY(check_remote(local->group, peers, theirs.size));
    WEFT_SCOPED_GROUP *remote = weft_group_create(peers, theirs.size);
    if (!one_job)
        WEFT_TRY(prepare_connections(with, remote));
    *made = weft_comm_derive(local, local->group, remote, WEFT_MAX(ours.context, theirs.context));

    // This also opens a connection between the jobs, by whose end each learns of the other's death.
    return one_job ? WEFT_OK : weft_barrier(*made);
}

static int mpi_intercomm_create(weft_comm *local, int leader, weft_comm *bridge, int remote_leader,
                                int tag, weft_comm **made) {
    if (bridge && (remote_leader < 0 || remote_leader >= bridge->remote->size))
        return weft_bad_rank(WEFT_ERR_RANK, "remote_leader", remote_leader, bridge->remote->size);
    return weft_comm_meet(&(weft_meeting){local, leader, bridge, remote_leader, tag, -1}, WEFT_OK,
                          made);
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
    WEFT_SCOPED_GROUP *group =
        first ? weft_group_combine(comm->group, comm->remote, false, comm->group)
              : weft_group_combine(comm->remote, comm->group, false, comm->remote);
    group->session = comm->group->session;
    *made = weft_comm_derive(comm, group, NULL, context);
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

static int check_group_and_tag(const weft_group *group, const char *label,
                               weft_errhandler *handler) {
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
    int error = check_group_and_tag(group, label, handler);
    if (!error && group->size)
        error = comm_from_group(group, label, made);
    return adopt(error, *made, info, handler);
}

// `other` is the peer that leads the remote group, and matters only at `leader`.
static int join_groups(weft_group *group, int leader, int other, const char *label,
                       weft_comm **made) {
    WEFT_SCOPED_COMM *local = NULL;
    WEFT_TRY(comm_from_group(group, label, &local));
    WEFT_SCOPED_GROUP *here = weft_group_range(weft_self.boot.rank, 1, 1);
    WEFT_SCOPED_GROUP *there = weft_group_range(other, 1, 1);
    WEFT_SCOPED_COMM *bridge = weft_comm_create(here, there, WEFT_CONTEXT_BOOTSTRAP);
    int tag = tag_of_hash(hash_members(label, here) + hash_members(label, there));
    return weft_comm_meet(&(weft_meeting){local, leader, bridge, 0, tag, -1}, WEFT_OK, made);
}

static int mpi_intercomm_create_from_groups(weft_group *group, int leader, weft_group *remote,
                                            int remote_leader, const char *label,
                                            const weft_info *info, weft_errhandler *handler,
                                            weft_comm **made) {
    int error = check_group_and_tag(group, label, handler);
    bool either_empty = !group->size || (remote && !remote->size);
    if (!error && !either_empty) {
        int other = remote ? weft_group_peer(remote, remote_leader) : 0;
        error = join_groups(group, leader, other, label, made);
    }
    return adopt(error, *made, info, handler);
}

#include "api/intercomm.inc"
