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
    weft_target *origin;  // that rank, though here in the other role
    weft_request *moving; // has a further step for each transfer, and each answer yet to leave
    weft_list kept;
    weft_list member; // in `stalled`, while any frame is kept
    weft_claim claim; // of kind WEFT_UNLOCKED, unless it is waiting
    bool refused;     // an access, since the last ACK
    weft_type *type;
    char *encoded; // of the next type, as far as it has arrived
    size_t encoded_bytes;
    weft_update update; // the latest long one; its type is NULL if it was refused
    char *base;         // and where it applies
} visitor;

static weft_list stalled = WEFT_LIST_EMPTY(stalled);

static void answer(visitor *guest, weft_rma_action action, bool refused, const void *payload,
                   size_t bytes) {
    weft_frame frame = {
        .bytes = (uint32_t)bytes, .detail = weft_rma_detail(action, 0, 0), .word[1] = refused};
    weft_rma_post(guest->origin, frame, payload, guest->moving);
}

static void acknowledge(visitor *guest) {
    answer(guest, WEFT_RMA_ACK, guest->refused, NULL, 0);
    guest->refused = false;
}

static void transfer_ended(weft_request *message) {
    weft_request_step(((visitor *)message->owner)->moving);
    weft_request_release(message);
}

// A refused transfer still takes place, with no bytes, so that later ones find their messages.
static void start_transfer(visitor *guest, bool put, const weft_data *data) {
    weft_comm *comm = guest->origin->window->comm;
    int rank = guest->origin->rank;
    guest->moving->steps++;
    weft_request_then(
        put ? weft_receive_start(comm, WEFT_PLANE_USER, rank, WEFT_TAG_LONG_PUT, data)
            : weft_send_start(comm, WEFT_PLANE_USER, rank, WEFT_TAG_LONG_GET, data, false),
        transfer_ended, guest);
}

static void apply(const visitor *guest, char *base, const weft_update *update) {
    weft_exposure *exposure = guest->origin->window->exposure;
    weft_guard_enter(exposure);
    weft_update_apply(base, update);
    weft_guard_leave(exposure);
}

static void apply_operand(visitor *guest, const weft_frame *frame, const void *payload) {
    guest->update.offset = frame->word[1];
    guest->update.bytes = frame->bytes;
    guest->update.operand = payload;
    if (guest->update.type)
        apply(guest, guest->base, &guest->update);
}

static void carry_out_access(visitor *guest, const weft_frame *frame, const weft_rma_piece *piece) {
    static _Alignas(WEFT_LINE) char before[WEFT_RMA_PIECE];
    weft_window *window = guest->origin->window;
    weft_rma_action action = weft_rma_action_of(frame);
    weft_type *type = weft_rma_type_of(frame) ? &weft_types[weft_rma_type_of(frame)] : guest->type;
    int64_t offset = 0;
    bool refused = weft_target_locate(weft_target_of(window, window->rank), (int64_t)frame->word[1],
                                      type, piece->total, &offset);
    char *base = weft_address(window->base, offset);
    const weft_op *op = &weft_ops[weft_rma_op_of(frame)];
    bool fetches =
        action == WEFT_RMA_FETCH || action == WEFT_RMA_SWAP || action == WEFT_RMA_LONG_GET;
    guest->refused |= refused && !fetches;
    if (action == WEFT_RMA_LONG_UPDATE) {
        guest->update = (weft_update){.type = refused ? NULL : type, .op = op};
        guest->base = base;
        return;
    }
    if (action >= WEFT_RMA_LONG_PUT) {
        weft_data data = weft_data_of(base, ((int64_t)piece->total - 1) / type->size + 1, type);
        data.bytes = refused ? 0 : piece->total;
        start_transfer(guest, action == WEFT_RMA_LONG_PUT, &data);
        return;
    }
    size_t bytes = refused ? 0 : weft_rma_piece_bytes(piece, type);
    const char *operand = (const char *)(piece + 1);
    if (bytes) {
        weft_update update = {.type = type,
                              .offset = piece->offset,
                              .bytes = bytes,
                              .op = op,
                              .operand = operand,
                              .compare = action == WEFT_RMA_SWAP ? operand + bytes : NULL,
                              .before = fetches ? before : NULL};
        apply(guest, base, &update);
    }
    if (action == WEFT_RMA_LONE_UPDATE)
        acknowledge(guest);
    if (!fetches)
        return;
    guest->origin->channel->messages++;
    guest->origin->channel->bytes += bytes;
    answer(guest, WEFT_RMA_RESULT, refused, before, bytes);
}

