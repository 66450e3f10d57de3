// The five slots under each peer, from the bottom up.
#pragma once

#include "engine/channel/frame.h"
#include "engine/core/data.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"

// What a link and its counterpart from the peer have carried so far.
typedef struct {
    uint32_t packets, lost; // that were sent, and that the network dropped; they wrap
    // Two reckonings of the bytes that have reached this process, in order or not. Over any time,
    // each may grow by too much, and neither by too little.
    uint64_t arrived[2];
    bool unacknowledged; // something that was sent may yet prove lost
} weft_link_counts;

// The sending end of a one-way, ordered stream of frames. Its maker embeds it in its own state.
typedef struct weft_link {
    // Never waits. True means that the payload may be reused, and that the frame will arrive with
    // no further call by this process. A refused frame is offered again before any other, with
    // the same contents though perhaps from another address, so a link may write it in parts.
    bool (*send)(struct weft_link *link, const weft_frame *frame, const void *payload);
    // Optional: the same, packing the payload straight from a range of `data`.
    bool (*send_packed)(struct weft_link *link, const weft_frame *frame, const weft_data *data,
                        size_t offset);
    // Optional. No more frames follow. Those already accepted must still arrive.
    void (*close)(struct weft_link *link);
    // Optional. From now on, what has been accepted leaves at no more than this many bytes a
    // second.
    void (*pace)(struct weft_link *link, double rate);
    // Optional.
    weft_link_counts (*count)(struct weft_link *link);
    size_t room;  // the largest payload of a frame; at least WEFT_FRAME_ROOM + WEFT_FILTER_GROWTH
    size_t piece; // long payloads are cut into a few pieces, of this size at least
    // Optional. The same for scattered data. Packing is slow, so it pays to overlap it more finely.
    size_t packed_piece;
} weft_link;

typedef struct {
    weft_module module;
    // Makes this process ready to be reached, and says how in at most WEFT_BOOT_VALUE bytes, or
    // none. Called at start-up if the transport is chosen, and again for each switch to it; an
    // error then refuses the switch. It registers what it polls (engine/core/progress.h).
    int (*listen)(void *address, size_t *bytes);
    // Starts a link without waiting. This process has listened too.
    int (*open)(int peer, const void *address, size_t bytes, weft_link **link);
    // If so, `open` with no `link` only watches the peer, and ends the job if its host falls
    // silent.
    bool watches;
    // Optional, but together and with `close_peer`, for engine/peer/remote_job.h. The first is
    // `listen` for processes of other jobs on any host. The second says whether all that was sent
    // to one would still arrive if this process ended now.
    int (*invite)(void *address, size_t *bytes);
    bool (*delivered)(int peer);
    // Optional. Every rank has finished: release everything. May come without a listen.
    void (*stop)(void);
    // Optional. How many of this host's RDMA adapters it can drive. May come without a listen.
    int (*adapters)(void);
    // Optional. Releases all that it holds for one peer, its inlets too. The links to that peer
    // have been closed, and nothing on its way is still wanted. The peer may come again, from
    // another address. May come without a listen, but never during a delivery. If a transport lacks
    // this, a move stops every rank and calls `stop` instead.
    void (*close_peer)(int peer);
    // Optional. Does the slow part of `listen`, such as loading libraries, and leaves it to that to
    // report any failure. Called before a switch, by any thread and without the engine's lock.
    void (*preload)(void);
    // Optional, and for one transport only: how the ranks try its adapters (channel/adapters.h).
    const struct weft_adapter_trial *trial;
    // Optional. Reads from the kernel what `listen` will need, before threads could be kept
    // waiting.
    void (*look_ahead)(void);
} weft_transport;

typedef struct {
    weft_module module;
    // Optional. Returns a link that stands on `lower` and owns it.
    weft_link *(*wrap)(weft_channel *channel, const weft_transport *transport, weft_link *lower);
} weft_reliability;

enum { WEFT_FILTER_GROWTH = 64 }; // the most that two filters together may add to a payload

enum { WEFT_FILTER_ROOM = 256 << 10 }; // the largest payload that is filtered as one frame

typedef struct {
    weft_module module;
    // Optional. Loads what it needs, so that a change to it can be refused before it is made.
    int (*prepare)(void);
    // Each turns frame->bytes of `in` into at most `room` bytes of `out`, and returns how many.
    // A failed decode returns SIZE_MAX and leaves a message.
    size_t (*encode)(const weft_frame *frame, const void *in, void *out, size_t room);
    size_t (*decode)(const weft_frame *frame, const void *in, void *out, size_t room);
} weft_filter;

typedef struct {
    weft_module module;
    // The credit for messages that this channel has sent eagerly and not yet seen matched.
    int64_t (*window)(const weft_channel *channel);
    // Optional. At the receiver, when a sender first runs out of credit: what to add to its window.
    int64_t (*widen)(int64_t window);
} weft_flow;

typedef struct {
    weft_module module;
    // Starts the send, or returns false to pass it to the next choice.
    bool (*send)(weft_channel *channel, weft_request *send);
    // Optional. A receive has matched a message that this protocol announced: moves the payload,
    // or returns false to have it pulled through the channel.
    bool (*fetch)(weft_request *receive);
    // Optional. Whether a standard send of `data` would now go by weft_send_eagerly, given credit.
    bool (*is_eager)(const weft_channel *channel, const weft_data *data);
} weft_protocol;

// The modules that belong to a channel. Protocol and filters are chosen for each message.
typedef struct {
    const weft_transport *transport;
    const weft_reliability *reliability;
    const weft_flow *flow;
} weft_stack;

extern weft_slot weft_protocol_slot, weft_flow_slot, weft_filter_slot, weft_reliability_slot,
    weft_transport_slot;

// What the chooser wants for a situation. A transport that needs reliability brings it in.
int weft_stack_choose(const weft_situation *situation, weft_stack *stack);

// Fails, with the reason, if the stack is unsound at that distance.
int weft_stack_check(const weft_stack *stack, weft_locality locality);

// Whether every transport can close one peer, and doing so.
bool weft_transports_can_close_peers(void);
void weft_transports_close_peer(int peer);

// Releases all that the transports hold. No other rank may still need them.
void weft_transports_stop(void);
