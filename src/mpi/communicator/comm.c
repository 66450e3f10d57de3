// Communicators: inquiries, hints, and making them from a parent in which every rank takes part.
//
// Contexts are never reused, so agreeing on one is a broadcast. The parts of a split share theirs,
// since they have no member in common.
#include "mpi/communicator/comm.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/core/identity.h"
#include "engine/core/request.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "mpi/attribute.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"
#include "mpi/errors.h"
#include "mpi/info.h"
#include "mpi/request.h"
#include "mpi/topology/topology.h"

weft_comm *weft_comm_derive(weft_comm *parent, weft_group *group, weft_group *remote,
                            uint64_t context) {
    weft_comm *comm = weft_comm_create(group, remote, context);
    weft_comm_owner(comm)->errhandler = weft_errhandler_hold(weft_comm_owner(parent)->errhandler);
    return comm;
}

// The intracommunicator over this rank's own group.
static weft_comm *own_side(weft_comm *comm) {
    return comm->local ? comm->local : comm;
}

// Only rank 0 proposes a context; the others give zero.
static uint64_t propose_context(const weft_comm *comm) {
    return comm->rank == 0 ? weft_context_mint() : 0;
}

// On an intercommunicator each group proposes a context, and the greater is used.
typedef struct {
    uint64_t proposed, ours, theirs;
    weft_request *request;
    weft_comm *waiting; // is given the context once it is known
} agreement;

static void on_collective_done(weft_request *step) {
    agreement *state = step->owner;
    weft_request *request = state->request;
    int error = weft_request_take_error(step);
    weft_request_release(step);
    if (error)
        weft_request_fail(request, error);
    if (request->steps == 1) {
        weft_comm_set_context(state->waiting, WEFT_MAX(state->ours, state->theirs));
        weft_comm_release(state->waiting);
        free(state);
    }
    weft_request_step(request);
}

static weft_request *start_agreement(weft_comm *comm, agreement *state) {
    static const weft_request_class class = {.keep = true};
    weft_type *word = &weft_types[WEFT_UINT64_T];
    weft_comm *local = comm->local;
    weft_request *request = weft_request_create(&class, comm);
    state->request = request;
    state->proposed = propose_context(comm);
    state->ours = state->proposed;
    request->steps = local ? 2 : 1;
    weft_call between_groups = {.kind = WEFT_ALLREDUCE,
                                .op = &weft_ops[WEFT_OP_MAX],
                                .send = {&state->proposed, 1, word, NULL},
                                .receive = {&state->theirs, 1, word, NULL}};
    weft_call within_group = {.kind = WEFT_BCAST, .send = {&state->ours, 1, word, NULL}};
    if (local)
        weft_request_then(weft_collective_start(comm, &between_groups), on_collective_done, state);
    weft_request_then(weft_collective_start(own_side(comm), &within_group), on_collective_done,
                      state);
    return request;
}

int weft_comm_agree(weft_comm *comm, uint64_t *context, bool *first) {
    uint64_t ours = propose_context(comm);
    uint64_t theirs = 0;
    if (comm->local)
        WEFT_TRY(weft_allreduce(comm, &ours, &theirs, 1, &weft_types[WEFT_UINT64_T],
                                &weft_ops[WEFT_OP_MAX]));
    WEFT_TRY(weft_bcast(own_side(comm), &ours, sizeof ours, 0));
    *context = WEFT_MAX(ours, theirs);
    if (first)
        *first = ours < theirs;
    return WEFT_OK;
}

static const char *const assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

void weft_comm_hint(weft_comm *comm, const weft_info *info) {
    weft_owner *owner = weft_comm_owner(comm);
    if (!info)
        return;
    if (!owner->hints)
        owner->hints = weft_info_new();
    for (size_t index = 0; index < WEFT_COUNT(assertions); index++) {
        bool was = weft_info_flag(owner->hints, assertions[index], false);
        bool holds = weft_info_flag(info, assertions[index], was);
        weft_info_set(owner->hints, assertions[index], holds ? "true" : "false");
    }
    if (weft_info_get(info, WEFT_REORDER_HINT))
        weft_info_set(owner->hints, WEFT_REORDER_HINT, weft_info_get(info, WEFT_REORDER_HINT));
    weft_keep_memory_kinds(info, owner->hints);
    weft_comm_steer_by_hints(comm, info, owner->hints);
}

static void comm_get_info(const weft_owner *owner, weft_info **info) {
    *info = weft_info_copy(owner->hints);
    for (size_t index = 0; index < WEFT_COUNT(assertions); index++)
        if (!weft_info_get(*info, assertions[index]))
            weft_info_set(*info, assertions[index], "false");
    weft_give_memory_kinds(*info);
}

