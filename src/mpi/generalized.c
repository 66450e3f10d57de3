// Generalized requests: operations that the program carries out itself.
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/core/request.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/foreign.h"
#include "mpi/errors.h"
#include "mpi/request.h"

typedef struct {
    weft_callback *query, *free, *cancel; // `free` is NULL once it has been called
    void *state;
    bool fortran;    // then each takes all by reference, and stores its code in a further argument
    uint32_t number; // of its handle, which may still complete it after MPI_Request_free

    // A callback may complete or free its own request, which then ends once the callback returns.
    int depth;     // of the calls on it that are under way
    bool querying; // one of them is in the query function
    bool ended;    // the program has given up its handle
} callbacks;

static int call_query(weft_request *request, MPI_Status *status) {
    callbacks *own = request->state;
    MPI_Status unwanted = {0};
    if (status == MPI_STATUS_IGNORE)
        status = &unwanted;
    weft_give_request_status(status, request);
    if (own->querying || own->ended)
        return WEFT_OK;
    int kept = status->MPI_ERROR, code = MPI_SUCCESS;
    own->querying = true;
    weft_status_to_callers(status);
    if (own->fortran)
        ((void (*)(void *, MPI_Status *, int *))own->query)(own->state, status, &code);
    else if (own->query)
        code = ((MPI_Grequest_query_function *)own->query)(own->state, status);
    weft_status_from_callers(status);
    own->querying = false;
    status->MPI_ERROR = kept;
    return weft_outcome(code, "the request's query function");
}

static int call_free(weft_request *request) {
    callbacks *own = request->state;
    weft_callback *function = own->free;
    own->free = NULL;
    int code = MPI_SUCCESS;
    if (function && own->fortran)
        ((void (*)(void *, int *))function)(own->state, &code);
    else if (function)
        code = ((MPI_Grequest_free_function *)function)(own->state);
    return weft_outcome(code, "the request's free function");
}

static int call_cancel(weft_request *request) {
    const callbacks *own = request->state;
    int complete = !request->steps, code = MPI_SUCCESS;
    if (own->fortran)
        ((void (*)(void *, int *, int *))own->cancel)(own->state, &complete, &code);
    else if (own->cancel)
        code = ((MPI_Grequest_cancel_function *)own->cancel)(own->state, complete);
    return weft_outcome(code, "the request's cancel function");
}

static void destroy(weft_request *request) {
    call_free(request);
    free(request->state);
}

const weft_request_class weft_generalized_class = {.destroy = destroy};

static callbacks *begin_call(const weft_request *request) {
    callbacks *own = request->state;
    own->depth++;
    return own;
}

// Returns `error`, or that of the free function if this is the end of the request.
static int end_call(weft_request *request, int error) {
    callbacks *own = request->state;
    if (own->depth > 1 || !own->ended) {
        own->depth--;
        return error;
    }
    int freeing = request->steps ? WEFT_OK : call_free(request);
    weft_request_release(request);
    return freeing ? freeing : error;
}

int weft_generalized_query(weft_request *request, MPI_Status *status) {
    begin_call(request);
    return end_call(request, call_query(request, status));
}

int weft_generalized_consume(weft_request *request, MPI_Status *status) {
    callbacks *own = begin_call(request);
    int error = call_query(request, status);
    own->ended = true;
    return end_call(request, error);
}

int weft_generalized_cancel(weft_request *request) {
    begin_call(request);
    return end_call(request, call_cancel(request));
}

int weft_generalized_free(weft_request *request) {
    begin_call(request)->ended = true;
    return end_call(request, WEFT_OK);
}

static void grequest_start(weft_callback *query, weft_callback *release, weft_callback *withdraw,
                           void *state, weft_request **request) {
    bool fortran = weft_take_language() != WEFT_C;
    *request = weft_request_create(&weft_generalized_class, NULL);
    callbacks *own = (*request)->state = weft_alloc(sizeof *own);
    *own = (callbacks){query, release, withdraw,
                       state, fortran, .number = weft_request_number(*request)};
}

static int mpi_grequest_complete(MPI_Request handle) {
    uint32_t number = WEFT_NUMBER(handle), index = number & ((1u << WEFT_REQUEST_INDEX_BITS) - 1);
    weft_request *request = index < weft_requests.count ? weft_request_at(index) : NULL;
    if (!request || request->class != &weft_generalized_class || !request->steps ||
        ((const callbacks *)request->state)->number != number)
        return weft_fail(WEFT_ERR_REQUEST, "%#x is not an unfinished generalized request", number);
    weft_request_step(request);
    return WEFT_OK;
}

#include "api/generalized.inc"
