// Frames in a stream of bytes: each is its header and its payload, padded to a multiple of 8.
//
// One stream carries, one after another, every link that a peer opens to this process over the same
// stack; a TAKEOVER frame begins the next. A stream holds a buffer only while it is part of the way
// through a frame, so idle ones are small. Only the thread that runs the engine may call these.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "engine/frame.h"

// The largest payload. Long writes are much the faster when two cores share no cache.
enum { WEFT_STREAM_ROOM = (4096 + 1) * 1024 };

typedef enum {
    WEFT_STREAM_IDLE,    // nothing has come
    WEFT_STREAM_MOVED,   // something has
    WEFT_STREAM_HELD,    // the engine is not ready for the next frame: advance again later
    WEFT_STREAM_ENDED,   // the source has no more
    WEFT_STREAM_INVALID, // these bytes are not frames
} weft_stream_state;

// Frames of this kind or of WEFT_FRAME_RETRANSMIT belong to no link. Their `detail` must be
// weft_stream_check(bytes), so that a damaged length is noticed before it is waited for.
enum { WEFT_FRAME_ASIDE = WEFT_FRAME_KINDS };

typedef struct weft_stream {
    // Fills the parts like readv, but returns 0 if nothing has come and -1 at the end.
    ssize_t (*source)(struct weft_stream *stream, struct iovec *parts, int count);
    // Optional. Takes a frame that belongs to no link, or returns false if it is invalid.
    bool (*aside)(struct weft_stream *stream, const weft_frame *frame, const void *payload);
    int peer;
    uint64_t frames; // of all links, taken so far

    // A link is retired before its successor's first frame is taken, so two inlets can take turns.
    weft_inlet inlets[2], *inlet;
    char *buffer;
    size_t begin, end; // the bytes of `buffer` that are not yet delivered
    char *place;       // if not NULL, the payload of the frame at `begin` is being read to here
    size_t placed;
    bool held;
    bool bulk; // the last payload was read in place, and so the next probably can be
} weft_stream;

// Reads once from the source, and delivers every frame that is then whole.
weft_stream_state weft_stream_advance(weft_stream *stream);

// The same for a source that never ends or errs, so that nonsense ends the job. Sets `*moved` if
// anything did, and says whether a frame is held.
bool weft_stream_serve(weft_stream *stream, bool *moved);

// Forgets a frame that has come in part, so that the stream can go on from another source.
void weft_stream_reset(weft_stream *stream);

// Frees the spare buffers.
void weft_streams_trim(void);

static inline size_t weft_stream_padding(size_t payload) {
    return -payload % 8;
}

static inline size_t weft_stream_bytes(const weft_frame *frame) {
    return sizeof *frame + frame->bytes + weft_stream_padding(frame->bytes);
}

static inline uint16_t weft_stream_check(uint32_t bytes) {
    return (uint16_t)weft_mix(bytes + 1u);
}