static int duplicate(weft_comm *comm, const weft_info *info, uint64_t context, bool unfinished,
                     weft_comm **made) {
    weft_comm *copy =
        weft_comm_derive(comm, comm->group, comm->local ? comm->remote : NULL, context);
    copy->unfinished = unfinished;
    weft_topology_attach(copy, weft_topology_of(comm));
    weft_comm_hint(copy, info);
    weft_comm_handle(copy);
    int error = weft_attributes_copy(comm->owner, copy->owner);
    if (error)
        weft_comm_handle_free(copy->owner);
    else
        *made = copy;
    return error;
}

static int mpi_comm_dup_with_info(weft_comm *comm, const weft_info *info, weft_comm **made) {
    uint64_t context;
    WEFT_TRY(weft_comm_agree(comm, &context, NULL));
    WEFT_SCOPED_COMM *held = weft_comm_hold(comm); // a copy function may free it
    return duplicate(held, info, context, false, made);
}

static int mpi_comm_idup_with_info(weft_comm *comm, const weft_info *info, weft_comm **made,
                                   MPI_Request *request) {
    WEFT_SCOPED_COMM *held = weft_comm_hold(comm); // a copy function may free it
    WEFT_TRY(duplicate(held, info, weft_context_mint(), true, made));
    agreement *state = weft_alloc_zero(1, sizeof *state);
    state->waiting = weft_comm_hold(*made);
    *request = weft_request_handle(start_agreement(comm, state));
    return WEFT_OK;
}

typedef struct {
    int64_t colour;
    uint64_t context; // proposed, by rank 0
    int64_t key;
} split_entry;

// The ranks that `comm` sends to which have the same colour as this one, in their new order.
static int gather_part(weft_comm *comm, const split_entry *mine, uint64_t *context,
                       weft_group **part) {
    int size = comm->remote->size, count = 0;
    WEFT_SCOPED split_entry *all = WEFT_NEW(split_entry, size);
    WEFT_SCOPED double *keys = WEFT_NEW(double, size);
    WEFT_SCOPED int *peers = WEFT_NEW(int, size);
    WEFT_TRY(weft_allgather(comm, mine, all, sizeof *mine));
    for (int rank = 0; rank < size; rank++) {
        *context = WEFT_MAX(*context, all[rank].context);
        if (all[rank].colour == mine->colour && mine->colour >= 0) {
            keys[count] = (double)all[rank].key;
            peers[count++] = weft_group_peer(comm->remote, rank);
        }
    }
    WEFT_SCOPED int *order = weft_order_by(keys, count);
    for (int rank = 0; rank < count; rank++)
        order[rank] = peers[order[rank]];
    *part = count ? weft_group_derive(comm->group, order, count) : NULL;
    return WEFT_OK;
}

int weft_comm_split(weft_comm *comm, int64_t colour, int key, weft_comm **made) {
    split_entry mine = {colour, propose_context(comm), key};
    WEFT_SCOPED_GROUP *group = NULL;
    WEFT_SCOPED_GROUP *remote = NULL;
    uint64_t context = 0;
    WEFT_TRY(gather_part(own_side(comm), &mine, &context, &group));
    if (comm->local)
        WEFT_TRY(gather_part(comm, &mine, &context, &remote));
    bool member = group && (remote || !comm->local);
    *made = member ? weft_comm_derive(comm, group, remote, context) : NULL;
    return WEFT_OK;
}

static int mpi_comm_split(weft_comm *comm, int colour, int key, weft_comm **made) {
    if (colour == MPI_UNDEFINED)
        return weft_comm_split(comm, -1, key, made);
    WEFT_TRY(WEFT_DEMAND(colour >= 0, ARG, "the colour is negative (%d)", colour));
    return weft_comm_split(comm, (uint32_t)colour, key, made);
}

int weft_comm_of_group(weft_comm *comm, weft_group *group, weft_comm **made) {
    if (comm->local)
        return weft_comm_split(comm, group->rank == WEFT_UNDEFINED ? -1 : 0, group->rank, made);
    uint64_t context;
    WEFT_TRY(weft_comm_agree(comm, &context, NULL));
    if (group->rank != WEFT_UNDEFINED)
        *made = weft_comm_derive(comm, group, NULL, context);
    return WEFT_OK;
}

static int mpi_comm_create_group(weft_comm *comm, weft_group *group, int tag, weft_comm **made) {
    uint64_t context;
    if (group->rank == WEFT_UNDEFINED)
        return WEFT_OK;
    WEFT_TRY(weft_group_agree(comm, group, tag, &context));
    *made = weft_comm_derive(comm, group, NULL, context);
    return WEFT_OK;
}

static void comm_compare(weft_comm *first, weft_comm *second, int *result) {
    int local = weft_group_compare(first->group, second->group);
    int remote = weft_group_compare(first->remote, second->remote);
    if (first == second)
        *result = MPI_IDENT;
    else if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL)
        *result = MPI_UNEQUAL;
    else
        *result = local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
}

#include "api/comm.inc"
