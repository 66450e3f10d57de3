// Frames from a process to itself wait in a queue until its next turn of progress, so that a send
// never runs a handler. One queue serves every link in turn.

#include "base/error.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/frame_queue.h"
#include "engine/channel/stack.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"

enum { ROOM = 64 << 10, MOST_QUEUED = 256 << 10 };

static weft_list frames = WEFT_LIST_EMPTY(frames);
static size_t queued;

static size_t memory_of(const weft_frame *frame) {
    return sizeof(weft_queued_frame) + frame->bytes;
}

// An inlet stays its channel's until its last frame is taken, so two can take turns.
static weft_inlet *inlet_for(const weft_frame *frame) {
    static weft_inlet inlets[2];
    weft_channel *channel = weft_channel_to(weft_self.boot.rank);
    if (frame->kind != WEFT_FRAME_TAKEOVER)
        return channel->inlet;
    weft_inlet *next = &inlets[channel->inlet == inlets];
    *next = (weft_inlet){.channel = channel};
    return next;
}

static bool poll_queue(void) {
    bool busy = false;
    while (!weft_list_empty(&frames)) {
        weft_queued_frame *first = weft_frame_queue_first(&frames);
        if (weft_deliver(inlet_for(&first->frame), &first->frame, first->copy) == WEFT_HELD)
            return busy;
        queued -= memory_of(&first->frame);
        weft_frame_queue_finish(first);
        busy = true;
    }
    weft_poller_remove(poll_queue);
    return busy;
}

static bool send_packed(weft_link *link, const weft_frame *frame, const weft_data *data,
                        size_t offset) {
    (void)link;
    if (queued > MOST_QUEUED)
        return false;
    weft_frame_queue_copy(&frames, frame, data, offset, NULL);
    queued += memory_of(frame);
    weft_poller_add(poll_queue);
    return true;
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_data data = weft_data_bytes(payload, frame->bytes);
    return send_packed(link, frame, &data, 0);
}

static int listen_nowhere(void *address, size_t *bytes) {
    (void)address;
    *bytes = 0;
    return WEFT_OK;
}

static int open_loop(int peer, const void *address, size_t bytes, weft_link **link) {
    static weft_link loop = {send_frame, send_packed, .room = ROOM, .piece = ROOM};
    (void)peer, (void)address, (void)bytes;
    *link = &loop;
    return WEFT_OK;
}

static void stop(void) {
    weft_frame_queue_clear(&frames);
    queued = 0;
    weft_poller_remove(poll_queue);
}

const weft_transport weft_transport_self = {
    .module = {.name = "self",
               .summary = "A queue from a process to itself",
               .needs = WEFT_SAME_PROCESS,
               .provides = WEFT_RELIABLE},
    .listen = listen_nowhere,
    .open = open_loop,
    .stop = stop};
