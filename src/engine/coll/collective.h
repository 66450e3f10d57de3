// Collectives. One description of a call serves its blocking, nonblocking and persistent forms.
//
// Each kind has a slot, and a communicator has a table of modules for each. All of its ranks must
// hold the same tables. A table is filled by the chooser at its first use, which is at a different
// moment on each rank, so the chooser's answer for these slots may depend only on what was fixed
// when the job started. From then on a table changes by weft_collective_propose alone.
#pragma once

#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"

// X(kind, name of its slot). The w forms share the slots of the v forms.
// clang-format off
#define WEFT_COLLECTIVE_KINDS(X)                                                                   \
    X(BARRIER, barrier) X(BCAST, bcast) X(REDUCE, reduce) X(ALLREDUCE, allreduce)                  \
    X(REDUCE_SCATTER, reduce_scatter) X(SCAN, scan) X(EXSCAN, exscan) X(GATHER, gather)            \
    X(SCATTER, scatter) X(ALLGATHER, allgather) X(ALLTOALL, alltoall)                              \
    X(ALLGATHERV, allgatherv) X(GATHERV, gatherv) X(SCATTERV, scatterv) X(ALLTOALLV, alltoallv)    \
    X(NEIGHBOR_ALLGATHER, neighbor_allgather) X(NEIGHBOR_ALLTOALL, neighbor_alltoall)
// clang-format on

typedef enum {
#define X(kind, name) WEFT_##kind,
    WEFT_COLLECTIVE_KINDS(X)
#undef X
        WEFT_COLLECTIVES
} weft_collective;

// From WEFT_ALLGATHERV on, ranks move different amounts, and rules see no `bytes`.
static inline bool weft_collective_sized(weft_collective kind) {
    return kind > WEFT_BARRIER && kind < WEFT_ALLGATHERV;
}

static inline bool weft_collective_is_neighbourly(weft_collective kind) {
    return kind >= WEFT_NEIGHBOR_ALLGATHER;
}

// From WEFT_GATHERV on, no rank passes another's block on, so one may be shorter than its buffer.
static inline bool weft_collective_is_lenient(weft_collective kind) {
    return kind >= WEFT_GATHERV;
}

extern weft_slot weft_collective_slots[WEFT_COLLECTIVES];

// As the send buffer, or a scatter's receive buffer: this rank's data is in the other one.
#define WEFT_IN_PLACE ((void *)-1)

// Blocks of `count` elements, one after another; or, if `blocks` is set, `count` of those. Then
// `type` is the type of them all, or NULL.
typedef struct {
    void *base;
    int64_t count;
    weft_type *type;
    const weft_block *blocks;
} weft_buffer;

// A buffer that the call does not use on this rank may be left zero. But a bcast has its buffer in
// `send` on every rank, and every rank of a reduction gives the type and count in `send`; for
// reduce_scatter that is cut into blocks, and `receive` has this rank's count.
typedef struct {
    weft_collective kind;
    int root;
    bool roomy;    // a scatter's receive buffer may be longer than its block, if no rank relays it
    bool in_place; // set by the engine, which replaces WEFT_IN_PLACE with the place meant
    weft_op *op;
    weft_buffer send, receive;
} weft_call;

// Arguments have been checked. Each of these may alter `call`, and keeps no pointer into it. Only
// the second never waits. All ranks must make their calls of the first in one order, and those of
// the other two in one order; they may interleave the two orders differently.
int weft_collective_run(weft_comm *comm, weft_call *call);
weft_request *weft_collective_start(weft_comm *comm, weft_call *call);
weft_request *weft_collective_prepare(weft_comm *comm, weft_call *call); // persistent, inactive

// For the library's own use.
int weft_barrier(weft_comm *comm);
int weft_bcast(weft_comm *comm, void *buffer, size_t bytes, int root);
int weft_allgather(weft_comm *comm, const void *mine, void *all, size_t bytes_each);
int weft_alltoall(weft_comm *comm, const void *out, void *in, size_t bytes_each);
int weft_allreduce(weft_comm *comm, const void *mine, void *result, int64_t count, weft_type *type,
                   weft_op *op);

// If any rank brings a failure, all return that of the first, with its message.
int weft_share_failure(weft_comm *comm, int failure);

// Moves every rank of an intracommunicator, and its persistent requests, to a copy of `table`. Any
// one rank may propose, at any time and from inside progress too; of proposals that overlap, all
// ranks let the same one prevail. The others need only make progress. The request finishes when the
// change is in force, which means that the first call that no rank has yet made will use it. If
// any rank refuses, it carries the reason, and nothing has changed.
weft_request *weft_collective_propose(weft_comm *comm, weft_collective kind,
                                      const weft_table *table);

// Proposes, in the same way, that the ranks of an intracommunicator read the table of peers anew,
// which must be up to date on them all. They give up their shared memory, group themselves by host
// again, and ask the chooser for every table that no proposal has set.
weft_request *weft_collective_relocate(weft_comm *comm);

// Makes the changes that are due by the next call, without waiting for that call.
void weft_collective_take_due_changes(weft_comm *comm);

// The newest table that this rank knows to be in force. Valid until the next call or progress.
const weft_table *weft_collective_table(weft_comm *comm, weft_collective kind);

// The module that served this rank's latest call of that kind, or NULL.
const weft_module *weft_collective_latest(const weft_comm *comm, weft_collective kind);
