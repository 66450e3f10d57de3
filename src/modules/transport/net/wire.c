#include "modules/transport/net/wire.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "engine/channel/channel.h"

enum {
    GULP = 72 * 1024,     // the most that is read without knowing where it belongs
    IN_PLACE = 16 * 1024, // a shorter payload is cheaper to copy than to read by itself
    BUFFER = WEFT_WIRE_ROOM + GULP + 2 * WEFT_WIRE_LONG_HEAD,
    PAGE = 4096,
};

// Only the pages that frames have reached are committed.
static char *spares[4];
static size_t spare_count;

void weft_wire_parts(const weft_frame *frame, const void *payload, size_t skip,
                     struct iovec parts[WEFT_WIRE_PARTS]) {
    static const char zeros[WEFT_WIRE_LONG_HEAD];
    const void *bases[] = {frame, zeros, payload, zeros};
    size_t sizes[] = {sizeof *frame, weft_wire_head(frame) - sizeof *frame, frame->bytes,
                      -frame->bytes % 8};
    for (int i = 0; i < WEFT_WIRE_PARTS; i++) {
        size_t skipped = WEFT_MIN(skip, sizes[i]);
        parts[i] = (struct iovec){sizes[i] ? (char *)bases[i] + skipped : NULL, sizes[i] - skipped};
        skip -= skipped;
    }
}

size_t weft_wire_copy(const weft_frame *frame, const void *payload, size_t skip, char *out,
                      size_t room) {
    size_t whole = weft_wire_bytes(frame);
    if (!skip && whole <= room && frame->bytes <= WEFT_WIRE_LONG) { // the usual case, and quicker
        memset(out + whole - 8, 0, 8);
        memcpy(out, frame, sizeof *frame);
        weft_copy(out + sizeof *frame, payload, frame->bytes);
        return whole;
    }
    struct iovec parts[WEFT_WIRE_PARTS];
    weft_wire_parts(frame, payload, skip, parts);
    size_t copied = 0;
    for (int i = 0; i < WEFT_WIRE_PARTS; i++) {
        size_t bytes = WEFT_MIN(parts[i].iov_len, room - copied);
        weft_copy(out + copied, parts[i].iov_base, bytes);
        copied += bytes;
    }
    return copied;
}

// From malloc it would begin 16 bytes into a page (see weft_wire_head).
static char *take_buffer(void) {
    void *buffer = spare_count ? spares[--spare_count] : NULL;
    if (!buffer && posix_memalign(&buffer, PAGE, BUFFER))
        weft_panic("out of memory");
    return buffer;
}

static void release_buffer(weft_parser *parser) {
    if (parser->buffer && spare_count < WEFT_COUNT(spares))
        spares[spare_count++] = parser->buffer;
    else
        free(parser->buffer);
    parser->buffer = NULL;
    parser->begin = parser->end = 0;
}

void weft_parsers_trim(void) {
    while (spare_count)
        free(spares[--spare_count]);
}

void weft_parser_reset(weft_parser *parser) {
    release_buffer(parser);
    parser->place = NULL;
    parser->held = parser->bulk = false;
}

static bool is_aside(const weft_frame *frame) {
    return frame->kind == WEFT_FRAME_ASIDE || frame->kind == WEFT_FRAME_RETRANSMIT;
}

static bool is_valid(const weft_parser *parser, const weft_frame *frame) {
    if (frame->bytes > WEFT_WIRE_ROOM)
        return false;
    if (is_aside(frame))
        return parser->aside && frame->detail == weft_wire_check(frame->bytes);
    return frame->kind < WEFT_FRAME_KINDS && weft_frame_handlers[frame->kind] &&
           (parser->inlet || frame->kind == WEFT_FRAME_TAKEOVER);
}

// False if the frame is held, or is invalid.
static bool deliver(weft_parser *parser, const weft_frame *frame, const void *payload) {
    if (weft_unlikely(is_aside(frame)))
        return parser->aside(parser, frame, payload);
    if (weft_unlikely(frame->kind == WEFT_FRAME_TAKEOVER && !parser->held)) {
        parser->inlet = &parser->inlets[parser->inlet == parser->inlets];
        *parser->inlet = (weft_inlet){.channel = weft_channel_to(parser->peer)};
    }
    parser->held = weft_deliver(parser->inlet, frame, payload) == WEFT_HELD;
    parser->frames += !parser->held;
    return !parser->held;
}

