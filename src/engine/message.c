#include "engine/message.h"

#include "engine/switch.h"
#include "engine/transfer.h"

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

weft_request *weft_send_start(weft_comm *comm, weft_plane plane, int rank, int tag,
                              const weft_data *data, bool synchronous) {
    weft_channel *channel = weft_channel_to(weft_group_peer(comm->remote, rank));
    if (weft_unlikely(!channel->links))
        weft_channel_connect(channel);
    if (weft_unlikely(channel->watched))
        weft_send_watcher(channel, comm, data);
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
    unsigned provided = weft_locality_provides(weft_peers[channel->peer].locality) | WEFT_RELIABLE;
    // The table ends with every module, and rendezvous refuses nothing.
    for (const weft_choice *choice = channel->protocols.choices;; choice++)
        if (weft_choice_covers(choice, data->bytes) && !(choice->module->needs & ~provided) &&
            ((const weft_protocol *)choice->module)->send(channel, send))
            return send;
}

void weft_credit_send(weft_channel *channel) {
    weft_frame frame = {.kind = WEFT_FRAME_CREDIT, .word[0] = (uint64_t)channel->owed};
    channel->owed = 0;
    weft_channel_post(channel, &frame, NULL, NULL);
}

static weft_delivery on_credit(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)payload;
    inlet->channel->credit += (int64_t)frame->word[0];
    return WEFT_TAKEN;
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

WEFT_INLINE void pair(weft_request *receive, const weft_envelope *envelope, size_t bytes) {
    receive->entry.envelope = *envelope;
    receive->bytes = bytes;
    if (weft_unlikely(bytes > receive->data.bytes))
        truncate_receive(receive, bytes);
    else if (weft_unlikely(receive->data.type))
        check_whole_elements(receive, bytes);
}

WEFT_INLINE void fill(weft_request *receive, weft_channel *channel, const void *payload,
                      size_t bytes) {
    weft_data_write(&receive->data, 0, payload, receive->bytes);
    weft_credit_repay(channel, bytes);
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

// Keeps a message of `bytes` for a later receive, with so much `room` for its payload.
static weft_message *keep(weft_channel *channel, const weft_frame *frame, size_t bytes,
                          size_t room) {
    weft_message *message = weft_alloc(sizeof *message + room);
    *message = (weft_message){
        {.envelope = frame->envelope}, channel, bytes, .number = channel->envelopes_in};
    channel->late++;
    weft_match_add(&weft_unexpected, &message->entry);
    return message;
}

static WEFT_NOINLINE void keep_eager(weft_channel *channel, const weft_frame *frame,
                                     const void *payload) {
    weft_copy(keep(channel, frame, frame->bytes, frame->bytes)->payload, payload, frame->bytes);
}

static weft_delivery on_eager(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_request *receive = take_posted(inlet->channel, &frame->envelope, frame->bytes);
    if (weft_unlikely(!receive)) {
        keep_eager(inlet->channel, frame, payload);
        return WEFT_TAKEN;
    }
    fill(receive, inlet->channel, payload, frame->bytes);
    return weft_list_empty(&weft_posted.entries) ? WEFT_SATED : WEFT_TAKEN;
}

static weft_delivery on_head(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_channel *channel = inlet->channel;
    size_t bytes = *(const uint64_t *)payload;
    channel->parts_taken = 0;
    channel->parts_total = bytes;
    channel->filling = take_posted(inlet->channel, &frame->envelope, bytes);
    if (!channel->filling)
        channel->gathering = keep(channel, frame, bytes, bytes);
    return WEFT_TAKEN;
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
        memcpy(channel->gathering->payload + offset, payload, frame->bytes);
    channel->parts_taken += frame->bytes;
    if (channel->parts_taken < channel->parts_total)
        return WEFT_TAKEN;
    channel->filling = NULL;
    channel->gathering = NULL;
    if (!receive)
        return WEFT_TAKEN;
    weft_request_step(receive);
    return weft_list_empty(&weft_posted.entries) ? WEFT_SATED : WEFT_TAKEN;
}

static weft_delivery on_announce(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    const weft_announcement *announced = payload;
    if (frame->detail >= weft_protocol_slot.count)
        weft_panic("rank %d uses a protocol that this rank does not have", inlet->channel->peer);
    const weft_protocol *protocol =
        (const weft_protocol *)weft_protocol_slot.modules[frame->detail];
    weft_request *receive = take_posted(inlet->channel, &frame->envelope, announced->bytes);
    if (receive) {
        weft_transfer_begin(receive, inlet->channel, protocol, announced);
    } else {
        weft_message *message = keep(inlet->channel, frame, announced->bytes, sizeof *announced);
        message->protocol = protocol;
        memcpy(message->payload, announced, sizeof *announced);
    }
    return WEFT_TAKEN;
}

static weft_request *create_receive(weft_comm *comm, const weft_data *data) {
    weft_request *receive = weft_request_create(&weft_message_class, comm);
    weft_request_set_data(receive, *data);
    return receive;
}

weft_request *weft_message_receive(weft_message *message, weft_comm *comm, const weft_data *data) {
    weft_request *receive = create_receive(comm, data);
    pair(receive, &message->entry.envelope, message->bytes);
    weft_channel *channel = message->channel;
    if (message->protocol) {
        weft_transfer_begin(receive, channel, message->protocol, (void *)message->payload);
    } else if (channel->gathering == message) {
        channel->gathering = NULL;
        channel->filling = receive;
        fill_part(channel, 0, message->payload, channel->parts_taken);
    } else {
        fill(receive, channel, message->payload, message->bytes);
    }
    free(message);
    return receive;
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

void weft_message_claim(weft_message *message) {
    weft_match_remove(&weft_unexpected, &message->entry);
}

weft_request *weft_receive_start(weft_comm *comm, weft_plane plane, int rank, int tag,
                                 const weft_data *data) {
    if (weft_unlikely(!weft_list_empty(&weft_unexpected.entries))) {
        weft_message *message = weft_probe(comm, plane, rank, tag);
        if (message) {
            weft_message_claim(message);
            return weft_message_receive(message, comm, data);
        }
    }
    weft_request *receive = create_receive(comm, data);
    receive->entry.envelope = (weft_envelope){comm->context + plane, rank, tag};
    weft_match_add(&weft_posted, &receive->entry);
    return receive;
}

void weft_messages_start(void) {
    weft_frame_handlers[WEFT_FRAME_EAGER] = on_eager;
    weft_frame_handlers[WEFT_FRAME_HEAD] = on_head;
    weft_frame_handlers[WEFT_FRAME_PART] = on_part;
    weft_frame_handlers[WEFT_FRAME_ANNOUNCE] = on_announce;
    weft_frame_handlers[WEFT_FRAME_CREDIT] = on_credit;
    weft_frame_handlers[WEFT_FRAME_CANCEL] = weft_cancel_arrived;
}

void weft_messages_stop(void) {
    weft_match_use(NULL);
    weft_list_each_of (weft_message, message, &weft_unexpected.entries, entry.node)
        free(message);
    weft_list_init(&weft_unexpected.entries);
}
