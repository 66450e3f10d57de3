// What the two ends of the `messages` module say to each other.
//
// A target carries out each origin's frames in order, and answers in order. So accumulates keep
// their order, an access may follow its lock without waiting for it, and an answer needs no name.
// The payload of a long get or a very long put is an ordinary message on the window's communicator,
// and moves by whichever protocol is best. Other long operands go straight from the origin's
// buffer.
//
// In every frame word[0] is the window's context.
#pragma once

#include "base/base.h"
#include "datatype/type.h"
#include "engine/channel/frame.h"
#include "engine/core/request.h"
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/window.h"

typedef enum {
    // word[1] is the displacement, and the payload starts with a weft_rma_piece.
    WEFT_RMA_UPDATE,      // the operand follows
    WEFT_RMA_LAST_UPDATE, // the same; answered by an ACK, like an END that flushes
    WEFT_RMA_FETCH,       // the same, unless the operation is NO_OP; answered by a RESULT
    WEFT_RMA_SWAP,        // the operand and then the value to compare; answered by a RESULT
    WEFT_RMA_LONG_COPY,   // a put, or if the operation is NO_OP a get
    WEFT_RMA_LONG_UPDATE, // its OPERAND frames follow, with no other between

    WEFT_RMA_OPERAND, // whole elements, from word[1] in the stream
    WEFT_RMA_TYPE,    // part of the encoding, of word[1] bytes, of the type that later accesses use
    WEFT_RMA_LOCK,    // word[1] is its kind
    WEFT_RMA_GATE,    // later frames wait until the target has reached the gate in word[1]
    // Once all before it is done: an ending, whose number takes the place of the operation.
    // word[1] is the lock's kind. It is answered by an ACK if the place of the type is not zero.
    WEFT_RMA_END,

    // Either way and out of turn, for the module whose position takes the place of the operation.
    WEFT_RMA_ASIDE,

    // From the target. word[1] says whether it has refused: this access, or any since the last ACK.
    WEFT_RMA_RESULT,
    WEFT_RMA_ACK, // may carry the target's weft_rma_bounds

    WEFT_RMA_BUNDLE, // several of the others, each behind a weft_rma_inner
} weft_rma_action;

// A frame's `detail`. Type 0 is the derived type that was last sent.
typedef union {
    struct {
        uint16_t action : 4, op : 4, type : 8;
    };
    uint16_t bits;
} weft_rma_detail;

// A payload follows, padded to a multiple of 8 bytes.
typedef struct {
    uint32_t bytes;
    weft_rma_detail detail;
    uint16_t unused;
    uint64_t word; // the frame's word[1]
} weft_rma_inner;

static inline size_t weft_rma_inner_bytes(size_t payload) {
    return sizeof(weft_rma_inner) + weft_round_up(payload, sizeof(uint64_t));
}

typedef struct {
    int64_t bytes, unit;
} weft_rma_bounds;

// Each piece names the whole access, so that one which is out of range is refused as a whole.
typedef struct {
    uint64_t total, offset;
} weft_rma_piece;

enum { WEFT_RMA_PIECE = WEFT_FRAME_ROOM - sizeof(weft_rma_piece) };

static inline size_t weft_rma_piece_bytes(const weft_rma_piece *piece, const weft_type *type) {
    size_t left = piece->total - piece->offset;
    return left <= WEFT_RMA_PIECE ? left : weft_update_piece(type, WEFT_RMA_PIECE);
}

enum { WEFT_TAG_LONG_PUT = WEFT_TAG_RMA, WEFT_TAG_LONG_GET };

// Like weft_bundle_add (modules/rma/bundle.h), with a payload to copy.
void weft_rma_post(weft_target *target, weft_rma_detail detail, uint64_t word, const void *payload,
                   size_t bytes, weft_request *request);

// The functions of `messages`, for a module that builds on it.
bool weft_rma_open(weft_target *target);
void weft_rma_access(weft_target *target, const weft_access *access);
void weft_rma_lock(weft_target *target);
void weft_rma_end(weft_target *target, weft_ending ending);
void weft_rma_wait(weft_target *target);
void weft_rma_hold(weft_target *target);

// Whether every access that has been sent has happened, and freed its buffers.
bool weft_rma_idle(const weft_target *target);

// Those of `direct`. The access is at `base`, which is mapped.
void weft_rma_access_mapped(weft_target *target, char *base, const weft_access *access);
void weft_rma_lock_directly(weft_target *target);

// Whether no lock or gate is still being waited for.
bool weft_rma_admitted(const weft_target *target);

// Has endings, and the access's request, wait for `moving`, which is then released. A get for which
// it has received no bytes was refused.
void weft_rma_track(weft_target *target, const weft_access *access, weft_request *moving);

// Ends the job, because of a frame from that rank.
_Noreturn WEFT_COLD void weft_rma_malformed(const weft_target *sender, const char *what);

// The handler of all these frames, and its parts: for an answer, and when a window goes.
weft_frame_handler weft_serve_frame;
void weft_rma_answered(weft_target *target, const weft_frame *frame, const void *payload);
void weft_serve_forget(weft_target *origin);
