// Collective communication: each body describes its call to the engine, in any of the three forms.
// A buffer that does not matter on this rank arrives here with no type.
#include "engine/coll/collective.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/schedule.h"
#include "engine/core/request.h"
#include "engine/peer/comm.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/request.h"

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT } form;

WEFT_INLINE bool is_scatter(weft_collective kind) {
    return kind == WEFT_SCATTER || kind == WEFT_SCATTERV;
}

WEFT_INLINE weft_buffer even(const void *base, int64_t count, weft_type *type) {
    return (weft_buffer){(void *)base, count, type, NULL};
}

// Displacements are in extents of `type`, or with `types` in bytes. Without any, blocks are
// adjacent.
static weft_buffer uneven(weft_scratch *scratch, const void *base, int length,
                          const int64_t *counts, const int64_t *displacements, weft_type *type,
                          weft_type **types) {
    if (!type && !types)
        return even(base, 0, NULL);
    weft_block *blocks = weft_scratch_take(scratch, length * (int64_t)(sizeof *blocks / 8));
    int64_t next = 0;
    for (int64_t i = 0; i < length; i++) {
        int64_t place = displacements ? displacements[i] : next;
        next += counts[i];
        blocks[i] = types ? (weft_block){place, counts[i], types[i]}
                          : (weft_block){place * type->extent, counts[i], type};
    }
    return (weft_buffer){(void *)base, length, type, blocks};
}

WEFT_INLINE int check(weft_buffer *buffer, const char *name) {
    if (buffer->blocks) {
        for (const weft_block *b = buffer->blocks; b < buffer->blocks + buffer->count; b++) {
            if (buffer->base || !b->offset) // MPI_BOTTOM suits a block that has an address
                WEFT_TRY(weft_check_buffer(buffer->base, b->count, b->type, name));
        }
    } else if (buffer->type) {
        WEFT_TRY(weft_check_buffer(buffer->base, buffer->count, buffer->type, name));
    }
    if (weft_unlikely(buffer->base == MPI_IN_PLACE))
        buffer->base = NULL;
    return WEFT_OK;
}

WEFT_INLINE bool same_block(const weft_call *call, int sent, int received) {
    weft_block out = weft_buffer_place(&call->send, sent);
    weft_block in = weft_buffer_place(&call->receive, received);
    return weft_address(call->send.base, out.offset) ==
               weft_address(call->receive.base, in.offset) &&
           out.type == in.type && out.count == in.count;
}

// Whether the program passed one buffer twice, where it should have said MPI_IN_PLACE.
WEFT_INLINE bool aliased(const weft_call *call, const weft_comm *comm) {
    const weft_buffer *send = &call->send, *receive = &call->receive;
    if (!send->base || !send->count || !receive->count)
        return false;
    if (call->op)
        return send->base == receive->base && send->type->size;
    if (call->kind != WEFT_ALLTOALLV) {
        bool scatters = is_scatter(call->kind);
        int sent = scatters || call->kind == WEFT_ALLTOALL ? comm->rank : 0;
        int received = scatters ? 0 : comm->rank;
        return same_block(call, sent, received) && weft_buffer_block(send, sent).bytes;
    }
    // Programs do leave their own block where it is, and move the others round it.
    bool crosses = false;
    for (int rank = 0; rank < comm->size; rank++) {
        if (!same_block(call, rank, rank))
            return false;
        crosses |= rank != comm->rank && weft_buffer_block(send, rank).bytes;
    }
    return crosses;
}

// The program's function may free the operation, the type or the communicator.
static WEFT_NOINLINE int run_with_users_op(weft_call *call, weft_comm *comm) {
    const weft_op *op = call->op;
    const weft_type *type = call->send.type ?: call->receive.type;
    weft_op_hold(op);
    weft_type_hold(type);
    weft_comm_hold(comm);
    int error = weft_collective_run(comm, call);
    weft_comm_release(comm);
    weft_type_release(type);
    weft_op_release(op);
    return error;
}