static void learn_type(visitor *guest, const weft_frame *frame, const void *payload) {
    if (!guest->encoded)
        guest->encoded = weft_alloc(frame->word[1]);
    memcpy(guest->encoded + guest->encoded_bytes, payload, frame->bytes);
    guest->encoded_bytes += frame->bytes;
    if (guest->encoded_bytes < frame->word[1])
        return;
    if (guest->type)
        weft_type_release(guest->type);
    if (weft_type_decode(guest->encoded, guest->encoded_bytes, &guest->type))
        weft_panic("rank %d sent a bad datatype: %s", guest->origin->channel->peer,
                   weft_error_text());
    free(guest->encoded);
    guest->encoded = NULL;
    guest->encoded_bytes = 0;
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

static bool end_accesses(visitor *guest, const weft_frame *frame) {
    weft_window *window = guest->origin->window;
    if (guest->moving->steps > 1)
        return false;
    if (weft_rma_type_of(frame))
        acknowledge(guest);
    if (weft_rma_op_of(frame) == WEFT_UNLOCK)
        weft_claim_release(window, window->exposure, (weft_lock_kind)frame->word[1]);
    if (weft_rma_op_of(frame) == WEFT_COMPLETE)
        atomic_fetch_add(&window->exposure->completions, 1);
    return true;
}

// False if the frame must be tried again later.
static bool carry_out(visitor *guest, const weft_frame *frame, const void *payload) {
    switch (weft_rma_action_of(frame)) {
    case WEFT_RMA_LOCK:
        return take_lock(guest, (weft_lock_kind)frame->word[1]);
    case WEFT_RMA_END:
        return end_accesses(guest, frame);
    case WEFT_RMA_OPERAND:
        apply_operand(guest, frame, payload);
        return true;
    case WEFT_RMA_TYPE:
        learn_type(guest, frame, payload);
        return true;
    default:
        carry_out_access(guest, frame, payload);
        return true;
    }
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

static void keep(visitor *guest, const weft_frame *frame, const void *payload) {
    if (weft_list_empty(&guest->kept)) {
        weft_list_append(&stalled, &guest->member);
        weft_poller_add(resume_stalled);
    }
    kept_frame *kept = weft_alloc(sizeof *kept + frame->bytes);
    kept->frame = *frame;
    weft_copy(kept->payload, payload, frame->bytes);
    weft_list_append(&guest->kept, &kept->node);
}

static visitor *visitor_from(weft_target *origin) {
    if (!origin->visitor) {
        visitor *guest = origin->visitor = weft_alloc(sizeof *guest);
        *guest =
            (visitor){.origin = origin, .moving = weft_request_create(&weft_plain_class, NULL)};
        weft_list_init(&guest->kept);
    }
    return origin->visitor;
}

weft_delivery weft_serve_frame(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_window *window = weft_window_find(frame->word[0]);
    if (!window)
        weft_panic("rank %d has accessed a window that no longer exists", inlet->channel->peer);
    weft_target *other =
        weft_target_of(window, weft_group_find(window->comm->group, inlet->channel->peer));
    if (weft_rma_action_of(frame) == WEFT_RMA_ASIDE) {
        const weft_rma *module = (const weft_rma *)weft_rma_slot.modules[weft_rma_op_of(frame)];
        module->hear(other, frame, payload);
        return WEFT_TAKEN;
    }
    if (weft_rma_action_of(frame) >= WEFT_RMA_RESULT) {
        weft_rma_answered(other, frame, payload);
        return WEFT_TAKEN;
    }
    visitor *guest = visitor_from(other);
    if (!weft_list_empty(&guest->kept) || !carry_out(guest, frame, payload))
        keep(guest, frame, payload);
    return WEFT_TAKEN;
}

// Every origin has drained, so nothing is kept or moving.
void weft_serve_forget(weft_target *origin) {
    visitor *guest = origin->visitor;
    if (!guest)
        return;
    if (guest->type)
        weft_type_release(guest->type);
    weft_request_step(guest->moving);
    weft_request_release(guest->moving);
    free(guest);
}
