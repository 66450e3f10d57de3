// Sends and receives, in every mode.
#include "engine/p2p/message.h"

#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/cancel.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "mpi/chapter.h"
#include "mpi/entry/argument.h"
#include "mpi/request.h"

typedef enum { STANDARD, SYNCHRONOUS, BUFFERED, RECEIVE } mode;

WEFT_INLINE int post_send(weft_data data, int rank, int tag, weft_comm *comm, mode how,
                          weft_request **request) {
    *request = &weft_request_finished;
    if (weft_unlikely(rank == WEFT_PROC_NULL))
        return WEFT_OK;
    bool may_be_short = how == STANDARD && !data.type;
    if (weft_likely(may_be_short &&
                    weft_send_short(comm, WEFT_PLANE_USER, rank, tag, data.base, data.bytes)))
        return WEFT_OK;
    weft_data copy = data; // keeps `data` itself in registers on the fast path
    if (how == BUFFERED)
        return weft_send_buffered(comm, rank, tag, &copy);
    *request = weft_send_start(comm, WEFT_PLANE_USER, rank, tag, &copy, how == SYNCHRONOUS);
    return WEFT_OK;
}

WEFT_INLINE weft_request *post_receive(weft_data data, int rank, int tag, weft_comm *comm) {
    return weft_unlikely(rank == WEFT_PROC_NULL)
               ? weft_receive_nothing(comm)
               : weft_irecv(comm, WEFT_PLANE_USER, rank, tag, data);
}

WEFT_INLINE int start_send(const void *buffer, int64_t count, weft_type *type, int rank, int tag,
                           weft_comm *comm, weft_request **request, mode how) {
    return post_send(weft_data_of(buffer, count, type), rank, tag, comm, how, request);
}

// Even a send that has finished needs a request of its own, since the program may cancel it.
WEFT_INLINE int offer_send(const void *buffer, int64_t count, weft_type *type, int rank, int tag,
                           weft_comm *comm, weft_request **request, mode how) {
    WEFT_TRY(start_send(buffer, count, type, rank, tag, comm, request, how));
    if (weft_unlikely(rank == WEFT_PROC_NULL))
        return WEFT_OK;
    if (*request == &weft_request_finished) {
        *request = weft_request_create(&weft_message_class, NULL);
        (*request)->steps = 0;
    }
    weft_send_note(*request, comm, rank);
    return WEFT_OK;
}

WEFT_INLINE int send_and_wait(const void *buffer, int64_t count, weft_type *type, int rank, int tag,
                              weft_comm *comm, mode how) {
    weft_request *request;
    WEFT_TRY(start_send(buffer, count, type, rank, tag, comm, &request, how));
    return request == &weft_request_finished ? WEFT_OK : weft_request_wait(request);
}

static int mpi_send(const void *buffer, int64_t count, weft_type *type, int rank, int tag,
                    weft_comm *comm) {
    return send_and_wait(buffer, count, type, rank, tag, comm, STANDARD);
}

static int mpi_irecv(void *buffer, int64_t count, weft_type *type, int rank, int tag,
                     weft_comm *comm, weft_request **request) {
    *request = post_receive(weft_data_of(buffer, count, type), rank, tag, comm);
    return WEFT_OK;
}

static int mpi_recv(void *buffer, int64_t count, weft_type *type, int rank, int tag,
                    weft_comm *comm, MPI_Status *status) {
    return weft_await(post_receive(weft_data_of(buffer, count, type), rank, tag, comm), status);
}

// Receives, and then waits for a send that is under way.
WEFT_INLINE int finish_exchange(weft_request *send, weft_data in, int source, int tag,
                                weft_comm *comm, MPI_Status *status) {
    int error = weft_await(post_receive(in, source, tag, comm), status);
    int unsent = send == &weft_request_finished ? WEFT_OK : weft_request_wait(send);
    return unsent ? unsent : error;
}

static int mpi_sendrecv(const void *out, int64_t out_count, weft_type *out_type, int destination,
                        int out_tag, void *in, int64_t in_count, weft_type *in_type, int source,
                        int in_tag, weft_comm *comm, MPI_Status *status) {
    bool both_move =
        out_count && in_count && destination != WEFT_PROC_NULL && source != WEFT_PROC_NULL;
    WEFT_TRY(WEFT_DEMAND(!both_move || !out || out != in || out_type != in_type, BUFFER,
                         "sendbuf and recvbuf are the same memory: use MPI_Sendrecv_replace"));
    weft_request *send;
    WEFT_TRY(start_send(out, out_count, out_type, destination, out_tag, comm, &send, STANDARD));
    return finish_exchange(send, weft_data_of(in, in_count, in_type), source, in_tag, comm, status);
}

