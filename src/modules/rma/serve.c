// The target's half of the `messages` module: carries out each origin's frames, in order.
//
// A lock that is not yet free, a gate, or an ending whose transfers are still moving, stalls that
// origin alone. Its later frames are copied and kept, because the channel must stay open to other
// traffic.
//
// An access out of range is the program's error, which its origin is told of. A frame that no
// origin would send ends the job, before it has changed anything.

#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/channel/frame.h"
#include "engine/channel/frame_queue.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "modules/rma/bundle.h"
#include "modules/rma/wire.h"

// What this target keeps for one origin.
typedef struct weft_target_state {
    weft_target *origin; // that rank, though here in the other role
    weft_request moving; // has a step for each transfer, and each answer yet to leave
    weft_list kept;
    weft_list member; // in `stalled`, while any frame is kept
    weft_claim claim; // of kind WEFT_UNLOCKED, unless it is waiting
    bool refused;     // an access, since the last ACK
    weft_type *type;
    weft_chars encoded; // of the next type, as far as it has arrived
    weft_update update; // the latest; its type is NULL if it was refused
    size_t long_bytes;  // of that, if OPERAND frames may follow; or else 0
} target_state;

static weft_list stalled = WEFT_LIST_EMPTY(stalled);

void weft_rma_malformed(const weft_target *sender, const char *what) {
    weft_panic("rank %d sent a malformed one-sided frame: %s", sender->channel->peer, what);
}

// An origin that knows the bounds checks its own accesses, and so needs fewer acknowledgements.
static void acknowledge(target_state *served) {
    const weft_window *window = served->origin->window;
    weft_rma_bounds bounds = {window->bytes, window->unit};
    weft_rma_post(served->origin, (weft_rma_detail){.action = WEFT_RMA_ACK}, served->refused,
                  &bounds, window->uniform ? 0 : sizeof bounds, &served->moving);
    served->refused = false;
}

static void transfer_ended(weft_request *message) {
    weft_request_step(message->owner);
    weft_request_release(message);
}

// A refused transfer still takes place, with no bytes, so that later ones find their messages.
static void start_transfer(target_state *served, weft_type *type, size_t bytes) {
    weft_comm *comm = served->origin->window->comm;
    int rank = served->origin->rank;
    const weft_update *update = &served->update;
    weft_data data = weft_data_of(update->base, ((int64_t)bytes - 1) / type->size + 1, type);
    data.bytes = update->type ? bytes : 0;
    served->moving.steps++;
    weft_request *message;
    if (update->op->index == WEFT_OP_REPLACE)
        message = weft_receive_start(comm, WEFT_PLANE_USER, rank, WEFT_TAG_LONG_PUT, &data);
    else
        message = weft_send_start(comm, WEFT_PLANE_USER, rank, WEFT_TAG_LONG_GET, &data, false);
    weft_request_then(message, transfer_ended, &served->moving);
}

static void apply(target_state *served, size_t offset, const void *operand, size_t bytes) {
    weft_update *update = &served->update;
    update->offset = offset;
    update->operand = operand;
    update->bytes = bytes;
    if (update->type)
        weft_update_apply(served->origin->window->exposure, update);
}

// Whether an operation can be applied to that range of a type's stream.
static bool is_whole_elements(const weft_op *op, const weft_type *type, size_t offset,
                              size_t bytes) {
    if (op->index == WEFT_OP_REPLACE || op->index == WEFT_OP_NO_OP)
        return true;
    if (!type->basic || !weft_op_kernel(op, type->basic))
        return false;
    size_t element = (size_t)type->basic->size;
    return offset % element == 0 && bytes % element == 0;
}

// Returns the access's type, if the frame makes sense apart from where it points.
static weft_type *check_access(const target_state *served, const weft_frame *frame,
                               const weft_rma_piece *piece) {
    weft_rma_detail detail = {.bits = frame->detail};
    if (frame->bytes < sizeof *piece || piece->total > INT64_MAX / 2 ||
        piece->offset >= piece->total)
        weft_rma_malformed(served->origin, "an access has no proper length");
    if (detail.op == WEFT_OP_USER || detail.op >= WEFT_OP_COUNT || detail.type >= WEFT_TYPE_COUNT)
        weft_rma_malformed(served->origin, "an access names no operation or no type");
    weft_type *type = detail.type ? &weft_types[detail.type] : served->type;
    if (!type || !type->size)
        weft_rma_malformed(served->origin, "an access's type is unknown or empty");

    size_t bytes = weft_rma_piece_bytes(piece, type), carried = frame->bytes - sizeof *piece;
    bool only_reads = detail.op == WEFT_OP_NO_OP;
    bool sound = is_whole_elements(&weft_ops[detail.op], type, piece->offset, bytes);
    if (detail.action == WEFT_RMA_LONG_COPY)
        sound &= only_reads || detail.op == WEFT_OP_REPLACE;
    else if (detail.action == WEFT_RMA_SWAP)
        sound &= type->dense && !type->true_lb && !piece->offset && carried == 2 * bytes;
    else if (only_reads)
        sound &= detail.action == WEFT_RMA_FETCH;
    else if (detail.action != WEFT_RMA_LONG_UPDATE)
        sound &= carried == bytes;
    if (!sound)
        weft_rma_malformed(served->origin, "an access's operand does not suit its operation");
    return type;
}

