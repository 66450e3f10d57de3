// Flow control for eager messages. A sender spends credit on each, and gets it back once the
// message is matched.
//
// A send that finds no credit is *held*: only its envelope goes, so it keeps its place in the order
// of matching, and it stays unfinished. Its payload is *supplied* as soon as credit comes or a
// receive has matched it. So no legal program is stopped. Programs that need more buffering get it
// from engine/p2p/deadlock.h.
#pragma once

#include "base/base.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/core/request.h"

// What a message costs beyond its payload: about the memory that its receiver needs to keep it.
enum { WEFT_ENVELOPE_COST = 320 };

// The `detail` of a CREDIT frame. The words of those from ASK on are in deadlock.c.
enum {
    WEFT_CREDIT_RETURN, // word[0] is the amount
    WEFT_CREDIT_WANT,   // a receive has matched a held send: its index, and its number
    WEFT_CREDIT_ASK,
    WEFT_CREDIT_RELAY,
    WEFT_CREDIT_FOUND,
    WEFT_CREDIT_BORROW,
    WEFT_CREDIT_LOAN,
};

extern size_t weft_held_sends; // on all channels

// Sends the payload with the envelope, or holds the send.
void weft_send_eagerly(weft_channel *channel, weft_request *send);

// For a synchronous send: sends the payload with the envelope, and leaves the send to be finished
// by the receiver's FIN. False if it cannot go so.
bool weft_send_eagerly_with_fin(weft_channel *channel, weft_request *send);

// The oldest send that is held on the channel, or NULL.
static inline weft_request *weft_oldest_held(const weft_channel *channel) {
    if (!channel->shortage)
        return NULL;
    const weft_list *held = &channel->shortage->held;
    return weft_list_owner(held->next, held, offsetof(weft_request, held));
}

// Adds to the channel's credit, and supplies the held sends that it now covers.
void weft_credit_add(weft_channel *channel, int64_t amount);

// If the message that `request` names is held, supplies it, with or without credit.
void weft_supply_now(weft_request *request);

// The peer has had to hold a send. The first time, the flow module may give it a wider window.
void weft_credit_widen(weft_channel *channel);

// A message, or part of one, has left the engine's hands. Credit goes back once there is enough.
void weft_credit_send(weft_channel *channel);
WEFT_INLINE void weft_credit_repay(weft_channel *channel, size_t cost) {
    channel->owed += (int64_t)cost;
    if (weft_unlikely(channel->owed >= channel->repay_at))
        weft_credit_send(channel);
}

void weft_credit_start(void);
