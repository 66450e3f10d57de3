// The switch point: the one way in which a channel changes its stack. It affects the direction
// from this process to the peer, and needs the peer to make progress, but never a barrier.
//
//   OFFER     sender to receiver: names the new stack. The receiver checks it and listens.
//   ANSWER    back: a refusal with its reason, or the address. The sender opens a link.
//   TAKEOVER  the new link's first frame: says how many frames the old link carried. The receiver
//             holds it until it has taken that many, and then retires the old inlet.
//
// A channel's first link has no predecessor, and starts with its TAKEOVER. tests/model/switch.pml
// is a model of this protocol.
#pragma once

#include "engine/channel/channel.h"
#include "engine/channel/stack.h"
#include "engine/core/request.h"

// How flow control hears of a new link, at its sender and at its receiver.
typedef struct {
    void (*opened)(weft_channel *channel, int64_t window_growth);
    void (*taken_over)(weft_channel *channel, int64_t window);
} weft_link_hook_set;

extern weft_link_hook_set weft_link_hooks;

// Moves the channel to a new link of `stack`, which may be the one in use. Switches take turns.
// The request finishes when the new link is in force. If either end refuses, it carries an error
// and its reason, and the channel goes on as it was. The channel to another job keeps its
// first stack, and a switch that a move has made unsound ends without an error.
weft_request *weft_channel_switch(weft_channel *channel, const weft_stack *stack);

// How many switches wait, without the lock, for their transports to be loaded.
extern int weft_switches_loading;

// A move is a switch point at which the new link is not yet known. The first call is for a peer
// that has begun to drain. The second is for one that is connected again: frames go on over the old
// link if the move was given up before that closed, and otherwise over a first link to its new
// place.
void weft_channel_drain(weft_channel *channel);
void weft_channel_resume(weft_channel *channel);

// Forgets the channel's switches that are under way.
void weft_switch_abandon(weft_channel *channel);

// Gives a channel its first link, as the chooser wants it. Ends the job if there can be none. Where
// other threads would have to wait for the launcher's answer, that is left to a deferred call
// (engine/core/lock.h). Until then the channel is connecting: it is paused, and takes frames.
void weft_channel_connect(weft_channel *channel);
bool weft_channel_is_connecting(const weft_channel *channel);

// Looks up the peer's locality, likewise now or in a deferred call. Until then it counts as remote.
void weft_channel_locate(const weft_channel *channel);

// Listens on the transports that first links may use, and publishes their addresses. `*published`
// says whether there was any, so that a fence must follow.
int weft_switch_start(bool *published);

// The same for a move, after which peers may be at any distance.
int weft_switch_listen_everywhere(void);

// After that fence: fails unless this rank has chosen as rank 0 has, between hosts.
int weft_switch_compare(void);

// After that fence: watches the next rank if it is on another host. The ranks form a ring, so some
// rank notices any host that is cut off, even one with which nobody has yet talked.
void weft_switch_watch_neighbour(void);
