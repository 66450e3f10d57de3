#include "engine/p2p/message.h"

#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "base/list.h"
#include "datatype/type.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/core/data.h"
#include "engine/core/envelope.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/p2p/cancel.h"
#include "engine/p2p/match.h"
#include "engine/p2p/transfer.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"

// What stands for a message whose sender is held for want of credit (engine/p2p/credit.h).
typedef struct {
    weft_list unsupplied, wanted; // in its channel's lists
    uint64_t sender;              // the index of the send
    weft_request *receive;        // that matched it before its payload came
    weft_message *supplied;       // its payload, if that came first; in no queue
} stand_in;

size_t weft_unexpected_cost;

static int cancel(weft_request *request) {
    if (request->withdrawable) {
        weft_send_cancel(request);
    } else if (request->entry.node.next) {
        weft_match_remove(&weft_posted, &request->entry);
        request->cancelled = true;
        weft_request_step(request);
    }
    return WEFT_OK;
}

const weft_request_class weft_message_class = {.cancel = cancel};

WEFT_INLINE weft_channel *connect_to(const weft_comm *comm, int rank) {
    weft_channel *channel = weft_channel_to(weft_group_peer(comm->remote, rank));
    if (weft_unlikely(!channel->links))
        weft_channel_connect(channel);
    return channel;
}

// The first protocol from `choice` on that may send so many bytes. The table ends with every
// module, and rendezvous refuses nothing.
WEFT_INLINE const weft_choice *next_protocol(const weft_channel *channel, const weft_choice *choice,
                                             size_t bytes) {
    unsigned provided = weft_locality_provides(weft_peers[channel->peer].locality) | WEFT_RELIABLE;
    while (!weft_choice_covers(choice, bytes) || choice->module->needs & ~provided)
        choice++;
    return choice;
}

weft_request *weft_send_start(weft_comm *comm, weft_plane plane, int rank, int tag,
                              const weft_data *data, bool synchronous) {
    weft_channel *channel = connect_to(comm, rank);
    if (weft_unlikely(channel->watched))
        weft_hooks.on_send(channel, comm, data);
    if (weft_unlikely(data->bytes >= weft_large_bytes) && plane == WEFT_PLANE_USER)
        weft_large_watcher(channel, comm, data->bytes);
    channel->messages++;
    channel->envelopes_out++;
    channel->bytes += data->bytes;

    weft_request *send = weft_request_create(&weft_message_class, comm);
    weft_request_set_data(send, *data);
    send->entry.envelope = (weft_envelope){comm->context + plane, comm->rank, tag};
    send->synchronous = synchronous;
    send->channel = channel;
    for (const weft_choice *choice = channel->protocols.choices;; choice++) {
        choice = next_protocol(channel, choice, data->bytes);
        if (((const weft_protocol *)choice->module)->send(channel, send))
            return send;
    }
}

// Whether only the send queue would keep the address of a send's bytes. A watcher may change the
// protocol or set a gate.
static bool would_only_queue(const weft_channel *channel, const weft_data *data) {
    if (channel->gate || channel->watched || data->bytes >= weft_large_bytes ||
        (int64_t)data->bytes > channel->credit)
        return false;
    const weft_choice *first = next_protocol(channel, channel->protocols.choices, data->bytes);
    const weft_protocol *protocol = (const weft_protocol *)first->module;
    return protocol->is_eager && protocol->is_eager(channel, data);
}

int weft_send_detached(weft_comm *comm, weft_plane plane, int rank, int tag, const weft_data *data,
                       weft_request **send, void **copy) {
    *copy = NULL;
    *send = &weft_request_finished;
    if (!data->type && weft_send_short(comm, plane, rank, tag, data->base, data->bytes))
        return WEFT_OK;
    weft_channel *channel = connect_to(comm, rank);
    if (!would_only_queue(channel, data)) {
        WEFT_TRY(weft_data_snapshot(data, 0, copy));
        weft_data packed = weft_data_bytes(*copy, data->bytes);
        *send = weft_send_start(comm, plane, rank, tag, &packed, false);
        return WEFT_OK;
    }
    *send = weft_send_start(comm, plane, rank, tag, data, false);
    if ((*send)->steps) {
        *copy = weft_alloc(data->bytes + 1);
        weft_data_read(data, 0, *copy, data->bytes);
        weft_channel_repoint(channel, *send, weft_data_bytes(*copy, data->bytes));
    }
    return WEFT_OK;
}

