#include "mpi/buffered.h"

#include "engine/message.h"
#include "mpi/chapter.h"
#include "mpi/request.h"

// What a buffer is attached to. A communicator's key is its context, which is even and never
// reused; the others are odd.
typedef uint64_t key;
static const key PROCESS = 1;

typedef struct {
    weft_list member;
    key owner;
    void *address;
    int64_t size, used;
    weft_list queue; // its sends, and the flushes that wait for those before them
} buffer;

typedef struct {
    weft_list node;
    buffer *from;
    int64_t charge;
    weft_request *flush; // NULL for a send
    char copy[];
} queued;

static weft_list buffers = WEFT_LIST_EMPTY(buffers);

static key key_of(const weft_comm *comm) {
    return comm->context;
}

static key key_of_session(uint32_t session) {
    return PROCESS + 2 * (key)session;
}

static buffer *find(key owner) {
    weft_list_each (node, &buffers) {
        if (WEFT_CONTAINER(node, buffer, member)->owner == owner)
            return WEFT_CONTAINER(node, buffer, member);
    }
    return NULL;
}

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
    free(done);
    weft_request_release(send);
    finish_flushes(from);
}

static bool has_room(const buffer *from, int64_t charge) {
    return from->address == MPI_BUFFER_AUTOMATIC || charge <= from->size - from->used;
}

int weft_send_buffered(weft_comm *comm, int rank, int tag, const weft_data *data) {
    buffer *from = find(key_of(comm));
    if (!from && !(from = find(key_of_session(comm->group->session))) && !(from = find(PROCESS)))
        return weft_fail(WEFT_ERR_BUFFER, "no buffer is attached: call MPI_Buffer_attach");
    int64_t charge = (int64_t)data->bytes + MPI_BSEND_OVERHEAD;
    while (!has_room(from, charge))
        if (!weft_progress())
            return weft_fail(WEFT_ERR_BUFFER,
                             "the message needs %lld bytes of the attached buffer, and %lld of its "
                             "%lld are free",
                             (long long)charge, (long long)(from->size - from->used),
                             (long long)from->size);
    if (!data->type && weft_send_short(comm, WEFT_PLANE_USER, rank, tag, data->base, data->bytes))
        return WEFT_OK;
    void *memory;
    WEFT_TRY(weft_data_snapshot(data, offsetof(queued, copy), &memory));
    queued *send = memory;
    *send = (queued){.from = from, .charge = charge};
    from->used += charge;
    weft_list_append(&from->queue, &send->node);
    weft_data copy = weft_data_bytes(send->copy, data->bytes);
    weft_request_then(weft_send_start(comm, WEFT_PLANE_USER, rank, tag, &copy, false), sent, send);
    return WEFT_OK;
}

static int start_flush(key owner, weft_request **request) {
    buffer *from = find(owner);
    *request = &weft_request_finished;
    if (from && !weft_list_empty(&from->queue)) {
        queued *marker = weft_alloc(sizeof *marker);
        *marker = (queued){.flush = *request = weft_request_create(&weft_plain_class, NULL)};
        weft_list_append(&from->queue, &marker->node);
    }
    return WEFT_OK;
}

static int flush(key owner) {
    weft_request *request;
    WEFT_TRY(start_flush(owner, &request));
    return weft_request_wait(request);
}

static int detach(key owner, void **address, int64_t *size) {
    buffer *from = find(owner);
    *address = from ? from->address : NULL;
    *size = from ? from->size : 0;
    if (from) {
        weft_list_remove(&from->member);
        WEFT_WAIT_UNTIL(weft_list_empty(&from->queue));
        free(from);
    }
    return WEFT_OK;
}

int weft_session_drop_buffer(uint32_t session) {
    return detach(key_of_session(session), &(void *){NULL}, &(int64_t){0});
}

static int detach_all(void) {
    void *address;
    int64_t size;
    while (!weft_list_empty(&buffers))
        WEFT_TRY(detach(WEFT_CONTAINER(buffers.next, buffer, member)->owner, &address, &size));
    return WEFT_OK;
}

static int attach(key owner, void *address, int64_t size) {
    if (address == MPI_BUFFER_AUTOMATIC)
        size = 0;
    WEFT_TRY(WEFT_NATURAL(size, ARG));
    WEFT_TRY(WEFT_REQUIRE(address || !size, BUFFER, "buffer is NULL"));
    if (find(owner))
        return weft_fail(WEFT_ERR_BUFFER, "a buffer is already attached: detach it first");
    buffer *attached = weft_alloc(sizeof *attached);
    *attached = (buffer){.owner = owner, .address = address, .size = size};
    weft_list_init(&attached->queue);
    weft_list_append(&buffers, &attached->member);
    weft_at_finalize(detach_all);
    return WEFT_OK;
}

#include "api/buffered.inc"
