// The target's half of the `messages` module: carries out each origin's frames, in order.
//
// A lock that is not yet free, or an ending whose transfers are still moving, stalls that origin
// alone. Its later frames are copied and kept, because the channel must stay open to other traffic.

#include "engine/message.h"
#include "modules/rma/wire.h"

typedef struct {
    weft_list node;
    weft_frame frame;
    _Alignas(8) char payload[];
} kept_frame;

typedef struct weft_visitor {
    weft_target *origin; // that rank, though here in the other role
    weft_request moving; // has a step for each transfer, and each answer yet to leave
    weft_list kept;
    weft_list member; // in `stalled`, while any frame is kept
    weft_claim claim; // of kind WEFT_UNLOCKED, unless it is waiting
    bool refused;     // an access, since the last ACK
    weft_type *type;
    weft_chars encoded; // of the next type, as far as it has arrived
    weft_update update; // the latest; its type is NULL if it was refused
} visitor;

static weft_list stalled = WEFT_LIST_EMPTY(stalled);

static void acknowledge(visitor *guest) {
    weft_rma_post(guest->origin, (weft_rma_detail){.action = WEFT_RMA_ACK}, guest->refused, NULL, 0,
                  &guest->moving);
    guest->refused = false;
}

static void transfer_ended(weft_request *message) {
    weft_request_step(message->owner);
    weft_request_release(message);
}

// A refused transfer still takes place, with no bytes, so that later ones find their messages.
static void start_transfer(visitor *guest, weft_type *type, size_t bytes) {
    weft_comm *comm = guest->origin->window->comm;
    int rank = guest->origin->rank;
    const weft_update *update = &guest->update;
    weft_data data = weft_data_of(update->base, ((int64_t)bytes - 1) / type->size + 1, type);
    data.bytes = update->type ? bytes : 0;
    guest->moving.steps++;
    weft_request_then(
        update->op->index == WEFT_OP_REPLACE
            ? weft_receive_start(comm, WEFT_PLANE_USER, rank, WEFT_TAG_LONG_PUT, &data)
            : weft_send_start(comm, WEFT_PLANE_USER, rank, WEFT_TAG_LONG_GET, &data, false),
        transfer_ended, &guest->moving);
}

static void apply(visitor *guest, size_t offset, const void *operand, size_t bytes) {
    weft_update *update = &guest->update;
    update->offset = offset;
    update->operand = operand;
    update->bytes = bytes;
    if (update->type)
        weft_update_apply(guest->origin->window->exposure, update);
}

static void carry_out_access(visitor *guest, const weft_frame *frame, const weft_rma_piece *piece) {
    static _Alignas(WEFT_LINE) char before[WEFT_RMA_PIECE];
    weft_window *window = guest->origin->window;
    weft_rma_detail detail = {.bits = frame->detail};
    weft_type *type = detail.type ? &weft_types[detail.type] : guest->type;
    int64_t offset = 0;
    bool refused = weft_target_locate(weft_target_of(window, window->rank), (int64_t)frame->word[1],
                                      type, piece->total, &offset);
    bool fetches = detail.action == WEFT_RMA_FETCH || detail.action == WEFT_RMA_SWAP ||
                   detail.op == WEFT_OP_NO_OP;
    guest->refused |= refused && !fetches;
    weft_update *update = &guest->update;
    *update = (weft_update){weft_address(window->base, offset), refused ? NULL : type,
                            &weft_ops[detail.op], .before = fetches ? before : NULL};
    if (detail.action == WEFT_RMA_LONG_COPY)
        start_transfer(guest, type, piece->total);
    if (detail.action >= WEFT_RMA_LONG_COPY)
        return;
    size_t bytes = refused ? 0 : weft_rma_piece_bytes(piece, type);
    if (detail.action == WEFT_RMA_SWAP)
        update->compare = (const char *)(piece + 1) + bytes;
    apply(guest, piece->offset, piece + 1, bytes);
    if (detail.action == WEFT_RMA_LONE_UPDATE)
        acknowledge(guest);
    if (!fetches)
        return;
    guest->origin->channel->messages++;
    guest->origin->channel->bytes += bytes;
    weft_rma_post(guest->origin, (weft_rma_detail){.action = WEFT_RMA_RESULT}, refused, before,
                  bytes, &guest->moving);
}

