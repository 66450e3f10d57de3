// Completing, starting and freeing requests.
#include "mpi/request.h"

#include "base/base.h"
#include "base/error.h"
#include "engine/coll/batch.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/p2p/message.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/errors.h"

// Whether a call that finds a request finished also completes it.
typedef enum { CONSUME, PEEK } manner;

int weft_bad_request(MPI_Request handle) {
    if (handle == MPI_REQUEST_NULL)
        return weft_fail(WEFT_ERR_REQUEST, "the request is MPI_REQUEST_NULL");
    return weft_fail(WEFT_ERR_REQUEST, "%#x is not a request, or has been completed or freed",
                     WEFT_NUMBER(handle));
}

int weft_blamed(const weft_request *request, int error) {
    if (error && request->comm)
        weft_blame(request->comm->owner);
    return error;
}

static void pass_on_error(weft_request *inner) {
    weft_request *outer = inner->owner;
    weft_request_fail(outer, weft_request_take_error(inner));
    weft_request_release(inner);
    weft_request_step(outer);
}

static void pass_on_status(weft_request *inner) {
    weft_request *outer = inner->owner;
    outer->entry.envelope = inner->entry.envelope;
    outer->bytes = inner->bytes;
    outer->cancelled = inner->cancelled;
    pass_on_error(inner);
}

void weft_request_include(weft_request *outer, weft_request *inner, bool status) {
    outer->steps++;
    weft_request_then(inner, status ? pass_on_status : pass_on_error, outer);
}

// Gives NULL for a request that completion ignores: a null one, or an inactive one.
WEFT_INLINE int take_active(MPI_Request handle, weft_request **request) {
    *request = NULL;
    if (handle == MPI_REQUEST_NULL)
        return WEFT_OK;
    WEFT_TRY(weft_take_request(handle, request));
    if (weft_unlikely(!(*request)->active))
        *request = NULL;
    return WEFT_OK;
}

static void give_empty_status(MPI_Status *status) {
    weft_give_status(status, WEFT_ANY_SOURCE, WEFT_ANY_TAG, 0, false);
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = MPI_SUCCESS;
}

static int peek(weft_request *request, MPI_Status *status) {
    if (request->class == &weft_generalized_class)
        return weft_generalized_query(request, status);
    weft_give_request_status(status, request);
    if (!request->error)
        return WEFT_OK;
    int error = weft_fail(request->error, "%s", request->reason);
    return weft_blamed(request, error);
}

static WEFT_NOINLINE int consume(weft_request *request, MPI_Request *handle, MPI_Status *status) {
    if (request->class == &weft_generalized_class) {
        int error = weft_generalized_consume(request, status);
        *handle = MPI_REQUEST_NULL;
        return error;
    }
    int error = peek(request, status);
    if (request->class->start) {
        weft_request_take_error(request);
        request->active = false;
    } else {
        weft_request_release(request);
        *handle = MPI_REQUEST_NULL;
    }
    return error;
}

// For a request that has finished, or NULL.
WEFT_INLINE int conclude(weft_request *request, MPI_Request *handle, MPI_Status *status,
                         manner how) {
    if (!request) {
        give_empty_status(status);
        return WEFT_OK;
    }
    if (how == PEEK)
        return peek(request, status);
    bool plain = request->class == &weft_message_class && !request->error && !request->data.type;
    if (weft_unlikely(!plain && request != &weft_request_finished))
        return consume(request, handle, status);
    weft_give_request_status(status, request);
    if (plain)
        weft_request_recycle(request);
    *handle = MPI_REQUEST_NULL;
    return WEFT_OK;
}

static int mpi_wait(MPI_Request *handle, MPI_Status *status) {
    weft_request *request;
    WEFT_TRY(take_active(*handle, &request));
    if (request)
        WEFT_WAIT_FOR(request, !request->steps);
    return conclude(request, handle, status, CONSUME);
}

WEFT_INLINE int test(MPI_Request *handle, int *flag, MPI_Status *status, manner how) {
    weft_request *request;
    WEFT_TRY(take_active(*handle, &request));
    if (request && request->steps)
        weft_progress_once();
    *flag = !request || !request->steps;
    return *flag ? conclude(request, handle, status, how) : WEFT_OK;
}

// Concludes one of several requests, whose errors go in their statuses. `*failed` becomes the
// call's own error.
WEFT_INLINE void conclude_among(weft_request *request, MPI_Request *handle, MPI_Status *statuses,
                                int position, const char *call, manner how, int *failed) {
    MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[position];
    int error = conclude(request, handle, status, how);
    if (status != MPI_STATUS_IGNORE)
        status->MPI_ERROR = weft_unlikely(error) ? weft_error_code(error, call) : MPI_SUCCESS;
    if (weft_unlikely(error))
        *failed = weft_fail(WEFT_ERR_IN_STATUS, "a request failed: %s", weft_error_text());
}

WEFT_INLINE int finish_all(int count, MPI_Request *handles, MPI_Status *statuses, const char *call,
                           manner how) {
    int failed = WEFT_OK;
    for (int i = 0; i < count; i++) {
        weft_request *request;
        WEFT_TRY(take_active(handles[i], &request));
        if (request)
            WEFT_WAIT_FOR(request, !request->steps);
        conclude_among(request, &handles[i], statuses, i, call, how, &failed);
    }
    return failed;
}

// Shows the batch modules what has arrived. Bad handles are left for the caller to find.
static WEFT_NOINLINE void await_batch(int count, const MPI_Request *handles) {
    weft_request *request;
    for (int i = 0; i < count && !take_active(handles[i], &request); i++) {
        if (!request)
            continue;
        WEFT_WAIT_FOR(request, !request->steps);
        weft_batch_driver->waitall_finished(request);
    }
    weft_batch_driver->waitall_ends();
}

