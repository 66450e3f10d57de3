// A channel is this process's state for one peer: the stack that it sends through, the frames that
// wait for room, and the inlet that it reads. Frames arrive in the order in which they were
// posted, across any number of switches. Only the pieces of a transfer may be overtaken.
#pragma once

#include "base/base.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/data.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"

// Sees each frame, or range of a stream, before it is posted, and may keep it to post later. It
// then adds a step to `request`, copies `copied` bytes of `data`, and answers for the order of
// messages.
typedef struct weft_gate {
    bool (*take)(struct weft_gate *gate, const weft_frame *frame, const weft_data *data,
                 size_t offset, size_t end, weft_request *request, size_t copied);
} weft_gate;

// What engine/p2p/deadlock.h keeps for a peer.
typedef struct {
    int64_t lent;         // to the peer, and not yet collected
    uint64_t still_since; // when the peer's probes first found these two as they are:
    uint32_t ticket;
    int64_t owed;
    uint32_t granted; // the ticket of the latest loan
    bool widened;     // the peer has had what its flow module adds to a window
} weft_loan;

// What a channel needs only once a sender has been held for want of credit (engine/p2p/credit.h).
typedef struct {
    weft_list held;       // sends that wait for credit, oldest first
    weft_list unsupplied; // the peer's held messages, oldest first
    weft_list wanted;     // those of them that are matched, in that order
    weft_loan loan;
} weft_shortage;

// A rank may have one for every other, so it is kept small.
struct weft_channel {
    // A message of fewer bytes goes eagerly and unfiltered, straight to the link. Zero whenever
    // frames are waiting, or there is no link yet.
    size_t short_limit;
    int64_t credit;                       // for eager messages (engine/p2p/credit.h)
    weft_link *link;                      // NULL until something is sent
    uint64_t frames;                      // sent on this link
    uint64_t messages, bytes;             // sent on this channel, ever
    uint64_t envelopes_out, envelopes_in; // which number the messages, for withdrawing one
    int64_t owed, repay_at;               // credit to give back, and how much is worth a frame
    uint64_t fetches,
        fetched; // reads of the peer's windows that it took no part in, and their bytes

    float loss; // the share of recent packets that had to be sent again

    int peer;
    weft_stack stack;
    int64_t window;
    size_t room;       // the largest payload that may be posted now
    size_t piece;      // what the link likes to send at once; no more than `room`
    size_t idle_limit; // short_limit when no frames wait
    weft_table protocols, filters;
    weft_gate *gate; // NULL unless a batch is being paced
    weft_list send_queue;
    struct weft_queued_frame *pause; // stands in the queue while the peer is draining or parked
    struct weft_staged *staged;      // the packed or filtered form of a frame that the link refused
    weft_list waiting;               // in the list of channels with a backlog
    weft_list member;                // in weft_channels

    weft_shortage *shortage; // NULL until either end has run out of credit

    // The eager message from the peer whose parts are arriving: into a receive, or not yet.
    weft_request *filling;
    struct weft_message *gathering;
    size_t parts_taken, parts_total; // in bytes

    // Switch points (engine/channel/switch.h).
    uint32_t links, inlets; // how many have taken over so far
    weft_inlet *inlet;
    weft_list changes; // the first is under way, and the others wait for their turn

    // Each is optional, and called when the channel is destroyed before the job's end.
    void (*release_control)(weft_channel *channel);
    void (*release_batches)(weft_channel *channel);

    // For the chooser.
    struct weft_channel_record *control;
    uint64_t late;    // messages from the peer that arrived before their receives
    bool watched;     // weft_hooks.on_send sees each message, but for those that take the fast path
    size_t unwatched; // and only messages of fewer bytes may take it
};

extern weft_list weft_channels;

// Sees each of the program's sends to another host that has this many bytes or more.
extern size_t weft_large_bytes;
extern void (*weft_large_watcher)(weft_channel *channel, weft_comm *comm, size_t bytes);

weft_channel *weft_channel_create(int peer);
void weft_channels_destroy(void);

// For a closed peer. The first also drops its messages that were never received. The second lets it
// begin again, as a peer that has never been talked to.
void weft_channel_destroy(weft_channel *channel);
void weft_channel_start_afresh(weft_channel *channel);

// How matching hears that a channel's peer has closed, and later that the channel is destroyed.
extern void (*weft_on_channel_end)(weft_channel *channel, bool destroyed);

static inline weft_channel *weft_channel_to(int peer) {
    weft_channel *channel = weft_peers[peer].channel;
    return weft_likely(channel) ? channel : weft_channel_create(peer);
}

// Makes it if there is none.
weft_shortage *weft_channel_shortage(weft_channel *channel);

// Asks the chooser again for the protocols and filters of this channel's next messages.
void weft_channel_choose(weft_channel *channel);

// Sets the gate, or with NULL removes it, and opens or closes the fast path to suit.
static inline void weft_channel_set_gate(weft_channel *channel, weft_gate *gate) {
    channel->gate = gate;
    bool clear = channel->link && !gate && weft_list_empty(&channel->send_queue);
    channel->short_limit = clear ? channel->idle_limit : 0;
}

// The most that an eager message sends as one frame. In parts, the receiver can start sooner.
static inline size_t weft_channel_whole(const weft_channel *channel) {
    return WEFT_MIN(2 * channel->piece, channel->room);
}
