#include "engine/channel/send_queue.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/base.h"
#include "base/list.h"
#include "datatype/type.h"
#include "engine/channel/filter.h"
#include "engine/channel/frame.h"
#include "engine/channel/frame_queue.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"

// Each piece has a cost of its own, so a payload has no more than these, if its link has room.
enum { PIECES = 4, PACKED_PIECES = 8 };

// For links that name no packed_piece. It is one TCP segment on loopback.
enum { USUAL_PACKED_PIECE = 63 << 10 };

enum { LARGEST_STAGED_PIECE = WEFT_FILTER_ROOM };

typedef struct weft_staged {
    weft_frame frame;
    _Alignas(8) char payload[];
} weft_staged;

static weft_list queued_channels = WEFT_LIST_EMPTY(queued_channels);
static int paused_channels;

// A refused frame is the next to be offered, so its staged form is kept until it leaves.
static bool emit_staged(weft_channel *channel, const weft_frame *frame, const weft_data *data,
                        size_t offset) {
    weft_staged *staged = channel->staged;
    if (!staged) {
        staged = channel->staged = weft_alloc(sizeof *staged + frame->bytes + WEFT_FILTER_GROWTH);
        staged->frame = *frame;
        weft_data_read(data, offset, staged->payload, frame->bytes);
        weft_filter_encode(&staged->frame, staged->payload);
    }
    if (!channel->link->send(channel->link, &staged->frame, staged->payload))
        return false;
    free(staged);
    channel->staged = NULL;
    return true;
}

static bool emit(weft_channel *channel, const weft_frame *frame, const weft_data *data,
                 size_t offset) {
    weft_link *link = channel->link;
    bool sent;
    if (frame->filters || (data->type && !link->send_packed))
        sent = emit_staged(channel, frame, data, offset);
    else if (data->type)
        sent = link->send_packed(link, frame, data, offset);
    else
        sent = link->send(link, frame, weft_address(data->base, (int64_t)offset));
    channel->frames += sent;
    return sent;
}

static void close_link(weft_link *link) {
    if (link && link->close)
        link->close(link);
}

static void take_over(weft_channel *channel, weft_queued_frame *waiting) {
    waiting->frame.word[0] = channel->frames;
    close_link(channel->link);
    channel->link = waiting->link;
    channel->frames = 0;
    waiting->link = NULL;
}

size_t weft_channel_piece(const weft_channel *channel, const weft_data *data, size_t bytes) {
    size_t least = channel->piece, pieces = PIECES, whole = weft_channel_whole(channel);
    if (data->type) {
        size_t packed = channel->link ? channel->link->packed_piece : 0;
        least = WEFT_MIN(least, packed ?: USUAL_PACKED_PIECE);
        pieces = PACKED_PIECES;
        whole = WEFT_MIN(whole, least + least / 2);
    }
    if (bytes <= whole)
        return whole;
    size_t share = weft_round_up((bytes + pieces - 1) / pieces, WEFT_LINE);
    return WEFT_MIN(WEFT_MAX(share, least), channel->room & -(size_t)WEFT_LINE);
}

// Pieces are cut as they leave, to suit the link of that moment.
static bool emit_piece(weft_channel *channel, weft_queued_frame *stream) {
    weft_frame *frame = &stream->frame;
    size_t room = (channel->link->room - WEFT_FILTER_GROWTH) & -(size_t)WEFT_LINE;
    size_t least = stream->data.type ? 0 : channel->link->piece;
    size_t bytes = WEFT_MIN(WEFT_MAX(stream->piece, least), room);
    if (frame->filters || stream->data.type)
        bytes = WEFT_MIN(bytes, (size_t)LARGEST_STAGED_PIECE);
    frame->bytes = (uint32_t)WEFT_MIN(bytes, stream->end - frame->word[1]);
    if (!emit(channel, frame, &stream->data, frame->word[1]))
        return false;
    frame->word[1] += frame->bytes;
    return true;
}

static bool flush(weft_channel *channel) {
    bool busy = false;
    while (!weft_list_empty(&channel->send_queue)) {
        weft_queued_frame *first = weft_frame_queue_first(&channel->send_queue);
        if (first == channel->pause)
            return busy;
        if (first->link)
            take_over(channel, first);
        if (first->end ? !emit_piece(channel, first)
                       : !emit(channel, &first->frame, &first->data, first->offset))
            return busy;
        busy = true;
        bool stream_goes_on = first->frame.word[1] < first->end;
        if (stream_goes_on)
            weft_list_move(&first->node, &channel->send_queue);
        else
            weft_frame_queue_finish(first);
    }
    weft_channel_set_gate(channel, channel->gate);
    return busy;
}

// True also of a channel that is not paused, and has nothing waiting.
bool weft_channel_has_drained(const weft_channel *channel) {
    return weft_frame_queue_first(&channel->send_queue) == channel->pause;
}

static bool flush_all(void) {
    bool busy = false;
    weft_list_each_of (weft_channel, channel, &queued_channels, waiting) {
        busy |= flush(channel);
        if (weft_channel_has_drained(channel))
            weft_list_move(&channel->waiting, NULL);
    }
    if (weft_list_empty(&queued_channels))
        weft_poller_remove(flush_all);
    return busy;
}