static void learn_type(visitor *guest, const weft_frame *frame, const void *payload) {
    WEFT_EXTEND(guest->encoded, payload, frame->bytes);
    if (guest->encoded.count < frame->word[1])
        return;
    weft_type_release(guest->type);
    if (weft_type_decode(guest->encoded.items, guest->encoded.count, &guest->type))
        weft_panic("rank %d sent a bad datatype: %s", guest->origin->channel->peer,
                   weft_error_text());
    free(guest->encoded.items);
    guest->encoded = (weft_chars){0};
}

static bool take_lock(visitor *guest, weft_lock_kind kind) {
    weft_window *window = guest->origin->window;
    if (!guest->claim.kind)
        guest->claim = weft_claim_make(window->exposure, kind);
    if (!weft_claim_granted(window, window->exposure, &guest->claim))
        return false;
    guest->claim.kind = WEFT_UNLOCKED;
    return true;
}

// False if the frame must be tried again later.
static bool carry_out(visitor *guest, const weft_frame *frame, const void *payload) {
    weft_window *window = guest->origin->window;
    weft_rma_detail detail = {.bits = frame->detail};
    if (detail.action < WEFT_RMA_OPERAND) {
        carry_out_access(guest, frame, payload);
    } else if (detail.action == WEFT_RMA_OPERAND) {
        apply(guest, frame->word[1], payload, frame->bytes);
    } else if (detail.action == WEFT_RMA_TYPE) {
        learn_type(guest, frame, payload);
    } else if (detail.action == WEFT_RMA_LOCK) {
        return take_lock(guest, (weft_lock_kind)frame->word[1]);
    } else {
        if (guest->moving.steps)
            return false;
        if (detail.type)
            acknowledge(guest);
        if (detail.op == WEFT_UNLOCK)
            weft_claim_release(window, window->exposure, (weft_lock_kind)frame->word[1]);
        if (detail.op == WEFT_COMPLETE)
            atomic_fetch_add(&window->exposure->completions, 1);
    }
    return true;
}

static bool resume_stalled(void) {
    bool busy = false;
    weft_list_each (member, &stalled) {
        visitor *guest = WEFT_CONTAINER(member, visitor, member);
        weft_list_each (node, &guest->kept) {
            kept_frame *first = WEFT_CONTAINER(node, kept_frame, node);
            if (!carry_out(guest, &first->frame, first->payload))
                break;
            weft_list_remove(node);
            free(first);
            busy = true;
        }
        if (weft_list_empty(&guest->kept))
            weft_list_remove(member);
    }
    if (weft_list_empty(&stalled))
        weft_poller_remove(resume_stalled);
    return busy;
}

// Carries the frame out, or keeps it.
static void serve(weft_target *origin, const weft_frame *frame, const void *payload) {
    visitor *guest = origin->visitor;
    if (!guest) {
        guest = origin->visitor = weft_alloc(sizeof *guest);
        *guest = (visitor){.origin = origin, .kept = WEFT_LIST_EMPTY(guest->kept)};
    }
    if (weft_list_empty(&guest->kept)) {
        if (carry_out(guest, frame, payload))
            return;
        weft_list_append(&stalled, &guest->member);
        weft_poller_add(resume_stalled);
    }
    kept_frame *kept = weft_alloc(sizeof *kept + frame->bytes);
    kept->frame = *frame;
    weft_copy(kept->payload, payload, frame->bytes);
    weft_list_append(&guest->kept, &kept->node);
}

weft_delivery weft_serve_frame(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_window *window = weft_window_find(frame->word[0]);
    if (!window)
        weft_panic("rank %d has accessed a window that no longer exists", inlet->channel->peer);
    weft_target *other =
        weft_target_of(window, weft_group_find(window->comm->group, inlet->channel->peer));
    weft_rma_detail detail = {.bits = frame->detail};
    if (detail.action == WEFT_RMA_ASIDE)
        ((const weft_rma *)weft_rma_slot.modules[detail.op])->hear(other, frame, payload);
    else if (detail.action >= WEFT_RMA_RESULT)
        weft_rma_answered(other, frame, payload);
    else
        serve(other, frame, payload);
    return WEFT_TAKEN;
}

// Every origin has drained, so nothing is kept or moving.
void weft_serve_forget(weft_target *origin) {
    if (origin->visitor)
        weft_type_release(origin->visitor->type);
    free(origin->visitor);
}