static void carry_out_access(target_state *served, const weft_frame *frame,
                             const weft_rma_piece *piece) {
    static _Alignas(WEFT_LINE) char before[WEFT_RMA_PIECE];
    weft_window *window = served->origin->window;
    weft_rma_detail detail = {.bits = frame->detail};
    weft_type *type = check_access(served, frame, piece);
    int64_t offset = 0;
    bool refused = weft_target_locate(weft_target_of(window, window->rank), (int64_t)frame->word[1],
                                      type, piece->total, &offset);
    bool fetches = detail.action == WEFT_RMA_FETCH || detail.action == WEFT_RMA_SWAP ||
                   detail.op == WEFT_OP_NO_OP;
    served->refused |= refused && !fetches;
    weft_update *update = &served->update;
    *update = (weft_update){weft_address(window->base, offset), refused ? NULL : type,
                            &weft_ops[detail.op], .before = fetches ? before : NULL};
    served->long_bytes = detail.action == WEFT_RMA_LONG_UPDATE ? piece->total : 0;
    if (detail.action == WEFT_RMA_LONG_COPY)
        start_transfer(served, type, piece->total);
    bool operand_follows =
        detail.action == WEFT_RMA_LONG_COPY || detail.action == WEFT_RMA_LONG_UPDATE;
    if (operand_follows)
        return;
    size_t bytes = refused ? 0 : weft_rma_piece_bytes(piece, type);
    if (detail.action == WEFT_RMA_SWAP)
        update->compare = (const char *)(piece + 1) + bytes;
    apply(served, piece->offset, piece + 1, bytes);
    if (!fetches)
        return;
    served->origin->channel->messages++;
    served->origin->channel->bytes += bytes;
    weft_rma_post(served->origin, (weft_rma_detail){.action = WEFT_RMA_RESULT}, refused, before,
                  bytes, &served->moving);
}

static void take_operand(target_state *served, const weft_frame *frame, const void *payload) {
    const weft_update *update = &served->update;
    uint64_t offset = frame->word[1];
    if (offset >= served->long_bytes || frame->bytes > served->long_bytes - offset ||
        (update->type && !is_whole_elements(update->op, update->type, offset, frame->bytes)))
        weft_rma_malformed(served->origin, "an operand is no part of an accumulate");
    apply(served, offset, payload, frame->bytes);
}

static void learn_type(target_state *served, const weft_frame *frame, const void *payload) {
    WEFT_EXTEND(served->encoded, payload, frame->bytes);
    if (served->encoded.count < frame->word[1])
        return;
    weft_type *type = NULL;
    int error = weft_type_decode(served->encoded.items, served->encoded.count, &type);
    free(served->encoded.items);
    served->encoded = (weft_chars){0};
    if (error)
        weft_rma_malformed(served->origin, weft_error_text());
    weft_type_release(served->type);
    served->type = type;
    served->long_bytes = 0;
}

static weft_lock_kind lock_kind_in(const target_state *served, const weft_frame *frame) {
    uint64_t kind = frame->word[1];
    if (kind != WEFT_SHARED && kind != WEFT_EXCLUSIVE && kind != WEFT_SHARED_FOR_ALL)
        weft_rma_malformed(served->origin, "it names no kind of lock");
    return (weft_lock_kind)kind;
}

static bool take_lock(target_state *served, weft_lock_kind kind) {
    weft_window *window = served->origin->window;
    if (!served->claim.kind)
        served->claim = weft_claim_make(window->exposure, kind);
    if (!weft_claim_granted(window, window->exposure, &served->claim))
        return false;
    served->claim.kind = WEFT_UNLOCKED;
    return true;
}

// False if the frame must be tried again later.
static bool carry_out(target_state *served, const weft_frame *frame, const void *payload) {
    weft_window *window = served->origin->window;
    weft_rma_detail detail = {.bits = frame->detail};
    if (detail.action == WEFT_RMA_LAST_UPDATE) {
        if (served->moving.steps)
            return false;
        carry_out_access(served, frame, payload);
        acknowledge(served);
    } else if (detail.action < WEFT_RMA_OPERAND) {
        carry_out_access(served, frame, payload);
    } else if (detail.action == WEFT_RMA_OPERAND) {
        take_operand(served, frame, payload);
    } else if (detail.action == WEFT_RMA_TYPE) {
        learn_type(served, frame, payload);
    } else if (detail.action == WEFT_RMA_LOCK) {
        return take_lock(served, lock_kind_in(served, frame));
    } else if (detail.action == WEFT_RMA_GATE) {
        return window->gate >= frame->word[1];
    } else {
        // This rank may stop making progress once its epoch is complete.
        if (detail.op == WEFT_COMPLETE)
            weft_bundle_send(served->origin);
        if (served->moving.steps)
            return false;
        if (detail.type)
            acknowledge(served);
        if (detail.op == WEFT_UNLOCK)
            weft_claim_release(window, window->exposure, lock_kind_in(served, frame));
        if (detail.op == WEFT_COMPLETE)
            atomic_fetch_add(&window->exposure->completions, 1);
    }
    return true;
}

