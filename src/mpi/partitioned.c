// Partitioned communication.
//
// The two requests are matched once, by a set-up message from the sender that names a context for
// the pair alone. From then on the sender's partitions go as ordinary messages in that context.
// Each holds a run of them, and is tagged with the number of the first.
//
// A long partition leaves as soon as it is ready. Short ones that become ready in order are
// gathered until the run is long or is the last, or until the rank next waits or tests.
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "mpi/chapter.h"
#include "mpi/entry/argument.h"
#include "mpi/request.h"

// A message costs far more over a network than its copying does.
enum { LONG_RUN_ON_HOST = 16 << 10, LONG_RUN = 128 << 10 };

typedef struct {
    uint64_t context;
    int64_t partitions, bytes; // in each of them
    int64_t longest_run;       // the most partitions in one message
} layout;

typedef struct {
    layout own, sender;
    int rank, tag;
    weft_comm *parent;        // held
    weft_comm *pair;          // NULL until the two are matched
    weft_request *request;    // NULL once it has been freed
    bool setting_up;          // the set-up message is still on its way
    char *staging;            // for a receive whose elements the sender's partitions would split
    int64_t left;             // of the sender's partitions, those yet to be ready, or to arrive
    int run_first, run_count; // those that are ready and have not left; or that are arriving
    weft_list in_gathering;   // while a send has any
    weft_placer placer;
    int64_t pending[]; // for each partition: whether it is not ready, or the units yet to come
} partitioned;

static weft_list gathering = WEFT_LIST_EMPTY(gathering);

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
    state->left = state->own.partitions;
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

// Whatever lies beyond the receive's buffer is truncated, so the length of the run is noted here.
static weft_data place_run(weft_placer *placer, int first, size_t bytes) {
    partitioned *state = WEFT_CONTAINER(placer, partitioned, placer);
    state->run_count = (int)(bytes / (size_t)state->sender.bytes);
    weft_data whole = state->request->data;
    if (state->staging)
        whole = weft_data_bytes(state->staging, whole.bytes);
    size_t offset = WEFT_MIN((size_t)first * (size_t)state->sender.bytes, whole.bytes);
    return part_of(&whole, offset, WEFT_MIN(bytes, whole.bytes - offset));
}

// Releases a finished receive, and ends its step.
static void take_run(partitioned *state, weft_request *message) {
    weft_request *request = state->request;
    int64_t partition = message->entry.envelope.tag;
    int64_t first = partition * state->sender.bytes;
    if (state->staging && message->bytes)
        weft_data_write(&request->data, (size_t)first, state->staging + first, message->bytes);
    if (state->own.bytes)
        count_arrival(state, first, (int64_t)message->bytes);
    else
        count_arrival(state, partition * state->own.partitions,
                      state->run_count * state->own.partitions);
    request->bytes += message->bytes;
    weft_request_fail(request, weft_request_take_error(message));
    weft_request_release(message);
    weft_request_step(request);
}

static weft_request *receive_run(partitioned *state) {
    state->request->steps++;
    return weft_receive_placed(state->pair, WEFT_PLANE_USER, state->rank, WEFT_ANY_TAG,
                               &state->placer);
}

static void on_partition(weft_request *message) {
    take_run(message->owner, message);
}

static void on_run(weft_request *message);

// How many runs will come is not known, so one is received at a time. Ends a step after the last.
static void receive_runs(partitioned *state) {
    while (state->left > 0) {
        weft_request *message = receive_run(state);
        if (message->steps) {
            weft_request_then(message, on_run, state);
            return;
        }
        state->left -= state->run_count;
        take_run(state, message);
    }
    weft_request_step(state->request);
}

static void on_run(weft_request *message) {
    partitioned *state = message->owner;
    state->left -= state->run_count;
    take_run(state, message);
    receive_runs(state);
}

