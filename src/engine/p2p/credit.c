#include "engine/p2p/credit.h"

#include "base/error.h"
#include "engine/channel/filter.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/core/slot.h"
#include "engine/p2p/deadlock.h"
#include "engine/p2p/transfer.h"
#include "engine/peer/peer.h"

enum { REPAYMENTS = 4 }; // in which a whole window of credit goes back

size_t weft_held_sends;

static bool can_afford(const weft_channel *channel, const weft_request *send) {
    return (int64_t)send->data.bytes <= channel->credit;
}

// Posts the head of a payload whose envelope has gone before.
static void post_supply_head(weft_channel *channel, const weft_request *send) {
    uint64_t bytes = send->data.bytes;
    bool at_once = bytes && !channel->gate;
    weft_frame head = {.bytes = sizeof bytes,
                       .kind = WEFT_FRAME_HEAD,
                       .detail = WEFT_HEAD_SUPPLY | (at_once ? WEFT_HEAD_AT_ONCE : 0),
                       .word[0] = send->partner};
    weft_channel_post(channel, &head, &bytes, NULL);
}

static void send_payload(weft_channel *channel, weft_request *send, bool was_held) {
    size_t bytes = send->data.bytes;
    channel->credit -= (int64_t)bytes + WEFT_ENVELOPE_COST;
    weft_frame frame = {.kind = WEFT_FRAME_EAGER,
                        .filters = weft_channel_filters(channel, bytes),
                        .envelope = send->entry.envelope};
    size_t part = weft_channel_piece(channel, &send->data, bytes);
    if (frame.filters)
        part = WEFT_MIN(part, (size_t)WEFT_FILTER_ROOM);
    if (!was_held && bytes <= part) {
        frame.bytes = (uint32_t)bytes;
        weft_channel_send(channel, &frame, &send->data, 0, send);
        weft_request_step(send);
        return;
    }

    if (was_held)
        post_supply_head(channel, send);
    else
        weft_eager_head(channel, &frame.envelope, bytes, !channel->gate);
    frame.kind = WEFT_FRAME_PART;
    for (size_t offset = 0; offset < bytes; offset += frame.bytes) {
        frame.bytes = (uint32_t)WEFT_MIN(part, bytes - offset);
        weft_channel_send(channel, &frame, &send->data, offset, send);
    }
    weft_request_step(send);
}

static WEFT_NOINLINE void hold(weft_channel *channel, weft_request *send) {
    send->partner = channel->envelopes_out;
    send->unmatched = true;
    weft_list_append(&weft_channel_shortage(channel)->held, &send->held);
    weft_held_sends++;
    weft_rts rts = {.bytes = send->data.bytes, .sender = send->index};
    weft_frame frame = {.bytes = sizeof rts,
                        .kind = WEFT_FRAME_RTS,
                        .detail = WEFT_RTS_HELD,
                        .envelope = send->entry.envelope};
    weft_channel_post(channel, &frame, &rts, NULL);
    weft_deadlock_watch();
}

void weft_send_eagerly(weft_channel *channel, weft_request *send) {
    if (weft_likely(can_afford(channel, send)))
        send_payload(channel, send, false);
    else
        hold(channel, send);
}

// The frame names the send in its `detail`, so it must be whole, and no gate may cut it up.
bool weft_send_eagerly_with_fin(weft_channel *channel, weft_request *send) {
    size_t bytes = send->data.bytes;
    bool fits = bytes <= WEFT_MIN(weft_channel_whole(channel), (size_t)WEFT_FILTER_ROOM);
    if (!fits || channel->gate || send->index > UINT16_MAX || !can_afford(channel, send))
        return false;
    channel->credit -= (int64_t)bytes + WEFT_ENVELOPE_COST;
    weft_frame frame = {.bytes = (uint32_t)bytes,
                        .kind = WEFT_FRAME_EAGER,
                        .filters = weft_channel_filters(channel, bytes),
                        .detail = (uint16_t)send->index,
                        .envelope = send->entry.envelope};
    weft_transfer_await_answer(send);
    weft_channel_send(channel, &frame, &send->data, 0, send);
    return true;
}

