#include "modules/transport/net/stream.h"

#include "engine/channel.h"

enum {
    GULP = 72 * 1024,     // the most that is read without knowing where it belongs
    IN_PLACE = 16 * 1024, // a shorter payload is cheaper to copy than to read by itself
    BUFFER = WEFT_STREAM_ROOM + GULP + 2 * sizeof(weft_frame),
};

// Only the pages that frames have reached are committed.
static char *spares[4];
static size_t spare_count;

static void release_buffer(weft_stream *stream) {
    if (stream->buffer && spare_count < WEFT_COUNT(spares))
        spares[spare_count++] = stream->buffer;
    else
        free(stream->buffer);
    stream->buffer = NULL;
    stream->begin = stream->end = 0;
}

void weft_streams_trim(void) {
    while (spare_count)
        free(spares[--spare_count]);
}

void weft_stream_reset(weft_stream *stream) {
    release_buffer(stream);
    stream->place = NULL;
    stream->held = stream->bulk = false;
}

static bool is_aside(const weft_frame *frame) {
    return frame->kind == WEFT_FRAME_ASIDE || frame->kind == WEFT_FRAME_RETRANSMIT;
}

static bool is_valid(const weft_stream *stream, const weft_frame *frame) {
    if (frame->bytes > WEFT_STREAM_ROOM)
        return false;
    if (is_aside(frame))
        return stream->aside && frame->detail == weft_stream_check(frame->bytes);
    return frame->kind < WEFT_FRAME_KINDS && weft_frame_handlers[frame->kind] &&
           (stream->inlet || frame->kind == WEFT_FRAME_TAKEOVER);
}

static void close_inlet(weft_inlet *inlet) {
    (void)inlet;
}

static weft_stream_state deliver(weft_stream *stream, const weft_frame *frame,
                                 const void *payload) {
    if (weft_unlikely(is_aside(frame)))
        return stream->aside(stream, frame, payload) ? WEFT_STREAM_MOVED : WEFT_STREAM_INVALID;
    if (weft_unlikely(frame->kind == WEFT_FRAME_TAKEOVER && !stream->held)) {
        stream->inlet = &stream->inlets[stream->inlet == stream->inlets];
        *stream->inlet =
            (weft_inlet){.channel = weft_channel_to(stream->peer), .close = close_inlet};
    }
    stream->held = weft_deliver(stream->inlet, frame, payload) == WEFT_HELD;
    stream->frames += !stream->held;
    return stream->held ? WEFT_STREAM_HELD : WEFT_STREAM_MOVED;
}

static const weft_frame *first_frame(const weft_stream *stream) {
    return (const weft_frame *)(stream->buffer + stream->begin);
}

// The first frame is not whole. If its payload has a place, moves there what has come of it.
static void find_place(weft_stream *stream) {
    const weft_frame *frame = first_frame(stream);
    size_t arrived = stream->end - stream->begin - sizeof *frame;
    if (frame->bytes < arrived + IN_PLACE || frame->filters || is_aside(frame))
        return;
    stream->place = weft_frame_destination(frame);
    if (!stream->place)
        return;
    memcpy(stream->place, frame + 1, arrived);
    stream->placed = arrived;
    stream->end = stream->begin + sizeof *frame + frame->bytes % 8;
}

// What the first frame takes up in the buffer. A placed payload leaves its padding there, and a gap
// for its odd bytes, so that the next frame is aligned.
static size_t buffered_bytes(const weft_stream *stream) {
    const weft_frame *frame = first_frame(stream);
    return weft_stream_bytes(frame) - (stream->place ? frame->bytes / 8 * 8 : 0);
}

static weft_stream_state deliver_all(weft_stream *stream) {
    while (stream->end - stream->begin >= sizeof(weft_frame)) {
        const weft_frame *frame = first_frame(stream);
        if (weft_unlikely(!is_valid(stream, frame)))
            return WEFT_STREAM_INVALID;
        if (stream->place && stream->placed < frame->bytes)
            break;
        size_t bytes = buffered_bytes(stream);
        if (stream->end - stream->begin < bytes) {
            if (!stream->place)
                find_place(stream);
            break;
        }
        const void *payload = stream->place ? stream->place : (const void *)(frame + 1);
        weft_stream_state state = deliver(stream, frame, payload);
        if (weft_unlikely(state != WEFT_STREAM_MOVED))
            return state;
        stream->begin += bytes;
        stream->bulk = stream->place;
        stream->place = NULL;
    }
    return WEFT_STREAM_MOVED;
}

// Where the buffer should be filled to. It starts with the first frame, if any of that has come.
static size_t buffer_limit(const weft_stream *stream) {
    if (stream->end < sizeof(weft_frame))
        return stream->bulk ? sizeof(weft_frame) : GULP;
    size_t with_next_header = buffered_bytes(stream) + sizeof(weft_frame);
    return stream->place ? with_next_header : WEFT_MAX(with_next_header, GULP);
}

static ssize_t fill(weft_stream *stream) {
    if (!stream->buffer)
        stream->buffer = spare_count ? spares[--spare_count] : weft_alloc(BUFFER);
    if (stream->begin) {
        stream->end -= stream->begin;
        memmove(stream->buffer, stream->buffer + stream->begin, stream->end);
        stream->begin = 0;
    }
    struct iovec parts[2] = {
        [1] = {stream->buffer + stream->end, buffer_limit(stream) - stream->end}};
    size_t missing = stream->place ? first_frame(stream)->bytes - stream->placed : 0;
    if (missing)
        parts[0] = (struct iovec){stream->place + stream->placed, missing};
    ssize_t got = missing ? stream->source(stream, parts, 2) : stream->source(stream, parts + 1, 1);
    if (got > 0) {
        size_t placed = WEFT_MIN((size_t)got, missing);
        stream->placed += placed;
        stream->end += (size_t)got - placed;
    }
    return got;
}

weft_stream_state weft_stream_advance(weft_stream *stream) {
    ssize_t got = stream->held ? 1 : fill(stream);
    weft_stream_state state = got > 0   ? deliver_all(stream)
                              : got < 0 ? WEFT_STREAM_ENDED
                                        : WEFT_STREAM_IDLE;
    if (stream->begin == stream->end)
        release_buffer(stream);
    return state;
}

bool weft_stream_serve(weft_stream *stream, bool *moved) {
    uint64_t frames = stream->frames;
    weft_stream_state state = weft_stream_advance(stream);
    if (state == WEFT_STREAM_INVALID)
        weft_panic("rank %d sent a frame that makes no sense", stream->peer);
    *moved |= state == WEFT_STREAM_MOVED || stream->frames != frames;
    return state == WEFT_STREAM_HELD;
}
