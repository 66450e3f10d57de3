// Frames: the unit that channels carry. Each is a fixed header and `bytes` of payload.
#pragma once

#include "base/base.h"
#include "engine/core/envelope.h"
#include "engine/core/slot.h"

typedef enum {
    WEFT_FRAME_EAGER,  // a whole message; if `detail` is not zero, that send awaits a FIN
    WEFT_FRAME_HEAD,   // the envelope of a message whose payload follows unasked, and its size
    WEFT_FRAME_PART,   // the next bytes of that payload
    WEFT_FRAME_RTS,    // a message's envelope; its payload waits at the sender
    WEFT_FRAME_CTS,    // the receiver asks for a range of an announced message
    WEFT_FRAME_DATA,   // a piece of that range
    WEFT_FRAME_FIN,    // the receiver needs nothing more of an announced message
    WEFT_FRAME_CANCEL, // the sender withdraws a message, if it is still unmatched; and the answer
    WEFT_FRAME_CREDIT,
    WEFT_FRAME_OFFER, // the three steps of a switch point
    WEFT_FRAME_ANSWER,
    WEFT_FRAME_TAKEOVER,
    WEFT_FRAME_SHARE, // single-copy
    WEFT_FRAME_COPIED,
    WEFT_FRAME_FAREWELL, // to a process of another job
    // These belong to the part that they name, which tells its frames apart by `detail`.
    WEFT_FRAME_AGREE,
    WEFT_FRAME_RMA,
    WEFT_FRAME_RETRANSMIT,
    WEFT_FRAME_CONTROL,
    WEFT_FRAME_BATCH,
    WEFT_FRAME_KINDS
} weft_frame_kind;

// Bits in the `detail` of a HEAD.
enum {
    WEFT_HEAD_AT_ONCE = 1, // its first part is posted straight after it
    WEFT_HEAD_SUPPLY = 2,  // it has no envelope, but in word[0] the number of a held message
};

// The `detail` of an RTS for a message that is held for want of credit: the place of `eager`.
enum { WEFT_RTS_HELD = 0 };

typedef struct {
    uint32_t bytes;
    uint8_t kind;
    uint8_t filters; // positions in the filter slot: the first applied in the low four bits
    uint16_t detail;
    union {
        weft_envelope envelope;
        uint64_t word[2];
    };
} weft_frame;

// Every link can carry a payload of this size in one frame.
enum { WEFT_FRAME_ROOM = 8192 };

// The receiving end of a link. A transport embeds one in its own state.
typedef struct weft_inlet {
    weft_channel *channel;
    uint64_t frames; // taken so far
    // Optional. Called once a switch point has retired this inlet and its last frame is taken:
    // during the delivery of another inlet's frame.
    void (*close)(struct weft_inlet *inlet);
} weft_inlet;

typedef enum {
    WEFT_HELD, // too early: keep this frame, and all behind it, and deliver it again later
    WEFT_TAKEN,
    WEFT_SATED, // taken, and no receive is left posted: further messages are better left waiting
} weft_delivery;

// Runs inside progress: it may send, but must not wait. The payload is aligned to 8 bytes, and
// valid only during the call.
typedef weft_delivery weft_frame_handler(weft_inlet *inlet, const weft_frame *frame,
                                         const void *payload);
extern weft_frame_handler *weft_frame_handlers[WEFT_FRAME_KINDS];

// Undoes the frame's filters, and then calls its handler.
weft_frame_handler weft_deliver_filtered;

// A transport calls this with each frame of a link, in order. It has checked the frame's kind.
WEFT_INLINE weft_delivery weft_deliver(weft_inlet *inlet, const weft_frame *frame,
                                       const void *payload) {
    weft_delivery result = weft_unlikely(frame->filters)
                               ? weft_deliver_filtered(inlet, frame, payload)
                               : weft_frame_handlers[frame->kind](inlet, frame, payload);
    inlet->frames += result != WEFT_HELD;
    return result;
}

// Where a frame's payload belongs, or NULL if it has no such place. A transport may read the
// payload straight there, and deliver the frame with that address.
void *weft_frame_destination(const weft_frame *frame);
