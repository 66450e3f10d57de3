// Partitioned communication.
//
// The two requests are matched once, by a set-up message from the sender that names a context for
// the pair alone. From then on each of the sender's partitions is an ordinary message in that
// context, tagged with its number, which leaves as soon as it is ready.
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "mpi/chapter.h"
#include "mpi/entry/argument.h"
#include "mpi/request.h"

typedef struct {
    uint64_t context;
    int64_t partitions, bytes; // in each of them
} layout;

typedef struct {
    layout own, sender;
    int rank, tag;
    weft_comm *parent;     // held
    weft_comm *pair;       // NULL until the two are matched
    weft_request *request; // NULL once it has been freed
    bool setting_up;       // the set-up message is still on its way
    char *staging;         // for a receive whose elements the sender's partitions would split
    int64_t pending[];     // for each partition: whether it is not ready, or the units yet to come
} partitioned;

static void free_state(partitioned *state) {
    if (state->pair)
        weft_comm_release(state->pair);
    weft_comm_release(state->parent);
    free(state->staging);
    free(state);
}

// The set-up message is left to finish, or the peer's later requests would match the wrong ones.
static void destroy(weft_request *request) {
    partitioned *state = request->state;
    state->request = NULL;
    if (!state->setting_up)
        free_state(state);
}

// `offset` is at the start of an element.
static weft_data part_of(const weft_data *whole, size_t offset, size_t bytes) {
    const weft_type *type = whole->type;
    int64_t distance =
        type && offset ? (int64_t)offset / type->size * type->extent : (int64_t)offset;
    return (weft_data){weft_address(whole->base, distance), whole->type, bytes};
}

static int start_send(weft_request *request) {
    partitioned *state = request->state;
    for (int i = 0; i < state->own.partitions; i++)
        state->pending[i] = true;
    request->steps += (int)state->own.partitions;
    weft_request_step(request);
    return WEFT_OK;
}

// What a receive waits for in each partition. If there are no bytes to count, the buffer is taken
// to have a unit for each pair of a sender's and a receiver's partition.
static int64_t units_in_partition(const partitioned *state) {
    return state->own.bytes ?: state->sender.partitions;
}

static void count_arrival(partitioned *state, int64_t first, int64_t units) {
    int64_t each = units_in_partition(state), end = first + units;
    for (int64_t next; first < end; first = next) {
        next = WEFT_MIN(end, (first / each + 1) * each);
        state->pending[first / each] -= next - first;
    }
}

static void partition_arrived(weft_request *message) {
    partitioned *state = message->owner;
    weft_request *request = state->request;
    int64_t partition = message->entry.envelope.tag;
    int64_t first = partition * state->sender.bytes;
    if (state->staging && message->bytes)
        weft_data_write(&request->data, (size_t)first, state->staging + first, message->bytes);
    if (state->own.bytes)
        count_arrival(state, first, (int64_t)message->bytes);
    else
        count_arrival(state, partition * state->own.partitions, state->own.partitions);
    request->bytes += message->bytes;
    weft_request_fail(request, weft_request_take_error(message));
    weft_request_release(message);
    weft_request_step(request);
}

// Ends the step with which the request was started.
static void post_receives(partitioned *state) {
    weft_request *request = state->request;
    weft_data whole = request->data;
    size_t each = (size_t)state->sender.bytes;
    if (whole.type && whole.bytes && each % (size_t)whole.type->size) {
        if (!state->staging)
            state->staging = weft_alloc(whole.bytes);
        whole = weft_data_bytes(state->staging, whole.bytes);
    }
    for (int i = 0; i < state->own.partitions; i++)
        state->pending[i] = units_in_partition(state);
    for (int i = 0; i < state->sender.partitions; i++) {
        size_t offset = WEFT_MIN((size_t)i * each, whole.bytes);
        weft_data part = part_of(&whole, offset, WEFT_MIN(each, whole.bytes - offset));
        request->steps++;
        weft_request_then(weft_irecv(state->pair, WEFT_PLANE_USER, state->rank, i, part),
                          partition_arrived, state);
    }
    weft_request_step(request);
}

static int start_receive(weft_request *request) {
    partitioned *state = request->state;
    request->bytes = 0;
    request->entry.envelope.source = state->rank;
    request->entry.envelope.tag = state->rank == WEFT_PROC_NULL ? WEFT_ANY_TAG : state->tag;
    if (!state->setting_up)
        post_receives(state);
    return WEFT_OK;
}

static const weft_request_class send_class = {
    .start = start_send, .destroy = destroy, .keep = true};
static const weft_request_class receive_class = {
    .start = start_receive, .destroy = destroy, .keep = true};

static void make_pair(partitioned *state, uint64_t context) {
    weft_comm *parent = state->parent;
    state->pair = weft_comm_create(parent->group, parent->local ? parent->remote : NULL, context);
}