static WEFT_COLD void truncate_receive(weft_request *receive, size_t bytes) {
    const weft_envelope *envelope = &receive->entry.envelope;
    receive->bytes = receive->data.bytes;
    weft_request_fail(receive,
                      weft_fail(WEFT_ERR_TRUNCATE,
                                "a message of %zu bytes from rank %d (tag %d) does not fit the "
                                "receive buffer of %zu bytes",
                                bytes, envelope->source, envelope->tag, receive->data.bytes));
}

// Types are not sent, so this is the one mismatch that can be seen.
static WEFT_NOINLINE void check_whole_elements(weft_request *receive, size_t bytes) {
    const weft_type *basic = receive->data.type->basic;
    if (basic && basic->dense && bytes % (size_t)basic->size)
        weft_request_fail(receive, weft_fail(WEFT_ERR_TYPE,
                                             "a message of %zu bytes from rank %d ends inside an "
                                             "element of the receive's datatype",
                                             bytes, receive->entry.envelope.source));
}

// A receive that is placed late has no room until now.
static WEFT_NOINLINE void find_room(weft_request *receive, size_t bytes) {
    if (receive->placed_late) {
        weft_placer *placer = receive->state;
        weft_request_set_data(receive, placer->place(placer, receive->entry.envelope.tag, bytes));
    }
    if (bytes > receive->data.bytes)
        truncate_receive(receive, bytes);
    else if (receive->data.type)
        check_whole_elements(receive, bytes);
}

WEFT_INLINE void pair(weft_request *receive, const weft_envelope *envelope, size_t bytes) {
    receive->entry.envelope = *envelope;
    receive->bytes = bytes;
    if (weft_unlikely(bytes > receive->data.bytes))
        find_room(receive, bytes);
    else if (weft_unlikely(receive->data.type))
        check_whole_elements(receive, bytes);
}

WEFT_INLINE void fill(weft_request *receive, weft_channel *channel, const void *payload,
                      size_t bytes) {
    weft_data_write(&receive->data, 0, payload, receive->bytes);
    weft_credit_repay(channel, bytes + WEFT_ENVELOPE_COST);
    weft_request_step(receive);
}

WEFT_INLINE weft_request *take_posted(weft_channel *channel, const weft_envelope *envelope,
                                      size_t bytes) {
    channel->envelopes_in++;
    weft_match_entry *entry = weft_match_find(&weft_posted, envelope);
    if (weft_unlikely(!entry))
        return NULL;
    weft_match_remove(&weft_posted, entry);
    weft_request *receive = WEFT_CONTAINER(entry, weft_request, entry);
    pair(receive, envelope, bytes);
    return receive;
}

// The latest message from the channel, of `bytes`, with so much `room` for its payload.
WEFT_INLINE weft_message *create_message(weft_channel *channel, const weft_envelope *envelope,
                                         size_t bytes, size_t room) {
    weft_message *message = weft_alloc(sizeof *message + room);
    *message =
        (weft_message){{.envelope = *envelope}, channel, bytes, .number = channel->envelopes_in};
    return message;
}

WEFT_INLINE weft_message *create_with_payload(weft_channel *channel, const weft_envelope *envelope,
                                              size_t bytes) {
    weft_unexpected_cost += bytes + WEFT_ENVELOPE_COST;
    return create_message(channel, envelope, bytes, bytes);
}

WEFT_INLINE void free_with_payload(weft_message *message) {
    weft_unexpected_cost -= message->bytes + WEFT_ENVELOPE_COST;
    free(message);
}

// Keeps the message for a later receive.
WEFT_INLINE weft_message *keep(weft_message *message) {
    message->channel->late++;
    weft_match_add(&weft_unexpected, &message->entry);
    return message;
}

static WEFT_NOINLINE void keep_eager(weft_channel *channel, const weft_frame *frame,
                                     const void *payload) {
    weft_message *message = keep(create_with_payload(channel, &frame->envelope, frame->bytes));
    message->synchronous = frame->detail;
    weft_copy(message->payload, payload, frame->bytes);
}

