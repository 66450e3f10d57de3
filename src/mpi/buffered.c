// Buffered sends. An attached buffer only sets how much may be outstanding: the copies are on the
// heap, so that fragmentation never fails a send that the standard's accounting allows.
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/send_queue.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/credit.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "mpi/chapter.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"
#include "mpi/process/process.h"
#include "mpi/request.h"

// Of the owner of a communicator or a session; or for the process, of weft_environment.
typedef struct weft_attached {
    void *address;
    int64_t size, used;
    weft_list queue; // its sends, and the flushes that wait for those before them
} buffer;

typedef struct {
    weft_list node;
    buffer *from;
    int64_t charge;
    weft_request *flush; // NULL for a send
    void *copy;          // of a send's bytes
} queued;

static size_t unsent; // from any buffer

static void finish_flushes(buffer *from) {
    weft_list_each (node, &from->queue) {
        queued *first = (queued *)node;
        weft_request *flush = first->flush;
        if (!flush)
            return;
        weft_list_remove(node);
        free(first);
        weft_request_step(flush);
    }
}

static void sent(weft_request *send) {
    queued *done = send->owner;
    buffer *from = done->from;
    from->used -= done->charge;
    weft_list_remove(&done->node);
    free(done->copy);
    free(done);
    unsent--;
    finish_flushes(from);
    weft_request_release(send); // which may be the end of its communicator, and so of the buffer
}

static bool has_room(const buffer *from, int64_t charge) {
    return from->address == MPI_BUFFER_AUTOMATIC || charge <= from->size - from->used;
}

int weft_send_buffered(weft_comm *comm, int rank, int tag, const weft_data *data) {
    const weft_owner *session = weft_find_owner(&weft_session_table, comm->group->session);
    buffer *shared = session && session->buffer ? session->buffer : weft_environment.buffer;
    buffer *from = weft_comm_owner(comm)->buffer ?: shared;
    if (!from)
        return weft_fail(WEFT_ERR_BUFFER, "no buffer is attached: call MPI_Buffer_attach");
    int64_t charge = (int64_t)data->bytes + weft_dialect.bsend_overhead;
    weft_requests_pace(&unsent);
    // Sends that only lack credit, or room in a link, are about to leave the buffer.
    WEFT_WAIT_UNTIL(has_room(from, charge) || charge > from->size ||
                    (!weft_held_sends && !weft_any_send_queued()));
    while (!has_room(from, charge))
        if (!weft_progress())
            return weft_fail(WEFT_ERR_BUFFER,
                             "the message needs %lld bytes of the attached buffer, and %lld of its "
                             "%lld are free",
                             (long long)charge, (long long)(from->size - from->used),
                             (long long)from->size);
    weft_request *send;
    void *copy;
    WEFT_TRY(weft_send_detached(comm, WEFT_PLANE_USER, rank, tag, data, &send, &copy));
    if (!copy) {
        weft_request_release(send);
        return WEFT_OK;
    }
    queued *waiting = weft_alloc(sizeof *waiting);
    *waiting = (queued){.from = from, .charge = charge, .copy = copy};
    from->used += charge;
    unsent++;
    weft_list_append(&from->queue, &waiting->node);
    weft_request_then(send, sent, waiting);
    return WEFT_OK;
}

static void start_flush(weft_owner *owner, weft_request **request) {
    buffer *from = owner->buffer;
    *request = &weft_request_finished;
    if (from && !weft_list_empty(&from->queue)) {
        queued *marker = weft_alloc(sizeof *marker);
        *request = weft_request_create(&weft_plain_class, NULL);
        *marker = (queued){.flush = *request};
        weft_list_append(&from->queue, &marker->node);
    }
}

static int flush(weft_owner *owner) {
    weft_request *request;
    start_flush(owner, &request);
    return weft_request_wait(request);
}

int weft_buffer_detach(weft_owner *owner, void **address, int64_t *size) {
    WEFT_SCOPED buffer *from = owner->buffer;
    owner->buffer = NULL;
    *address = from ? from->address : NULL;
    *size = from ? from->size : 0;
    WEFT_WAIT_UNTIL(!from || weft_list_empty(&from->queue));
    return WEFT_OK;
}

static int finish_sends(void) {
    WEFT_WAIT_UNTIL(!unsent);
    return weft_buffer_detach(&weft_environment, &(void *){NULL}, &(int64_t){0});
}

static int attach(weft_owner *owner, void *address, int64_t size) {
    if (address == MPI_BUFFER_AUTOMATIC)
        size = 0;
    WEFT_TRY(WEFT_NATURAL(size, ARG));
    WEFT_TRY(WEFT_REQUIRE(address || !size, BUFFER, "buffer is NULL"));
    if (owner->buffer)
        return weft_fail(WEFT_ERR_BUFFER, "a buffer is already attached: detach it first");
    owner->buffer = weft_alloc(sizeof(buffer));
    *owner->buffer = (buffer){address, size, .queue = WEFT_LIST_EMPTY(owner->buffer->queue)};
    weft_at_finalize(finish_sends);
    return WEFT_OK;
}

#include "api/buffered.inc"
