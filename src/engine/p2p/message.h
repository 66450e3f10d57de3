// Sends, receives and probes. Arguments have been checked, and no rank is WEFT_PROC_NULL. But for
// weft_probe_wait none waits, so pollers, frame handlers and `then` callbacks may call them.
#pragma once

#include "base/base.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/data.h"
#include "engine/core/envelope.h"
#include "engine/core/request.h"
#include "engine/p2p/credit.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"

// A message that arrived before its receive.
typedef struct weft_message {
    weft_match_entry entry;
    weft_channel *channel;
    size_t bytes;
    uint64_t number;               // among its channel's
    const weft_protocol *protocol; // that announced it; NULL if the payload is here
    uint32_t synchronous;          // if its payload came with it: the send that awaits a FIN, or 0
    _Alignas(8) char payload[];    // or its weft_rts; or what stands for a held one
} weft_message;

// The fast path: true if the whole message has left.
WEFT_INLINE bool weft_send_short(const weft_comm *comm, weft_plane plane, int rank, int tag,
                                 const void *payload, size_t bytes) {
    weft_channel *channel = weft_peers[weft_group_peer(comm->remote, rank)].channel;
    if (weft_unlikely(!channel || bytes >= channel->short_limit ||
                      (int64_t)bytes > channel->credit))
        return false;
    weft_frame frame = {.bytes = (uint32_t)bytes,
                        .kind = WEFT_FRAME_EAGER,
                        .envelope = {comm->context + plane, comm->rank, tag}};
    if (weft_unlikely(!channel->link->send(channel->link, &frame, payload)))
        return false;
    channel->credit -= (int64_t)bytes + WEFT_ENVELOPE_COST;
    channel->frames++;
    channel->messages++;
    channel->envelopes_out++;
    channel->bytes += bytes;
    return true;
}

// Any send. A synchronous one finishes only once it is matched.
weft_request *weft_send_start(weft_comm *comm, weft_plane plane, int rank, int tag,
                              const weft_data *data, bool synchronous);

// A standard send. May return &weft_request_finished.
WEFT_INLINE weft_request *weft_isend(weft_comm *comm, weft_plane plane, int rank, int tag,
                                     weft_data data) {
    if (weft_likely(!data.type && weft_send_short(comm, plane, rank, tag, data.base, data.bytes)))
        return &weft_request_finished;
    weft_data copy = data; // keeps `data` itself in registers on the fast path
    return weft_send_start(comm, plane, rank, tag, &copy, false);
}

// A standard send whose buffer may be reused at once. If the bytes do not all leave now, they are
// copied to `*copy`, which the caller frees when the send has finished. Otherwise that is NULL.
int weft_send_detached(weft_comm *comm, weft_plane plane, int rank, int tag, const weft_data *data,
                       weft_request **send, void **copy);

// Lets weft_send_cancel on `request` withdraw the message that has just been sent to `rank`.
WEFT_INLINE void weft_send_note(weft_request *request, const weft_comm *comm, int rank) {
    request->channel = weft_peers[weft_group_peer(comm->remote, rank)].channel;
    request->partner = request->channel->envelopes_out;
    request->withdrawable = true;
}

// A message that is too long fills the buffer, and gives the request WEFT_ERR_TRUNCATE.
weft_request *weft_receive_start(weft_comm *comm, weft_plane plane, int rank, int tag,
                                 const weft_data *data);

WEFT_INLINE weft_request *weft_irecv(weft_comm *comm, weft_plane plane, int rank, int tag,
                                     weft_data data) {
    return weft_receive_start(comm, plane, rank, tag, &data);
}

// Gives the buffer for a message that has just been matched, unless it is empty.
typedef struct weft_placer {
    weft_data (*place)(struct weft_placer *placer, int tag, size_t bytes);
} weft_placer;

// A receive whose buffer depends on the message that it matches.
weft_request *weft_receive_placed(weft_comm *comm, weft_plane plane, int rank, int tag,
                                  weft_placer *placer);

// A finished receive from WEFT_PROC_NULL. `comm` may be NULL.
weft_request *weft_receive_nothing(weft_comm *comm);

// The oldest unexpected message that fits, or NULL. It makes no progress.
weft_message *weft_probe(const weft_comm *comm, weft_plane plane, int rank, int tag);

// Waits until there is one.
weft_message *weft_probe_wait(const weft_comm *comm, weft_plane plane, int rank, int tag);

// Hides a probed message from all other receives, until weft_message_receive consumes it.
void weft_message_claim(weft_message *message);
weft_request *weft_message_receive(weft_message *message, weft_comm *comm, const weft_data *data);

// Drops a claimed message that its sender has withdrawn.
void weft_message_discard(weft_message *message);

// The credit that the unexpected messages whose payloads are here have cost.
extern size_t weft_unexpected_cost;

// The class of every send and receive.
extern const weft_request_class weft_message_class;

void weft_messages_start(void);
void weft_messages_stop(void);
