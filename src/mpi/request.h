// The handles of requests, and the statuses that they end with.
//
// A handle is the request's index in the engine's pool and the low bits of its generation, so no
// table is needed, and most stale handles are caught.
#pragma once

#include "base/base.h"
#include "base/error.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"

enum { WEFT_REQUEST_GENERATIONS = 1 << (31 - WEFT_REQUEST_INDEX_BITS) };

WEFT_INLINE uint32_t weft_request_number(const weft_request *request) {
    uint32_t generation = request->generation % WEFT_REQUEST_GENERATIONS;
    return 1u << 31 | generation << WEFT_REQUEST_INDEX_BITS | request->index;
}

// The caller's reference passes to the program.
WEFT_INLINE MPI_Request weft_request_handle(const weft_request *request) {
    return WEFT_HANDLE(MPI_Request, weft_request_number(request));
}

// NULL if the number is that of a null or stale handle.
WEFT_INLINE weft_request *weft_request_numbered(uint32_t number) {
    if (number == 1u << 31)
        return &weft_request_finished;
    uint32_t index = number & ((1u << WEFT_REQUEST_INDEX_BITS) - 1);
    if (weft_unlikely(index >= weft_requests.count))
        return NULL;
    weft_request *request = weft_request_at(index);
    return weft_likely(request->class && weft_request_number(request) == number) ? request : NULL;
}

WEFT_COLD int weft_bad_request(MPI_Request handle);

WEFT_INLINE int weft_take_request(MPI_Request handle, weft_request **request) {
    *request = weft_request_numbered(WEFT_NUMBER(handle));
    return weft_likely(*request) ? WEFT_OK : weft_failed(weft_bad_request(handle));
}

// Returns `error`, having directed it to the handler of the request's communicator.
int weft_blamed(const weft_request *request, int error);

// These leave MPI_ERROR alone, and accept MPI_STATUS_IGNORE.
WEFT_INLINE void weft_give_status(MPI_Status *status, int source, int tag, size_t bytes,
                                  bool cancelled) {
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = weft_give_rank(source);
    status->MPI_TAG = tag == WEFT_ANY_TAG ? MPI_ANY_TAG : tag;
    weft_status_store(status, bytes, cancelled);
}

WEFT_INLINE void weft_give_request_status(MPI_Status *status, const weft_request *request) {
    weft_give_status(status, request->entry.envelope.source, request->entry.envelope.tag,
                     request->bytes, request->cancelled);
}

// Waits for a send or receive that the program has no handle to, and releases it.
WEFT_INLINE int weft_await(weft_request *request, MPI_Status *status) {
    WEFT_WAIT_FOR(request, !request->steps);
    weft_give_request_status(status, request);
    if (weft_unlikely(request->error || request->data.type || request == &weft_request_finished))
        return weft_request_wait(request);
    weft_request_recycle(request);
    return WEFT_OK;
}

// Makes `outer` wait for `inner` too, and take over its error and, with `status`, its status.
// `inner` is released when it finishes.
void weft_request_include(weft_request *outer, weft_request *inner, bool status);

int weft_send_buffered(weft_comm *comm, int rank, int tag, const weft_data *data);
// Waits for the sends from the owner's buffer, if it has one.
int weft_buffer_detach(weft_owner *owner, void **address, int64_t *size);

// Generalized requests, whose status comes from the program. These give a callback's error. The
// callback may have completed or freed the request, so the caller must not use it afterwards.
extern const weft_request_class weft_generalized_class;
int weft_generalized_query(weft_request *request, MPI_Status *status);
// Queries a finished one, and frees it.
int weft_generalized_consume(weft_request *request, MPI_Status *status);
int weft_generalized_cancel(weft_request *request);
int weft_generalized_free(weft_request *request);
