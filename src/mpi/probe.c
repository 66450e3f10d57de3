// Probes, and receives of the messages that they match.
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
#include "mpi/entry/abi.h"
#include "mpi/request.h"

// A message's handle is that of an inactive request, whose state is the message.
static const weft_request_class matched_class = {0};

static MPI_Message claim(weft_message *message, weft_comm *comm) {
    weft_message_claim(message);
    weft_request *holder = weft_request_create(&matched_class, comm);
    holder->steps = 0;
    holder->active = false;
    holder->state = message;
    return WEFT_HANDLE(MPI_Message, weft_request_number(holder));
}

// Waits unless there is a `flag`, and claims the message if there is a `handle`.
static int probe(int rank, int tag, weft_comm *comm, int *flag, MPI_Message *handle,
                 MPI_Status *status) {
    if (rank == WEFT_PROC_NULL) {
        weft_give_status(status, WEFT_PROC_NULL, WEFT_ANY_TAG, 0, false);
        if (flag)
            *flag = true;
        if (handle)
            *handle = MPI_MESSAGE_NO_PROC;
        return WEFT_OK;
    }
    weft_message *message = NULL;
    if (!flag) {
        message = weft_probe_wait(comm, WEFT_PLANE_USER, rank, tag);
    } else {
        message = weft_probe(comm, WEFT_PLANE_USER, rank, tag);
        if (!message) {
            weft_progress_once();
            message = weft_probe(comm, WEFT_PLANE_USER, rank, tag);
        }
        *flag = message != NULL;
    }
    if (message)
        weft_give_status(status, message->entry.envelope.source, message->entry.envelope.tag,
                         message->bytes, false);
    if (handle)
        *handle = message ? claim(message, comm) : MPI_MESSAGE_NULL;
    return WEFT_OK;
}

static int mpi_imrecv(void *buffer, int64_t count, weft_type *type, MPI_Message *handle,
                      weft_request **request) {
    if (*handle == MPI_MESSAGE_NO_PROC) {
        *request = weft_receive_nothing(NULL);
    } else {
        weft_request *holder = weft_request_numbered(WEFT_NUMBER(*handle));
        if (!holder || holder->class != &matched_class)
            return weft_fail(WEFT_ERR_REQUEST, "%#x is not a matched message, or has been received",
                             WEFT_NUMBER(*handle));
        weft_data data = weft_data_of(buffer, count, type);
        *request = weft_message_receive(holder->state, holder->comm, &data);
        weft_request_release(holder);
    }
    *handle = MPI_MESSAGE_NULL;
    return WEFT_OK;
}

static int mpi_mrecv(void *buffer, int64_t count, weft_type *type, MPI_Message *handle,
                     MPI_Status *status) {
    weft_request *request;
    WEFT_TRY(mpi_imrecv(buffer, count, type, handle, &request));
    WEFT_WAIT_UNTIL(!request->steps);
    weft_blamed(request, request->error);
    return weft_await(request, status);
}

#include "api/probe.inc"
