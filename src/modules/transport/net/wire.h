// Frames in a stream of bytes: each is its header and its payload, padded to a multiple of 8.
//
// One stream carries, one after another, every link that a peer opens to this process over the same
// stack; a TAKEOVER frame begins the next. Its parser holds a buffer only while it is part of the
// way through a frame, so idle ones are small. Only the thread that runs the engine may use one.
#pragma once

#include <fcntl.h>
#include <sys/uio.h>

#include "base/base.h"
#include "engine/channel/frame.h"

// The largest payload. Long writes are much the faster when two cores share no cache.
enum { WEFT_WIRE_ROOM = (4096 + 1) * 1024 };

typedef enum {
    WEFT_PARSER_IDLE,    // nothing has come, or none of it could be delivered
    WEFT_PARSER_MOVED,   // something has
    WEFT_PARSER_ENDED,   // the source has no more
    WEFT_PARSER_INVALID, // these bytes are not frames
} weft_parser_state;

// Frames of this kind or of WEFT_FRAME_RETRANSMIT belong to no link. Their `detail` must be
// weft_wire_check(bytes), so that a damaged length is noticed before it is waited for.
enum { WEFT_FRAME_ASIDE = WEFT_FRAME_KINDS };

typedef struct weft_parser {
    // Fills the parts like readv, but returns 0 if nothing has come and -1 at the end.
    ssize_t (*source)(struct weft_parser *parser, struct iovec *parts, int count);
    // Optional. Takes a frame that belongs to no link, or returns false if it is invalid.
    bool (*aside)(struct weft_parser *parser, const weft_frame *frame, const void *payload);
    int peer;
    uint64_t frames; // of all links, taken so far

    // A link is retired before its successor's first frame is taken, so two inlets can take turns.
    weft_inlet inlets[2], *inlet;
    char *buffer;
    size_t begin, end; // the bytes of `buffer` that are not yet delivered
    char *place;       // if not NULL, the payload of the frame at `begin` is being read to here
    size_t placed;
    bool held; // the engine is not ready for the next frame: advance again later
    bool bulk; // the last payload was read in place, and so the next probably can be
} weft_parser;

// Reads once from the source, and delivers every frame that is then whole.
weft_parser_state weft_parser_advance(weft_parser *parser);

// Forgets a frame that has come in part, so that the stream can go on from another source.
void weft_parser_reset(weft_parser *parser);

// Frees the spare buffers.
void weft_parsers_trim(void);

// Where a frame's payload begins. A long one comes after a gap: on AMD's Zen 3, a copy to between 1
// and 31 bytes further into a page than its source takes twenty times as long, and both the
// kernel's buffers and a program's tend to begin with a page.
enum { WEFT_WIRE_LONG = 4096, WEFT_WIRE_LONG_HEAD = 64 };
static inline size_t weft_wire_head(const weft_frame *frame) {
    return frame->bytes > WEFT_WIRE_LONG ? WEFT_WIRE_LONG_HEAD : sizeof *frame;
}

static inline size_t weft_wire_bytes(const weft_frame *frame) {
    return weft_wire_head(frame) + weft_round_up(frame->bytes, 8);
}

// Describes a frame's bytes, less the first `skip`.
enum { WEFT_WIRE_PARTS = 4 };
void weft_wire_parts(const weft_frame *frame, const void *payload, size_t skip,
                     struct iovec parts[WEFT_WIRE_PARTS]);

// Copies as many of those as there is room for, and returns how many.
size_t weft_wire_copy(const weft_frame *frame, const void *payload, size_t skip, char *out,
                      size_t room);

static inline uint16_t weft_wire_check(uint32_t bytes) {
    return (uint16_t)weft_mix(bytes + 1u);
}