// Tells a synchronous send, whose payload came with its envelope, that it is matched.
static WEFT_NOINLINE void acknowledge(weft_request *receive, weft_channel *channel, uint32_t send) {
    receive->channel = channel;
    receive->partner = send;
    weft_transfer_send_fin(receive);
}

static weft_delivery on_eager(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_request *receive = take_posted(inlet->channel, &frame->envelope, frame->bytes);
    if (weft_unlikely(!receive)) {
        keep_eager(inlet->channel, frame, payload);
        return WEFT_TAKEN;
    }
    if (weft_unlikely(frame->detail))
        acknowledge(receive, inlet->channel, frame->detail);
    fill(receive, inlet->channel, payload, frame->bytes);
    return weft_nothing_posted() ? WEFT_SATED : WEFT_TAKEN;
}

static bool is_held(const weft_message *message) {
    return &message->protocol->module == weft_protocol_slot.modules[WEFT_RTS_HELD];
}

static stand_in *stand_in_of(weft_message *message) {
    return (stand_in *)message->payload;
}

// The message of the first stand-in in a list, if it has that number. `link` is the list's offset.
static weft_message *first_if_numbered(const weft_list *list, size_t link, uint64_t number) {
    weft_message *first = weft_list_owner(list->next, list, offsetof(weft_message, payload) + link);
    return first && first->number == number ? first : NULL;
}

// A sender supplies either its oldest held message, or the one that was first asked for.
static void begin_supply(weft_channel *channel, uint64_t number, size_t bytes) {
    weft_shortage *lists = weft_channel_shortage(channel);
    weft_message *message = first_if_numbered(&lists->wanted, offsetof(stand_in, wanted), number);
    if (!message)
        message = first_if_numbered(&lists->unsupplied, offsetof(stand_in, unsupplied), number);
    // Or one that it is about to withdraw, which is most often the newest.
    for (weft_list *node = lists->unsupplied.previous; !message && node != &lists->unsupplied;
         node = node->previous)
        message = first_if_numbered(node->previous, offsetof(stand_in, unsupplied), number);
    if (!message || message->bytes != bytes)
        weft_panic("rank %d sent the payload of no message", channel->peer);

    stand_in *held = stand_in_of(message);
    weft_list_move(&held->unsupplied, NULL);
    weft_list_move(&held->wanted, NULL);
    channel->filling = held->receive;
    if (held->receive) {
        free(message);
        return;
    }
    held->supplied = create_with_payload(channel, &message->entry.envelope, bytes);
    channel->gathering = held->supplied;
}

static weft_delivery end_parts(weft_channel *channel) {
    weft_request *receive = channel->filling;
    channel->filling = NULL;
    channel->gathering = NULL;
    if (!receive)
        return WEFT_TAKEN;
    weft_credit_repay(channel, WEFT_ENVELOPE_COST);
    weft_request_step(receive);
    return weft_nothing_posted() ? WEFT_SATED : WEFT_TAKEN;
}

static weft_delivery on_head(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_channel *channel = inlet->channel;
    size_t bytes = *(const uint64_t *)payload;
    channel->parts_taken = 0;
    channel->parts_total = bytes;
    if (frame->detail & WEFT_HEAD_SUPPLY) {
        begin_supply(channel, frame->word[0], bytes);
    } else {
        channel->filling = take_posted(channel, &frame->envelope, bytes);
        if (!channel->filling)
            channel->gathering = keep(create_with_payload(channel, &frame->envelope, bytes));
    }
    if (!bytes)
        return end_parts(channel);
    // If this is for a probe, the parts can still go straight to the receive that follows it.
    return channel->gathering && weft_nothing_posted() ? WEFT_SATED : WEFT_TAKEN;
}

// Whatever does not fit a truncated receive is dropped.
static void fill_part(weft_channel *channel, size_t offset, const void *part, size_t bytes) {
    const weft_request *receive = channel->filling;
    if (offset < receive->bytes)
        weft_data_write(&receive->data, offset, part, WEFT_MIN(bytes, receive->bytes - offset));
    weft_credit_repay(channel, bytes);
}