static bool resume_stalled(void) {
    bool busy = false;
    weft_list_each (member, &stalled) {
        target_state *served = WEFT_CONTAINER(member, target_state, member);
        weft_list_each_of (weft_queued_frame, first, &served->kept, node) {
            if (!carry_out(served, &first->frame, first->copy))
                break;
            weft_frame_queue_finish(first);
            busy = true;
        }
        weft_bundle_send(served->origin);
        if (weft_list_empty(&served->kept))
            weft_list_remove(member);
    }
    if (weft_list_empty(&stalled))
        weft_poller_remove(resume_stalled);
    return busy;
}

// Carries the frame out, or keeps it.
static void serve(weft_target *origin, const weft_frame *frame, const void *payload) {
    target_state *served = origin->served;
    if (!served) {
        served = origin->served = weft_alloc(sizeof *served);
        *served = (target_state){.origin = origin, .kept = WEFT_LIST_EMPTY(served->kept)};
    }
    if (weft_list_empty(&served->kept)) {
        if (carry_out(served, frame, payload))
            return;
        weft_list_append(&stalled, &served->member);
        weft_poller_add(resume_stalled);
    }
    weft_data data = weft_data_bytes(payload, frame->bytes);
    weft_frame_queue_copy(&served->kept, frame, &data, 0, NULL);
}

static void hear_aside(weft_target *other, const weft_frame *frame, const void *payload) {
    int position = (weft_rma_detail){.bits = frame->detail}.op;
    const weft_rma *module =
        position < weft_rma_slot.count ? (const weft_rma *)weft_rma_slot.modules[position] : NULL;
    if (!module || !module->hear)
        weft_rma_malformed(other, "it is for no module");
    module->hear(other, frame, payload);
}

static void take_frame(weft_target *other, const weft_frame *frame, const void *payload) {
    weft_rma_action action = (weft_rma_detail){.bits = frame->detail}.action;
    if (action <= WEFT_RMA_END)
        serve(other, frame, payload);
    else if (action == WEFT_RMA_ASIDE)
        hear_aside(other, frame, payload);
    else if (action == WEFT_RMA_RESULT || action == WEFT_RMA_ACK)
        weft_rma_answered(other, frame, payload);
    else
        weft_rma_malformed(other, "it names no action");
}

static void take_bundle(weft_target *other, const weft_frame *bundle, const char *content) {
    for (size_t at = 0; at < bundle->bytes;) {
        const weft_rma_inner *inner = (const weft_rma_inner *)(content + at);
        size_t left = bundle->bytes - at;
        if (left < sizeof *inner || left < weft_rma_inner_bytes(inner->bytes))
            weft_rma_malformed(other, "a bundle ends within a frame");
        weft_frame frame = {inner->bytes, WEFT_FRAME_RMA, .detail = inner->detail.bits,
                            .word = {bundle->word[0], inner->word}};
        at += weft_rma_inner_bytes(frame.bytes);
        take_frame(other, &frame, inner + 1);
    }
}

weft_delivery weft_serve_frame(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    int peer = inlet->channel->peer;
    weft_window *window = weft_window_find(frame->word[0]);
    if (!window)
        weft_panic("rank %d has accessed a window that no longer exists", peer);
    int rank = weft_group_find(window->comm->group, peer);
    if (rank == WEFT_UNDEFINED)
        weft_panic("rank %d has accessed a window that it has no part in", peer);
    weft_target *other = weft_target_of(window, rank);
    if ((weft_rma_detail){.bits = frame->detail}.action == WEFT_RMA_BUNDLE)
        take_bundle(other, frame, payload);
    else
        take_frame(other, frame, payload);
    weft_bundle_send(other);
    return WEFT_TAKEN;
}

// An origin drains before the window goes. If one has not, a transfer would outlive the memory.
void weft_serve_forget(weft_target *origin) {
    target_state *served = origin->served;
    if (!served)
        return;
    if (served->moving.steps)
        weft_panic("rank %d is still accessing a window that is being freed",
                   origin->channel->peer);
    if (!weft_list_empty(&served->kept))
        weft_list_remove(&served->member);
    weft_frame_queue_clear(&served->kept);
    free(served->encoded.items);
    weft_type_release(served->type);
    free(served);
}