static void on_setup_done(weft_request *first) {
    partitioned *state = first->owner;
    weft_request_release(first);
    state->setting_up = false;
    if (!state->request) {
        free_state(state);
    } else if (state->request->class == &receive_class) {
        make_pair(state, state->sender.context);
        if (state->request->active)
            post_receives(state);
    }
}

static int prepare(const weft_request_class *class, const void *buf, int partitions, int64_t count,
                   weft_type *type, int rank, int tag, weft_comm *comm, weft_request **made) {
    int64_t elements;
    WEFT_TRY(WEFT_REQUIRE(partitions > 0, ARG, "partitions is not positive (%d)", partitions));
    WEFT_TRY(WEFT_NATURAL(count, COUNT));
    WEFT_TRY(WEFT_REQUIRE(!__builtin_mul_overflow(count, partitions, &elements), COUNT,
                          "%d partitions of %lld elements are too many", partitions,
                          (long long)count));
    WEFT_TRY(weft_check_buffer(buf, elements, type, "buf"));
    partitioned *state = calloc(1, sizeof *state + (size_t)partitions * sizeof(int64_t));
    WEFT_TRY(WEFT_REQUIRE(state, NO_MEM, "no memory for %d partitions", partitions));
    weft_request *request = weft_request_create(class, comm);
    *made = request;
    request->steps = 0;
    request->active = false;
    request->state = state;
    weft_request_set_data(request, weft_data_of(buf, elements, type));
    *state = (partitioned){.own = {0, partitions, count * type->size},
                           .rank = rank,
                           .tag = tag,
                           .parent = weft_comm_hold(comm),
                           .request = request,
                           .setting_up = rank != WEFT_PROC_NULL};
    if (!state->setting_up)
        return WEFT_OK;
    weft_data first = weft_data_bytes(&state->sender, sizeof state->sender);
    weft_request *setup;
    if (class == &send_class) {
        state->own.context = weft_context_mint();
        state->sender = state->own;
        make_pair(state, state->own.context);
        setup = weft_send_start(comm, WEFT_PLANE_PARTITIONED, rank, tag, &first, false);
    } else {
        setup = weft_irecv(comm, WEFT_PLANE_PARTITIONED, rank, tag, first);
    }
    weft_request_then(setup, on_setup_done, state);
    return WEFT_OK;
}

static int check(const weft_request *request, const weft_request_class *class, int partition) {
    if (request->class != class)
        return weft_fail(WEFT_ERR_REQUEST, "the request is not from %s",
                         class == &send_class ? "MPI_Psend_init" : "MPI_Precv_init");
    const partitioned *state = request->state;
    if (partition < 0 || partition >= state->own.partitions)
        return weft_fail(WEFT_ERR_ARG, "there is no partition %d; the request has %d", partition,
                         (int)state->own.partitions);
    if (class == &send_class && !request->active)
        return weft_fail(WEFT_ERR_REQUEST, "the request has not been started");
    if (class == &send_class && !state->pending[partition])
        return weft_fail(WEFT_ERR_ARG, "partition %d is already ready", partition);
    return WEFT_OK;
}

static int send_partition(weft_request *request, int partition) {
    WEFT_TRY(check(request, &send_class, partition));
    partitioned *state = request->state;
    size_t each = (size_t)state->own.bytes;
    state->pending[partition] = false;
    if (state->pair) {
        weft_data part = part_of(&request->data, (size_t)partition * each, each);
        weft_request *message =
            weft_isend(state->pair, WEFT_PLANE_USER, state->rank, partition, part);
        if (message != &weft_request_finished)
            weft_request_include(request, message, false);
    }
    weft_request_step(request);
    return WEFT_OK;
}

// Large partitions wait for the receiver to ask, so each of these calls answers what it can.
static int send_range(int low, int high, weft_request *request) {
    WEFT_TRY(check(request, &send_class, low));
    WEFT_TRY(check(request, &send_class, high));
    if (high < low)
        return weft_fail(WEFT_ERR_ARG, "partition_low (%d) is above partition_high (%d)", low,
                         high);
    for (int partition = low; partition <= high; partition++)
        WEFT_TRY(send_partition(request, partition));
    weft_progress();
    return WEFT_OK;
}

static int send_list(int length, const int *partitions, weft_request *request) {
    for (int i = 0; i < length; i++)
        WEFT_TRY(send_partition(request, partitions[i]));
    weft_progress();
    return WEFT_OK;
}

static bool has_arrived(const partitioned *state, int partition) {
    return !state->request->steps || (!state->setting_up && !state->pending[partition]);
}

static int mpi_parrived(MPI_Request handle, int partition, int *flag) {
    weft_request *request;
    *flag = true;
    if (handle == MPI_REQUEST_NULL)
        return WEFT_OK;
    WEFT_TRY(weft_take_request(handle, &request));
    WEFT_TRY(weft_blamed(request, check(request, &receive_class, partition)));
    const partitioned *state = request->state;
    if (!has_arrived(state, partition))
        weft_progress_once();
    *flag = has_arrived(state, partition);
    return WEFT_OK;
}

#include "api/partitioned.inc"