static void free_state(weft_request *request) {
    free(request->state);
}

// Its state is a copy of what it sends, or NULL.
static const weft_request_class exchange_class = {.destroy = free_state};

// One request for a receive and a send that is under way. It frees `copy`.
static weft_request *start_exchange(weft_request *send, void *copy, weft_data in, int source,
                                    int tag, weft_comm *comm) {
    weft_request *both = weft_request_create(&exchange_class, comm);
    both->state = copy;
    if (send != &weft_request_finished)
        weft_request_include(both, send, false);
    weft_request_include(both, post_receive(in, source, tag, comm), true);
    weft_request_step(both);
    return both;
}

static int mpi_isendrecv(const void *out, int64_t out_count, weft_type *out_type, int destination,
                         int out_tag, void *in, int64_t in_count, weft_type *in_type, int source,
                         int in_tag, weft_comm *comm, weft_request **request) {
    weft_request *send;
    WEFT_TRY(start_send(out, out_count, out_type, destination, out_tag, comm, &send, STANDARD));
    weft_data into = weft_data_of(in, in_count, in_type);
    *request = start_exchange(send, NULL, into, source, in_tag, comm);
    return WEFT_OK;
}

// Starts the send of a buffer that a receive from `source` is about to overwrite.
static int send_replaced(const weft_data *data, int destination, int tag, int source,
                         weft_comm *comm, weft_request **send, void **copy) {
    *copy = NULL;
    if (destination == WEFT_PROC_NULL || source == WEFT_PROC_NULL)
        return post_send(*data, destination, tag, comm, STANDARD, send);
    return weft_send_detached(comm, WEFT_PLANE_USER, destination, tag, data, send, copy);
}

static int mpi_isendrecv_replace(void *buffer, int64_t count, weft_type *type, int destination,
                                 int out_tag, int source, int in_tag, weft_comm *comm,
                                 weft_request **request) {
    weft_data data = weft_data_of(buffer, count, type);
    weft_request *send;
    void *copy;
    WEFT_TRY(send_replaced(&data, destination, out_tag, source, comm, &send, &copy));
    *request = start_exchange(send, copy, data, source, in_tag, comm);
    return WEFT_OK;
}

static int mpi_sendrecv_replace(void *buffer, int64_t count, weft_type *type, int destination,
                                int out_tag, int source, int in_tag, weft_comm *comm,
                                MPI_Status *status) {
    weft_data data = weft_data_of(buffer, count, type);
    weft_request *send;
    WEFT_SCOPED void *copy = NULL;
    WEFT_TRY(send_replaced(&data, destination, out_tag, source, comm, &send, &copy));
    return finish_exchange(send, data, source, in_tag, comm, status);
}

// A persistent request posts an ordinary one at each start.
typedef struct {
    mode how;
    int rank, tag;
    weft_request *latest; // valid while the persistent request is unfinished
} persistent_state;

static int start_again(weft_request *request) {
    persistent_state *own = request->state;
    if (own->how == RECEIVE)
        own->latest = post_receive(request->data, own->rank, own->tag, request->comm);
    else
        WEFT_TRY(
            post_send(request->data, own->rank, own->tag, request->comm, own->how, &own->latest));
    if (own->how != RECEIVE && own->rank != WEFT_PROC_NULL)
        weft_send_note(request, request->comm, own->rank);
    if (own->latest != &weft_request_finished)
        weft_request_include(request, own->latest, true);
    weft_request_step(request);
    return WEFT_OK;
}

static int cancel_latest(weft_request *request) {
    const persistent_state *own = request->state;
    if (request->withdrawable)
        weft_send_cancel(request);
    bool receiving = own->how == RECEIVE && request->steps;
    return receiving ? weft_message_class.cancel(own->latest) : WEFT_OK;
}

static const weft_request_class persistent_class = {
    .start = start_again, .cancel = cancel_latest, .destroy = free_state};

static int prepare(const void *buffer, int64_t count, weft_type *type, int rank, int tag,
                   weft_comm *comm, weft_request **made, mode how) {
    weft_request *request = weft_request_create(&persistent_class, comm);
    *made = request;
    request->steps = 0;
    request->active = false;
    weft_request_set_data(request, weft_data_of(buffer, count, type));
    persistent_state *own = weft_alloc(sizeof *own);
    *own = (persistent_state){how, rank, tag, NULL};
    request->state = own;
    return WEFT_OK;
}

#include "api/message.inc"