WEFT_INLINE int issue(weft_call *call, weft_comm *comm, form how, weft_request **request) {
    if (how == BLOCKING && call->op && weft_unlikely(call->op->index == WEFT_OP_USER))
        return run_with_users_op(call, comm);
    if (how == BLOCKING)
        return weft_collective_run(comm, call);
    if (how == PERSISTENT)
        *request = weft_collective_prepare(comm, call);
    else
        *request = weft_collective_start(comm, call);
    return WEFT_OK;
}

// `both` says that this rank both gives and gets data within one group.
WEFT_INLINE int submit(weft_call *call, bool both, weft_comm *comm, form how,
                       weft_request **request) {
    both = both && !comm->local && !weft_collective_is_neighbourly(call->kind);
    bool scatters = is_scatter(call->kind);
    weft_buffer *optional = scatters ? &call->receive : &call->send;
    if (both && optional->base == MPI_IN_PLACE) {
        optional->base = WEFT_IN_PLACE;
        if (scatters)
            WEFT_TRY(check(&call->send, "sendbuf"));
        else
            WEFT_TRY(check(&call->receive, "recvbuf"));
    } else {
        WEFT_TRY(check(&call->send, "sendbuf"));
        WEFT_TRY(check(&call->receive, "recvbuf"));
        if (both && weft_unlikely(aliased(call, comm))) {
            WEFT_TRY(WEFT_REQUIRE(WEFT_LIKE_OPENMPI, BUFFER,
                                  "sendbuf and recvbuf are the same memory: use MPI_IN_PLACE"));
            if (!call->op)
                *optional = even(NULL, 0, NULL);
            optional->base = WEFT_IN_PLACE;
        }
    }
    return issue(call, comm, how, request);
}

static int bcast(void *buffer, int64_t count, weft_type *type, int root, weft_comm *comm, form how,
                 weft_request **request) {
    weft_call call = {.kind = WEFT_BCAST, .root = root, .send = even(buffer, count, type)};
    WEFT_TRY(check(&call.send, "buffer"));
    return issue(&call, comm, how, request);
}

static int reduce(const void *out, void *in, int64_t count, weft_type *type, weft_op *op, int root,
                  weft_comm *comm, form how, weft_request **request) {
    weft_call call = {.kind = WEFT_REDUCE, .root = root, .op = op};
    if (root >= 0)
        call.send = even(out, count, type);
    if (weft_at_root(comm, root))
        call.receive = even(in, count, type);
    return submit(&call, root == comm->rank, comm, how, request);
}

WEFT_INLINE int combine(weft_collective kind, const void *out, void *in, int64_t count,
                        weft_type *type, weft_op *op, weft_comm *comm, form how,
                        weft_request **request) {
    weft_call call = {kind, .op = op, even(out, count, type), even(in, count, type)};
    if (kind == WEFT_EXSCAN && comm->rank == 0 && out != MPI_IN_PLACE && out != in)
        call.receive = even(NULL, 0, type);
    return submit(&call, true, comm, how, request);
}

static int reduce_scatter(weft_scratch *scratch, const void *out, void *in, const int64_t *counts,
                          weft_type *type, weft_op *op, weft_comm *comm, form how,
                          weft_request **request) {
    weft_call call = {WEFT_REDUCE_SCATTER, .op = op,
                      uneven(scratch, out, comm->size, counts, NULL, type, NULL),
                      even(in, counts[comm->rank], type)};
    if (out == MPI_IN_PLACE) // then `in` holds every block
        WEFT_TRY(weft_check_buffer_of(in, counts, comm->size, type, "recvbuf"));
    return submit(&call, true, comm, how, request);
}

