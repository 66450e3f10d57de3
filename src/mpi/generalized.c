// Generalized requests: operations that the program carries out itself.
#include "mpi/chapter.h"
#include "mpi/request.h"

typedef struct {
    MPI_Grequest_query_function *query;
    MPI_Grequest_free_function *free; // NULL once it has been called
    MPI_Grequest_cancel_function *cancel;
    void *state;
    uint32_t number; // of its handle, which may still complete it after MPI_Request_free
} callbacks;

static int outcome(int code, const char *callback) {
    return code == MPI_SUCCESS ? WEFT_OK : weft_fail_with_code(code, callback);
}

int weft_generalized_query(weft_request *request, MPI_Status *status) {
    const callbacks *own = request->state;
    MPI_Status unwanted = {0};
    if (status == MPI_STATUS_IGNORE)
        status = &unwanted;
    weft_give_request_status(status, request);
    int kept = status->MPI_ERROR;
    int code = own->query ? own->query(own->state, status) : MPI_SUCCESS;
    status->MPI_ERROR = kept;
    return outcome(code, "the request's query function");
}

int weft_generalized_free(weft_request *request) {
    callbacks *own = request->state;
    MPI_Grequest_free_function *function = own->free;
    own->free = NULL;
    return function ? outcome(function(own->state), "the request's free function") : WEFT_OK;
}

static int cancel(weft_request *request) {
    const callbacks *own = request->state;
    int code = own->cancel ? own->cancel(own->state, !request->steps) : MPI_SUCCESS;
    return outcome(code, "the request's cancel function");
}

static void destroy(weft_request *request) {
    weft_generalized_free(request);
    free(request->state);
}

const weft_request_class weft_generalized_class = {.cancel = cancel, .destroy = destroy};

static int mpi_grequest_start(MPI_Grequest_query_function *query,
                              MPI_Grequest_free_function *release,
                              MPI_Grequest_cancel_function *withdraw, void *state,
                              weft_request **request) {
    *request = weft_request_create(&weft_generalized_class, NULL);
    callbacks *own = (*request)->state = weft_alloc(sizeof *own);
    *own = (callbacks){query, release, withdraw, state, weft_request_number(*request)};
    return WEFT_OK;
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
