// Frames from a process to itself wait in a queue until its next turn of progress, so that a send
// never runs a handler.

#include "engine/channel.h"
#include "engine/progress.h"

enum { ROOM = 64 << 10, MOST_QUEUED = 256 << 10 };

typedef struct {
    weft_list node;
    weft_frame frame;
    char payload[];
} queued_frame;

typedef struct {
    weft_link link;
    weft_inlet inlet;
    weft_list member, frames;
    size_t queued;
    bool retired;
} loop;

static weft_list loops = WEFT_LIST_EMPTY(loops);

static void dequeue(loop *self, queued_frame *queued) {
    self->queued -= sizeof *queued + queued->frame.bytes;
    weft_list_remove(&queued->node);
    free(queued);
}

static void destroy(loop *self) {
    weft_list_each (node, &self->frames) {
        dequeue(self, WEFT_CONTAINER(node, queued_frame, node));
    }
    weft_list_remove(&self->member);
    free(self);
}

static bool poll_loops(void) {
    bool busy = false;
    weft_poller_remove(poll_loops);
    weft_list_each (member, &loops) {
        loop *self = WEFT_CONTAINER(member, loop, member);
        while (!weft_list_empty(&self->frames)) {
            queued_frame *first = WEFT_CONTAINER(self->frames.next, queued_frame, node);
            if (weft_deliver(&self->inlet, &first->frame, first->payload) == WEFT_HELD) {
                weft_poller_add(poll_loops);
                break;
            }
            dequeue(self, first);
            busy = true;
        }
        if (self->retired)
            destroy(self);
    }
    return busy;
}

static bool send_packed(weft_link *link, const weft_frame *frame, const weft_data *data,
                        size_t offset) {
    loop *self = (loop *)link;
    if (self->queued > MOST_QUEUED)
        return false;
    queued_frame *queued = weft_alloc(sizeof *queued + frame->bytes);
    queued->frame = *frame;
    weft_data_read(data, offset, queued->payload, frame->bytes);
    weft_list_append(&self->frames, &queued->node);
    self->queued += sizeof *queued + frame->bytes;
    weft_poller_add(poll_loops);
    return true;
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_data data = weft_data_bytes(payload, frame->bytes);
    return send_packed(link, frame, &data, 0);
}

// The inlet always outlives the link, and frees both.
static void close_link(weft_link *link) {
    (void)link;
}

static void retire(weft_inlet *inlet) {
    WEFT_CONTAINER(inlet, loop, inlet)->retired = true;
}

static int listen_nowhere(void *address, size_t *bytes) {
    (void)address;
    *bytes = 0;
    return WEFT_OK;
}

static int open_loop(int peer, const void *address, size_t bytes, weft_link **link) {
    (void)address, (void)bytes;
    loop *self = weft_alloc(sizeof *self);
    *self = (loop){.link = {send_frame, send_packed, close_link, .room = ROOM, .piece = ROOM},
                   .inlet = {.channel = weft_channel_to(peer), .close = retire}};
    weft_list_init(&self->frames);
    weft_list_append(&loops, &self->member);
    *link = &self->link;
    return WEFT_OK;
}

static void stop(void) {
    weft_list_each (member, &loops) {
        destroy(WEFT_CONTAINER(member, loop, member));
    }
    weft_poller_remove(poll_loops);
}

const weft_transport weft_transport_self = {
    .module = {.name = "self",
               .summary = "A queue from a process to itself",
               .needs = WEFT_SAME_PROCESS,
               .provides = WEFT_RELIABLE},
    .listen = listen_nowhere,
    .open = open_loop,
    .stop = stop};
