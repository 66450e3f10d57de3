#include "engine/p2p/cancel.h"

#include "base/array.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/p2p/credit.h"
#include "engine/p2p/match.h"
#include "engine/p2p/message.h"
#include "engine/p2p/transfer.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"

enum { ASKED, MATCHED, WITHDRAWN }; // the frame's detail

// Requests whose cancellation a process of another job has yet to answer. It may close first.
static WEFT_ARRAY(weft_request *) unanswered;

static void remove_unanswered(size_t place) {
    unanswered.items[place] = unanswered.items[--unanswered.count];
    if (!unanswered.count)
        WEFT_CLEAR(unanswered);
}

// A finished send does not hold its communicator, and so may outlast its channel.
void weft_cancel_forget_channel(const weft_channel *channel) {
    for (uint32_t index = 1; index < weft_requests.count; index++) {
        weft_request *request = weft_request_at(index);
        if (request->class && request->withdrawable && request->channel == channel)
            request->withdrawable = false;
    }
    for (size_t i = unanswered.count; i-- > 0;) {
        weft_request *request = unanswered.items[i];
        if (request->channel == channel) {
            remove_unanswered(i);
            weft_request_step(request);
        }
    }
}

void weft_send_cancel(weft_request *request) {
    request->withdrawable = false;
    if (weft_peer_state_of(request->channel->peer) == WEFT_CLOSED)
        return; // the message has gone, and nobody is left to ask
    request->steps++;
    if (weft_in_remote_job(request->channel->peer))
        WEFT_PUSH(unanswered, request);
    weft_supply_now(request);
    weft_frame frame = {
        .kind = WEFT_FRAME_CANCEL, .detail = ASKED, .word = {request->index, request->partner}};
    weft_channel_post(request->channel, &frame, NULL, NULL);
}

// All of an eager message, even one that was held, has arrived before it is asked for.
static bool withdraw(weft_channel *channel, uint64_t number) {
    weft_list_each_of (weft_message, message, &weft_unexpected.entries, entry.node) {
        if (message->channel != channel || message->number != number)
            continue;
        weft_message_claim(message);
        weft_message_discard(message);
        return true;
    }
    return false;
}

weft_delivery weft_cancel_arrived(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)payload;
    if (frame->detail == ASKED) {
        weft_frame answer = *frame;
        answer.detail = withdraw(inlet->channel, frame->word[1]) ? WITHDRAWN : MATCHED;
        weft_channel_post(inlet->channel, &answer, NULL, NULL);
        return WEFT_TAKEN;
    }
    if (frame->word[0] >= weft_requests.count)
        weft_panic("rank %d answered a cancellation that nobody asked for", inlet->channel->peer);
    weft_request *request = weft_request_at((uint32_t)frame->word[0]);
    for (size_t i = unanswered.count; i-- > 0;)
        if (unanswered.items[i] == request)
            remove_unanswered(i);
    request->cancelled = frame->detail == WITHDRAWN;
    weft_request_step(request);
    return WEFT_TAKEN;
}