bool weft_any_send_queued(void) {
    return !weft_list_empty(&queued_channels) || paused_channels;
}

// A frame has joined the channel's queue.
static void start_flushing(weft_channel *channel) {
    channel->short_limit = 0;
    if (weft_list_empty(&channel->waiting)) {
        weft_list_append(&queued_channels, &channel->waiting);
        weft_poller_add(flush_all);
    }
}

static void submit(weft_channel *channel, const weft_frame *frame, const weft_data *data,
                   size_t offset, weft_request *request, size_t copied) {
    if (weft_unlikely(!channel->links))
        weft_channel_connect(channel);
    if (weft_unlikely(channel->gate) && channel->gate->take(channel->gate, frame, data, offset,
                                                            offset + frame->bytes, request, copied))
        return;
    if (weft_list_empty(&channel->send_queue) && emit(channel, frame, data, offset))
        return;
    if (copied)
        weft_frame_queue_copy(&channel->send_queue, frame, data, offset, request);
    else
        weft_frame_queue_add(&channel->send_queue, frame, data, request)->offset = offset;
    start_flushing(channel);
}

void weft_channel_post(weft_channel *channel, const weft_frame *frame, const void *payload,
                       weft_request *request) {
    weft_data data = weft_data_bytes(payload, frame->bytes);
    submit(channel, frame, &data, 0, request, frame->bytes);
}

void weft_channel_send(weft_channel *channel, const weft_frame *frame, const weft_data *data,
                       size_t offset, weft_request *request) {
    submit(channel, frame, data, offset, request, 0);
}

void weft_channel_stream(weft_channel *channel, const weft_frame *frame, const weft_data *data,
                         size_t end, weft_request *request) {
    if (frame->word[1] >= end)
        return;
    if (!channel->links)
        weft_channel_connect(channel);
    if (channel->gate &&
        channel->gate->take(channel->gate, frame, data, frame->word[1], end, request, 0))
        return;
    weft_queued_frame *stream = weft_frame_queue_add(&channel->send_queue, frame, data, request);
    stream->end = end;
    stream->piece = weft_channel_piece(channel, data, end - frame->word[1]);
    start_flushing(channel);
}

void weft_channel_repoint(weft_channel *channel, const weft_request *request, weft_data copy) {
    // They were the last to be posted.
    weft_list *queue = &channel->send_queue;
    for (weft_list *node = queue->previous; node != queue; node = node->previous) {
        weft_queued_frame *waiting = WEFT_CONTAINER(node, weft_queued_frame, node);
        if (waiting->request != request)
            return;
        waiting->data = copy;
    }
}

void weft_channel_relink(weft_channel *channel, weft_link *link, const weft_frame *takeover,
                         weft_request *request) {
    weft_list *end = channel->pause ? &channel->pause->node : &channel->send_queue;
    weft_frame_queue_add(end, takeover, &(weft_data){0}, request)->link = link;
    start_flushing(channel);
    if (!channel->link)
        flush(channel);
}

void weft_channel_suit_link(weft_channel *channel, const weft_link *link) {
    channel->room = link->room - WEFT_FILTER_GROWTH;
    channel->piece = WEFT_MIN(link->piece, channel->room);
}

void weft_channel_pause(weft_channel *channel) {
    if (channel->pause)
        return;
    channel->pause =
        weft_frame_queue_add(&channel->send_queue, &(weft_frame){0}, &(weft_data){0}, NULL);
    paused_channels++;
    channel->room = channel->piece = WEFT_FRAME_ROOM;
    channel->short_limit = 0;
}

void weft_channel_unpause(weft_channel *channel) {
    const weft_link *latest = channel->link;
    weft_list_each_of (const weft_queued_frame, waiting, &channel->send_queue, node)
        if (waiting->link)
            latest = waiting->link;
    if (latest)
        weft_channel_suit_link(channel, latest);
    weft_frame_queue_finish(channel->pause);
    channel->pause = NULL;
    paused_channels--;
    start_flushing(channel);
}

void weft_channel_flush(weft_channel *channel) {
    flush(channel);
}

void weft_channel_unlink(weft_channel *channel) {
    close_link(channel->link);
    channel->link = NULL;
    channel->inlet = NULL;
    channel->links = channel->inlets = 0;
    channel->frames = channel->short_limit = 0;
}

static bool discard_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    (void)link, (void)frame, (void)payload;
    return true;
}

void weft_channel_discard(weft_channel *channel) {
    static weft_link nowhere = {.send = discard_frame, .room = 1 << 20, .piece = 1 << 20};
    if (!channel->links)
        weft_channel_connect(channel);
    close_link(channel->link);
    channel->link = &nowhere;
    channel->inlet = NULL;
    flush(channel);
}

void weft_channel_close(weft_channel *channel) {
    close_link(channel->link);
    weft_list_each_of (weft_queued_frame, waiting, &channel->send_queue, node)
        close_link(waiting->link);
    weft_frame_queue_clear(&channel->send_queue);
    weft_list_move(&channel->waiting, NULL);
    free(channel->staged);
}