static const weft_frame *first_frame(const weft_parser *parser) {
    return (const weft_frame *)(parser->buffer + parser->begin);
}

// The first frame is not whole. If its payload has a place, moves there what has come of it.
static void find_place(weft_parser *parser) {
    const weft_frame *frame = first_frame(parser);
    size_t start = parser->begin + weft_wire_head(frame), arrived = parser->end - start;
    if (parser->end < start || frame->bytes < arrived + IN_PLACE || frame->filters ||
        is_aside(frame))
        return;
    parser->place = weft_frame_destination(frame);
    if (!parser->place)
        return;
    weft_copy(parser->place, parser->buffer + start, arrived);
    parser->placed = arrived;
    parser->end = start + frame->bytes % 8;
}

// What the first frame takes up in the buffer. A placed payload leaves its padding there, and a gap
// for its odd bytes, so that the next frame is aligned.
static size_t buffered_bytes(const weft_parser *parser) {
    const weft_frame *frame = first_frame(parser);
    return weft_wire_bytes(frame) - (parser->place ? frame->bytes / 8 * 8 : 0);
}

static weft_parser_state deliver_all(weft_parser *parser) {
    weft_parser_state if_held = WEFT_PARSER_IDLE;
    while (parser->end - parser->begin >= sizeof(weft_frame)) {
        const weft_frame *frame = first_frame(parser);
        if (weft_unlikely(!is_valid(parser, frame)))
            return WEFT_PARSER_INVALID;
        if (parser->place && parser->placed < frame->bytes)
            break;
        size_t bytes = buffered_bytes(parser);
        if (parser->end - parser->begin < bytes) {
            if (!parser->place)
                find_place(parser);
            break;
        }
        const void *payload = parser->place ?: (const char *)frame + weft_wire_head(frame);
        if (weft_unlikely(!deliver(parser, frame, payload)))
            return parser->held ? if_held : WEFT_PARSER_INVALID;
        if_held = WEFT_PARSER_MOVED;
        parser->begin += bytes;
        parser->bulk = parser->place;
        parser->place = NULL;
    }
    return WEFT_PARSER_MOVED;
}

// Where the buffer should be filled to. It starts with the first frame, if any of that has come.
static size_t buffer_limit(const weft_parser *parser) {
    if (parser->end < sizeof(weft_frame))
        return parser->bulk ? WEFT_WIRE_LONG_HEAD : GULP;
    size_t with_next_header = buffered_bytes(parser) + WEFT_WIRE_LONG_HEAD;
    return parser->place ? with_next_header : WEFT_MAX(with_next_header, GULP);
}

static ssize_t fill(weft_parser *parser) {
    if (!parser->buffer)
        parser->buffer = take_buffer();
    if (parser->begin) {
        parser->end -= parser->begin;
        memmove(parser->buffer, parser->buffer + parser->begin, parser->end);
        parser->begin = 0;
    }
    struct iovec parts[2] = {
        [1] = {parser->buffer + parser->end, buffer_limit(parser) - parser->end}};
    size_t missing = parser->place ? first_frame(parser)->bytes - parser->placed : 0;
    if (missing)
        parts[0] = (struct iovec){parser->place + parser->placed, missing};
    ssize_t got = missing ? parser->source(parser, parts, 2) : parser->source(parser, parts + 1, 1);
    if (got > 0) {
        size_t placed = WEFT_MIN((size_t)got, missing);
        parser->placed += placed;
        parser->end += (size_t)got - placed;
    }
    return got;
}

weft_parser_state weft_parser_advance(weft_parser *parser) {
    ssize_t got = parser->held ? 1 : fill(parser);
    weft_parser_state state = got > 0   ? deliver_all(parser)
                              : got < 0 ? WEFT_PARSER_ENDED
                                        : WEFT_PARSER_IDLE;
    if (parser->begin == parser->end)
        release_buffer(parser);
    return state;
}