static weft_delivery on_part(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_channel *channel = inlet->channel;
    weft_request *receive = channel->filling;
    size_t offset = channel->parts_taken;
    if (!frame->bytes || frame->bytes > channel->parts_total - offset)
        weft_panic("rank %d sent a part of no message", channel->peer);
    if (receive)
        fill_part(channel, offset, payload, frame->bytes);
    else
        weft_copy(channel->gathering->payload + offset, payload, frame->bytes);
    channel->parts_taken += frame->bytes;
    return channel->parts_taken < channel->parts_total ? WEFT_TAKEN : end_parts(channel);
}

static void want(weft_message *message, weft_request *receive) {
    stand_in *held = stand_in_of(message);
    held->receive = receive;
    weft_list_append(&message->channel->shortage->wanted, &held->wanted);
    weft_frame frame = {.kind = WEFT_FRAME_CREDIT,
                        .detail = WEFT_CREDIT_WANT,
                        .word = {held->sender, message->number}};
    weft_channel_post(message->channel, &frame, NULL, NULL);
}

static weft_message *create_stand_in(weft_channel *channel, const weft_envelope *envelope,
                                     const weft_rts *announced) {
    weft_message *message = create_message(channel, envelope, announced->bytes, sizeof(stand_in));
    stand_in *held = stand_in_of(message);
    *held = (stand_in){.sender = announced->sender};
    weft_list_init(&held->wanted);
    weft_list_append(&weft_channel_shortage(channel)->unsupplied, &held->unsupplied);
    return message;
}

static weft_delivery on_rts(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    const weft_rts *announced = payload;
    if (frame->detail >= weft_protocol_slot.count)
        weft_panic("rank %d uses a protocol that this rank does not have", inlet->channel->peer);
    const weft_protocol *protocol =
        (const weft_protocol *)weft_protocol_slot.modules[frame->detail];
    weft_channel *channel = inlet->channel;
    weft_request *receive = take_posted(channel, &frame->envelope, announced->bytes);
    if (frame->detail == WEFT_RTS_HELD) {
        weft_message *message = create_stand_in(channel, &frame->envelope, announced);
        message->protocol = protocol;
        if (receive)
            want(message, receive);
        else
            keep(message);
        weft_credit_widen(channel);
    } else if (receive) {
        weft_transfer_begin(receive, channel, protocol, announced);
    } else {
        weft_message *message =
            keep(create_message(channel, &frame->envelope, announced->bytes, sizeof *announced));
        message->protocol = protocol;
        memcpy(message->payload, announced, sizeof *announced);
    }
    return WEFT_TAKEN;
}

WEFT_INLINE weft_request *create_receive(weft_comm *comm, const weft_data *data) {
    weft_request *receive = weft_request_create(&weft_message_class, comm);
    weft_request_set_data(receive, *data);
    return receive;
}

WEFT_INLINE void receive_payload(weft_request *receive, weft_message *message) {
    weft_channel *channel = message->channel;
    if (weft_unlikely(message->synchronous))
        acknowledge(receive, channel, message->synchronous);
    if (channel->gathering == message) {
        channel->gathering = NULL;
        channel->filling = receive;
        fill_part(channel, 0, message->payload, channel->parts_taken);
    } else {
        fill(receive, channel, message->payload, message->bytes);
    }
    free_with_payload(message);
}

static WEFT_NOINLINE void receive_announced(weft_request *receive, weft_message *message) {
    if (!is_held(message)) {
        weft_transfer_begin(receive, message->channel, message->protocol, (void *)message->payload);
        free(message);
    } else if (stand_in_of(message)->supplied) {
        receive_payload(receive, stand_in_of(message)->supplied);
        free(message);
    } else {
        want(message, receive);
    }
}

static weft_request *receive_claimed(weft_request *receive, weft_message *message) {
    pair(receive, &message->entry.envelope, message->bytes);
    if (message->protocol)
        receive_announced(receive, message);
    else
        receive_payload(receive, message);
    return receive;
}

weft_request *weft_message_receive(weft_message *message, weft_comm *comm, const weft_data *data) {
    return receive_claimed(create_receive(comm, data), message);
}

static void release_sender(weft_channel *channel, uint64_t send) {
    weft_frame done = {.kind = WEFT_FRAME_FIN, .word[0] = send};
    weft_channel_post(channel, &done, NULL, NULL);
}

static void discard_payload(weft_message *message) {
    if (message->synchronous)
        release_sender(message->channel, message->synchronous);
    weft_credit_repay(message->channel, message->bytes + WEFT_ENVELOPE_COST);
    free_with_payload(message);
}