static void supply(weft_request *send) {
    weft_list_remove(&send->held);
    send->held.next = NULL;
    send->unmatched = false;
    weft_held_sends--;
    weft_deadlock_note_progress();
    if (!send->channel->links) // it lost its link in a move
        weft_channel_connect(send->channel);
    send_payload(send->channel, send, true);
}

void weft_credit_add(weft_channel *channel, int64_t amount) {
    channel->credit += amount;
    for (weft_request *send; (send = weft_oldest_held(channel)) && can_afford(channel, send);)
        supply(send);
}

// A persistent or buffered send has the number of its message, but is not the request that is held.
void weft_supply_now(weft_request *request) {
    if (request->held.next) {
        supply(request);
        return;
    }
    const weft_request *oldest = weft_oldest_held(request->channel);
    if (!oldest || request->partner < oldest->partner)
        return;
    weft_list *held = &request->channel->shortage->held;
    for (weft_list *node = held->previous; node != held; node = node->previous) {
        weft_request *send = WEFT_CONTAINER(node, weft_request, held);
        if (send->partner > request->partner)
            continue;
        if (send->partner == request->partner)
            supply(send);
        return;
    }
}

// The send may have been supplied meanwhile, and its request used again.
static void on_want(const weft_channel *channel, uint64_t index, uint64_t number) {
    if (index >= weft_requests.count)
        weft_panic("rank %d asked for a message that was never sent", channel->peer);
    weft_request *send = weft_request_at((uint32_t)index);
    if (send->held.next && send->channel == channel && send->partner == number)
        supply(send);
}

static void post_credit(weft_channel *channel, int64_t amount) {
    weft_frame frame = {
        .kind = WEFT_FRAME_CREDIT, .detail = WEFT_CREDIT_RETURN, .word[0] = (uint64_t)amount};
    weft_channel_post(channel, &frame, NULL, NULL);
}

void weft_credit_send(weft_channel *channel) {
    int64_t amount = channel->owed;
    channel->owed = 0;
    if (weft_unlikely(channel->shortage) && channel->shortage->loan.lent)
        amount = weft_loan_collect(channel, amount);
    if (amount)
        post_credit(channel, amount);
}

static weft_delivery on_credit(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)payload;
    if (frame->detail == WEFT_CREDIT_RETURN)
        weft_credit_add(inlet->channel, (int64_t)frame->word[0]);
    else if (frame->detail == WEFT_CREDIT_WANT)
        on_want(inlet->channel, frame->word[0], frame->word[1]);
    else
        weft_deadlock_take(inlet->channel, frame);
    return WEFT_TAKEN;
}

void weft_credit_widen(weft_channel *channel) {
    weft_loan *loan = &weft_channel_shortage(channel)->loan;
    if (loan->widened)
        return;
    loan->widened = true;
    weft_situation situation = {.locality = weft_peers[channel->peer].locality};
    const weft_flow *flow = (const weft_flow *)weft_choose(&weft_flow_slot, &situation, ~0u).module;
    int64_t added = flow->widen ? flow->widen(REPAYMENTS * (channel->repay_at - 1)) : 0;
    if (!added)
        return;
    channel->repay_at += added / REPAYMENTS;
    post_credit(channel, added);
}

static void on_takeover(weft_channel *channel, int64_t window) {
    channel->repay_at = window / REPAYMENTS + 1;
    weft_credit_repay(channel, 0);
}

void weft_credit_start(void) {
    weft_frame_handlers[WEFT_FRAME_CREDIT] = on_credit;
    weft_link_hooks = (weft_link_hook_set){.opened = weft_credit_add, .taken_over = on_takeover};
}
