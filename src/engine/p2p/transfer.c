// In CTS and FIN frames word[0] is the send's index. In CTS word[1] is the receive's,
// and in DATA word[0] is.
#include "engine/p2p/transfer.h"

#include <sys/socket.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/channel/filter.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/stack.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/p2p/match.h"

typedef struct {
    uint64_t offset, end;
} range;

static int announced_sends; // that no receiver has yet asked for or released

static weft_request *request_named(uint64_t index) {
    weft_request *request = index < weft_requests.count ? weft_request_at((uint32_t)index) : NULL;
    return request && request->class == &weft_message_class && request->steps ? request : NULL;
}

weft_request *weft_transfer_request(uint64_t index) {
    weft_request *request = request_named(index);
    if (!request)
        weft_panic("a peer named a transfer that is not under way");
    return request;
}

void weft_transfer_await_answer(weft_request *send) {
    announced_sends++;
    send->unmatched = true;
}

void weft_transfer_send_rts(weft_channel *channel, weft_request *send,
                            const weft_protocol *protocol, weft_rts rts) {
    rts.bytes = send->data.bytes;
    rts.sender = send->index;
    weft_frame frame = {.bytes = sizeof rts,
                        .kind = WEFT_FRAME_RTS,
                        .detail =
                            (uint16_t)weft_module_position(&weft_protocol_slot, &protocol->module),
                        .envelope = send->entry.envelope};
    weft_transfer_await_answer(send);
    send->filters = weft_channel_filters(channel, send->data.bytes);
    weft_channel_post(channel, &frame, &rts, NULL);
}

void weft_transfer_begin(weft_request *receive, weft_channel *channel,
                         const weft_protocol *protocol, const weft_rts *rts) {
    receive->channel = channel;
    receive->partner = rts->sender;
    receive->address = rts->address;
    receive->key = rts->key;
    receive->missing = receive->bytes;
    receive->selector = NULL;
    receive->spent = 0;
    receive->both_ways = announced_sends > 0 || weft_crowded;
    if (!receive->bytes) {
        weft_transfer_send_fin(receive);
        weft_request_step(receive);
    } else if (!protocol->fetch || !protocol->fetch(receive)) {
        weft_transfer_send_cts(receive, 0, receive->bytes);
    }
}

// The receive waits for this frame to leave, or the sender would depend on the receiver's next
// call.
void weft_transfer_send_fin(weft_request *receive) {
    weft_frame frame = {.kind = WEFT_FRAME_FIN, .word[0] = receive->partner};
    weft_channel_post(receive->channel, &frame, NULL, receive);
}

void weft_transfer_send_cts(weft_request *receive, size_t offset, size_t end) {
    range wanted = {offset, end};
    weft_frame frame = {
        .bytes = sizeof wanted, .kind = WEFT_FRAME_CTS, .word = {receive->partner, receive->index}};
    weft_channel_post(receive->channel, &frame, &wanted, NULL);
}

void weft_transfer_arrived(weft_request *receive, size_t bytes) {
    receive->missing -= bytes;
    if (!receive->missing)
        weft_request_step(receive);
}

void weft_transfer_push(weft_request *send, uint64_t receiver, size_t offset, size_t end) {
    if (end > send->data.bytes)
        weft_panic("rank %d asked for more than a message holds", send->channel->peer);
    weft_frame frame = {
        .kind = WEFT_FRAME_DATA, .filters = send->filters, .word = {receiver, offset}};
    weft_channel_stream(send->channel, &frame, &send->data, end, send);
}

void weft_transfer_finish_send(weft_request *send) {
    if (send->region)
        send->region->close(send->region);
    send->region = NULL;
    announced_sends--;
    send->unmatched = false;
    weft_request_step(send);
}

static weft_delivery on_cts(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)inlet;
    const range *wanted = payload;
    weft_request *send = weft_transfer_request(frame->word[0]);
    weft_transfer_push(send, frame->word[1], wanted->offset, wanted->end);
    weft_transfer_finish_send(send);
    return WEFT_TAKEN;
}

static weft_delivery on_fin(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)inlet, (void)payload;
    weft_transfer_finish_send(weft_transfer_request(frame->word[0]));
    // The peer's reply is often just behind, and the program has yet to post its receive.
    return weft_nothing_posted() ? WEFT_SATED : WEFT_TAKEN;
}

// The receive that a DATA frame belongs to, if its bytes lie within it.
static weft_request *receive_of(const weft_frame *frame) {
    weft_request *receive = request_named(frame->word[0]);
    return receive && frame->word[1] <= receive->bytes &&
                   frame->bytes <= receive->bytes - frame->word[1]
               ? receive
               : NULL;
}

void *weft_frame_destination(const weft_frame *frame) {
    if (frame->kind != WEFT_FRAME_DATA || frame->filters)
        return NULL;
    weft_request *receive = receive_of(frame);
    return receive && !receive->data.type ? receive->data.base + frame->word[1] : NULL;
}

// One way, a piece is charged with the time since the one before, of whichever transfer, so that
// the slower end counts. Both ways, that would count how the peer fetches its own; but then this
// rank writes as much as it reads. On a crowded host too, it is the copying that counts.
static void time_piece(weft_request *receive, size_t bytes, uint64_t start) {
    static uint64_t previous;
    uint64_t now = weft_now();
    receive->spent +=
        receive->both_ways ? 2 * (now - start) : now - WEFT_MAX(previous, receive->began);
    previous = now;
    if (receive->missing == bytes)
        weft_selector_report(receive->selector, receive->way, receive->spent, receive->bytes);
}

static weft_delivery on_data(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_request *receive = receive_of(frame);
    if (!receive)
        weft_panic("rank %d sent data that no receive asked for", inlet->channel->peer);
    uint64_t start = receive->selector && receive->both_ways ? weft_now() : 0;
    if (receive->data.type || payload != receive->data.base + frame->word[1])
        weft_data_write(&receive->data, frame->word[1], payload, frame->bytes);
    if (receive->selector)
        time_piece(receive, frame->bytes, start);
    bool last = receive->missing == frame->bytes;
    weft_transfer_arrived(receive, frame->bytes);
    return last && weft_nothing_posted() ? WEFT_SATED : WEFT_TAKEN;
}

void weft_transfers_start(void) {
    weft_frame_handlers[WEFT_FRAME_CTS] = on_cts;
    weft_frame_handlers[WEFT_FRAME_DATA] = on_data;
    weft_frame_handlers[WEFT_FRAME_FIN] = on_fin;
}