// Whether each block that this rank expects has room for more elements than it sends itself.
WEFT_INLINE bool has_spare_room(const weft_buffer *out, const weft_buffer *in) {
    if (!out->type || out->blocks || in->blocks)
        return false;
    if (weft_likely(out->type == in->type && out->count == in->count))
        return false;
    __int128 sent = (__int128)out->count * out->type->size;
    return sent < (__int128)in->count * in->type->size && sent % in->type->size == 0;
}

// MPICH fills the start of each such block. A type that skips the rest does the same.
static WEFT_NOINLINE int submit_with_spare_room(weft_call call, weft_comm *comm, form how,
                                                weft_request **request) {
    const weft_buffer in = call.receive;
    weft_type *filled, *block;
    WEFT_TRY(check(&call.send, "sendbuf"));
    WEFT_TRY(check(&call.receive, "recvbuf"));
    int64_t count = call.send.count * call.send.type->size / in.type->size;
    WEFT_TRY(weft_type_contiguous(count, in.type, &filled));
    int error = weft_type_resized(filled, 0, in.count * in.type->extent, &block);
    weft_type_release(filled);
    WEFT_TRY(error);
    call.receive = even(in.base, 1, block);
    error = submit(&call, true, comm, how, request);
    weft_type_release(block);
    return error;
}

static int rooted(weft_collective kind, weft_buffer out, weft_buffer in, int root, weft_comm *comm,
                  form how, weft_request **request) {
    weft_call call = {kind, root, .send = out, in};
    bool is_root = root == comm->rank && !comm->local;
    if (!WEFT_STRICT && kind == WEFT_GATHER && is_root && has_spare_room(&out, &in))
        return submit_with_spare_room(call, comm, how, request);
    call.roomy = !WEFT_STRICT && kind == WEFT_SCATTER;
    return submit(&call, is_root, comm, how, request);
}

// Whether this rank gives an allgatherv less than all ranks expect of it.
static bool gives_less(const weft_buffer *out, const weft_buffer *in, int rank) {
    if (!out->type)
        return false;
    const weft_block *own = &in->blocks[rank];
    return (__int128)out->count * out->type->size < (__int128)own->count * own->type->size;
}

// MPICH copies what is given to the start of this rank's block, and passes the whole block on.
static WEFT_NOINLINE int submit_in_place(weft_call call, weft_comm *comm, form how,
                                         weft_request **request) {
    WEFT_TRY(check(&call.send, "sendbuf"));
    WEFT_TRY(check(&call.receive, "recvbuf"));
    weft_block own = weft_buffer_place(&call.receive, comm->rank);
    weft_type_copy(weft_address(call.receive.base, own.offset), own.type, call.send.base,
                   call.send.type, weft_buffer_data(&call.send).bytes);
    call.send = even(MPI_IN_PLACE, 0, NULL);
    return submit(&call, true, comm, how, request);
}

static int exchange(weft_collective kind, weft_buffer out, weft_buffer in, weft_comm *comm,
                    form how, weft_request **request) {
    bool among_all = kind == WEFT_ALLGATHER || kind == WEFT_ALLTOALL;
    if (!WEFT_STRICT && among_all && !comm->local && has_spare_room(&out, &in))
        return submit_with_spare_room((weft_call){kind, .send = out, in}, comm, how, request);
    bool may_give_less = kind == WEFT_ALLGATHERV && !comm->local && how != PERSISTENT;
    if (!WEFT_STRICT && may_give_less && gives_less(&out, &in, comm->rank))
        return submit_in_place((weft_call){kind, .send = out, in}, comm, how, request);
    // A rank with no neighbours on one side need have no buffer for them.
    if (weft_collective_is_neighbourly(kind) && !comm->neighbours.destination_count)
        out.count = 0;
    if (weft_collective_is_neighbourly(kind) && !comm->neighbours.source_count)
        in.count = 0;
    return submit(&(weft_call){kind, .send = out, in}, true, comm, how, request);
}

#include "api/collective.inc"