static int mpi_waitall(int count, MPI_Request *handles, MPI_Status *statuses) {
    if (weft_unlikely(weft_batching))
        await_batch(count, handles);
    return finish_all(count, handles, statuses, "MPI_Waitall", CONSUME);
}

// What a look through an array of requests has found.
typedef struct {
    int error;
    int active;
    int finished; // of the active ones
    int first;    // the index of the first that has finished
} request_counts;

// Stops once it has found `enough` that have finished.
static request_counts count_requests(int count, const MPI_Request *handles, int enough) {
    request_counts found = {0};
    for (int i = 0; i < count && found.finished < enough && !found.error; i++) {
        weft_request *request;
        found.error = take_active(handles[i], &request);
        if (!request)
            continue;
        found.active++;
        if (request->steps)
            continue;
        if (found.finished == 0)
            found.first = i;
        found.finished++;
    }
    return found;
}

static bool none_finished(request_counts found) {
    return found.active && !found.finished && !found.error;
}

// Progress comes first, so that the early requests of an array cannot starve the later ones.
static request_counts poll_and_count(int count, const MPI_Request *handles, int enough) {
    bool busy = weft_progress();
    request_counts found = count_requests(count, handles, enough);
    bool waiting = enough == 1 ? none_finished(found) : found.finished < found.active;
    if (busy || !waiting)
        return found;
    weft_progress_once();
    return count_requests(count, handles, enough);
}

static int test_all(int count, MPI_Request *handles, int *flag, MPI_Status *statuses,
                    const char *call, manner how) {
    request_counts found = poll_and_count(count, handles, count);
    WEFT_TRY(found.error);
    *flag = found.finished == found.active;
    return *flag ? finish_all(count, handles, statuses, call, how) : WEFT_OK;
}

static bool wait_is_over(int count, const MPI_Request *handles, request_counts *found) {
    *found = count_requests(count, handles, 1);
    return !none_finished(*found);
}

static request_counts await_one(int count, const MPI_Request *handles) {
    request_counts found;
    WEFT_WAIT_UNTIL(wait_is_over(count, handles, &found));
    return found;
}

// Waits unless there is a `flag`.
static int conclude_any(int count, MPI_Request *handles, int *index, int *flag, MPI_Status *status,
                        manner how) {
    request_counts found = flag ? poll_and_count(count, handles, 1) : await_one(count, handles);
    if (flag)
        *flag = !none_finished(found);
    WEFT_TRY(found.error);
    *index = found.finished ? found.first : MPI_UNDEFINED;
    if (none_finished(found))
        return WEFT_OK;
    if (!found.active) {
        give_empty_status(status);
        return WEFT_OK;
    }
    MPI_Request *handle = &handles[found.first];
    return conclude(weft_request_numbered(WEFT_NUMBER(*handle)), handle, status, how);
}

static int conclude_some(int count, MPI_Request *handles, int *done, int *indices,
                         MPI_Status *statuses, const char *call, bool wait, manner how) {
    if (wait)
        weft_progress();
    request_counts found = wait ? await_one(count, handles) : poll_and_count(count, handles, 1);
    WEFT_TRY(found.error);
    *done = found.active ? 0 : MPI_UNDEFINED;
    if (!found.finished)
        return WEFT_OK;
    int failed = WEFT_OK;
    for (int i = found.first; i < count; i++) {
        weft_request *request;
        WEFT_TRY(take_active(handles[i], &request));
        if (!request || request->steps)
            continue;
        conclude_among(request, &handles[i], statuses, *done, call, how, &failed);
        indices[*done] = i;
        *done += 1;
    }
    return failed;
}

static WEFT_COLD int refuse(const weft_request *request, const char *reason) {
    int error = weft_fail(WEFT_ERR_REQUEST, "%s", reason);
    return weft_blamed(request, error);
}

static int mpi_start(weft_request *request) {
    if (!request->class->start)
        return refuse(request, "the request is not persistent");
    if (request->active)
        return refuse(request, "the request is already active");
    request->active = true;
    request->cancelled = false;
    request->steps = 1;
    int error = request->class->start(request);
    if (error) {
        request->active = false;
        request->steps = 0;
    }
    return weft_blamed(request, error);
}

static int mpi_startall(int count, MPI_Request *handles) {
    bool batching = weft_batching;
    int error = WEFT_OK;
    if (weft_unlikely(batching))
        weft_batch_driver->startall_begins();
    for (int i = 0; i < count && !error; i++) {
        weft_request *request;
        error = weft_take_request(handles[i], &request);
        if (!error)
            error = mpi_start(request);
    }
    if (weft_unlikely(batching))
        weft_batch_driver->startall_ends();
    return error;
}

static int mpi_cancel(weft_request *request) {
    if (request->class == &weft_generalized_class)
        return weft_generalized_cancel(request);
    if (!request->active)
        return refuse(request, "an inactive request cannot be cancelled");
    if (request->class->keep)
        return refuse(request, "a collective request cannot be cancelled");
    if (!request->class->cancel)
        return WEFT_OK;
    int error = request->class->cancel(request);
    return weft_blamed(request, error);
}

static int mpi_request_free(weft_request *request) {
    if (request->class == &weft_generalized_class)
        return weft_generalized_free(request);
    if (WEFT_STRICT && request->active && request->class->keep)
        return refuse(request, "this request must be completed before it is freed");
    weft_request_release(request);
    weft_requests_pace(&weft_requests_abandoned);
    return WEFT_OK;
}

#include "api/request.inc"