void weft_message_discard(weft_message *message) {
    if (!message->protocol) {
        discard_payload(message);
        return;
    }
    if (!is_held(message)) {
        const weft_rts *announced = (void *)message->payload;
        release_sender(message->channel, announced->sender);
    } else if (stand_in_of(message)->supplied) {
        discard_payload(stand_in_of(message)->supplied);
    } else {
        weft_panic("rank %d withdrew a message that it still holds", message->channel->peer);
    }
    free(message);
}

weft_request *weft_receive_nothing(weft_comm *comm) {
    weft_request *receive = create_receive(comm, &(weft_data){0});
    receive->entry.envelope.source = WEFT_PROC_NULL;
    receive->steps = 0;
    return receive;
}

weft_message *weft_probe(const weft_comm *comm, weft_plane plane, int rank, int tag) {
    weft_envelope wanted = {comm->context + plane, rank, tag};
    return (weft_message *)weft_match_find(&weft_unexpected, &wanted);
}

weft_message *weft_probe_wait(const weft_comm *comm, weft_plane plane, int rank, int tag) {
    const weft_channel *source =
        rank == WEFT_ANY_SOURCE ? NULL : weft_channel_to(weft_group_peer(comm->remote, rank));
    weft_message *message;
    WEFT_WAIT_FOR(source, (message = weft_probe(comm, plane, rank, tag)));
    return message;
}

void weft_message_claim(weft_message *message) {
    weft_match_remove(&weft_unexpected, &message->entry);
}

WEFT_INLINE weft_request *post(weft_request *receive, weft_plane plane, int rank, int tag) {
    if (weft_unlikely(!weft_list_empty(&weft_unexpected.entries))) {
        weft_message *message = weft_probe(receive->comm, plane, rank, tag);
        if (message) {
            weft_message_claim(message);
            return receive_claimed(receive, message);
        }
    }
    receive->entry.envelope = (weft_envelope){receive->comm->context + plane, rank, tag};
    weft_match_add(&weft_posted, &receive->entry);
    return receive;
}

weft_request *weft_receive_start(weft_comm *comm, weft_plane plane, int rank, int tag,
                                 const weft_data *data) {
    return post(create_receive(comm, data), plane, rank, tag);
}

weft_request *weft_receive_placed(weft_comm *comm, weft_plane plane, int rank, int tag,
                                  weft_placer *placer) {
    weft_request *receive = create_receive(comm, &(weft_data){0});
    receive->placed_late = true;
    receive->state = placer;
    return post(receive, plane, rank, tag);
}

static void free_unreceived(weft_message *message) {
    if (!message->protocol) {
        free_with_payload(message);
        return;
    }
    if (is_held(message) && stand_in_of(message)->supplied)
        free_with_payload(stand_in_of(message)->supplied);
    free(message);
}

// Messages that outlast their sender's connection can no longer be withdrawn by their numbers.
static void on_channel_end(weft_channel *channel, bool destroyed) {
    weft_cancel_forget_channel(channel);
    weft_list_each_of (weft_message, message, &weft_unexpected.entries, entry.node) {
        if (message->channel != channel)
            continue;
        message->number = 0;
        if (destroyed) {
            weft_message_claim(message);
            free_unreceived(message);
        }
    }
}

void weft_messages_start(void) {
    weft_on_channel_end = on_channel_end;
    weft_credit_start();
    weft_frame_handlers[WEFT_FRAME_EAGER] = on_eager;
    weft_frame_handlers[WEFT_FRAME_HEAD] = on_head;
    weft_frame_handlers[WEFT_FRAME_PART] = on_part;
    weft_frame_handlers[WEFT_FRAME_RTS] = on_rts;
    weft_frame_handlers[WEFT_FRAME_CANCEL] = weft_cancel_arrived;
}

void weft_messages_stop(void) {
    weft_match_use(NULL);
    weft_list_each_of (weft_channel, channel, &weft_channels, member)
        if (channel->shortage)
            weft_list_each_of (stand_in, held, &channel->shortage->wanted, wanted)
                free((char *)held - offsetof(weft_message, payload));
    weft_list_each_of (weft_message, message, &weft_unexpected.entries, entry.node)
        free_unreceived(message);
    weft_list_init(&weft_unexpected.entries);
}