// Ends the step with which the request was started, now or later.
static void post_receives(partitioned *state) {
    const weft_data *whole = &state->request->data;
    bool splits_elements = whole->type && whole->bytes && state->sender.bytes % whole->type->size;
    if (splits_elements && !state->staging)
        state->staging = weft_alloc(whole->bytes);
    for (int i = 0; i < state->own.partitions; i++)
        state->pending[i] = units_in_partition(state);
    state->left = state->sender.partitions;
    state->run_count = 1;
    if (state->sender.longest_run > 1) {
        receive_runs(state);
        return;
    }
    for (int i = 0; i < state->sender.partitions; i++)
        weft_request_then(receive_run(state), on_partition, state);
    weft_request_step(state->request);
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

static int64_t longest_run(const partitioned *state) {
    int peer = weft_group_peer(state->parent->remote, state->rank);
    int64_t bytes = weft_peers[peer].locality >= WEFT_HOST ? LONG_RUN_ON_HOST : LONG_RUN;
    int64_t each = state->own.bytes;
    return each ? (bytes + each - 1) / each : 1;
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
    *state = (partitioned){.own = {0, partitions, count * type->size, 1},
                           .rank = rank,
                           .tag = tag,
                           .parent = weft_comm_hold(comm),
                           .request = request,
                           .placer = {place_run},
                           .setting_up = rank != WEFT_PROC_NULL};
    weft_list_init(&state->in_gathering);
    if (!state->setting_up)
        return WEFT_OK;
    weft_data first = weft_data_bytes(&state->sender, sizeof state->sender);
    weft_request *setup;
    if (class == &send_class) {
        state->own.context = weft_context_mint();
        state->own.longest_run = longest_run(state);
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

// The request may be gone afterwards, if the program has freed it.
static void send_run(partitioned *state) {
    weft_request *request = state->request;
    size_t each = (size_t)state->own.bytes;
    int first = state->run_first, count = state->run_count;
    state->run_count = 0;
    weft_list_move(&state->in_gathering, NULL);
    if (state->pair) {
        weft_data part = part_of(&request->data, (size_t)first * each, (size_t)count * each);
        weft_request *message = weft_isend(state->pair, WEFT_PLANE_USER, state->rank, first, part);
        if (message != &weft_request_finished)
            weft_request_include(request, message, false);
    }
    request->steps -= count - 1;
    weft_request_step(request);
}

static bool send_gathered(void) {
    bool any = !weft_list_empty(&gathering);
    weft_list_each_of (partitioned, state, &gathering, in_gathering)
        send_run(state);
    weft_poller_remove(send_gathered);
    return any;
}

static int mark_ready(weft_request *request, int partition) {
    WEFT_TRY(check(request, &send_class, partition));
    partitioned *state = request->state;
    state->pending[partition] = false;
    state->left--;
    bool follows = partition == state->run_first + state->run_count;
    bool precedes = partition == state->run_first - 1;
    if (state->run_count && !follows && !precedes)
        send_run(state);
    if (!state->run_count || precedes)
        state->run_first = partition;
    state->run_count++;
    if (state->run_count == state->own.longest_run || !state->left) {
        send_run(state);
    } else if (state->run_count == 1) {
        weft_list_append(&gathering, &state->in_gathering);
        weft_poller_add(send_gathered);
    }
    return WEFT_OK;
}

// Long partitions wait for the receiver to ask, so these calls answer it while any is on its way.
static void answer_receiver(const weft_request *request) {
    const partitioned *state = request->state;
    bool on_its_way = request->steps > state->left + state->run_count;
    if (on_its_way && !state->run_count)
        weft_progress();
}

static int send_range(int low, int high, weft_request *request) {
    WEFT_TRY(check(request, &send_class, low));
    WEFT_TRY(check(request, &send_class, high));
    if (high < low)
        return weft_fail(WEFT_ERR_ARG, "partition_low (%d) is above partition_high (%d)", low,
                         high);
    for (int partition = low; partition <= high; partition++)
        WEFT_TRY(mark_ready(request, partition));
    answer_receiver(request);
    return WEFT_OK;
}

static int send_list(int length, const int *partitions, weft_request *request) {
    for (int i = 0; i < length; i++)
        WEFT_TRY(mark_ready(request, partitions[i]));
    if (length)
        answer_receiver(request);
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
