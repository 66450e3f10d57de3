// What `retransmit` stands on. A transport that provides WEFT_PACKETS has a carrier for each peer,
// and the links that it opens are the `link` of those.
#pragma once

#include "engine/stack.h"

enum { WEFT_PACKET_BYTES = 32 * 1024 }; // the most that any carrier posts

typedef struct weft_carrier {
    weft_link link;
    int peer;
    bool lossy;          // packets can vanish without notice; otherwise only before a resume
    size_t packet_bytes; // the largest payload to post; it may grow

    // Sends a packet towards the peer's weft_retransmit_take, or returns false if it cannot yet.
    // Any thread may call it, with weft_net_lock.
    bool (*post)(struct weft_carrier *carrier, const weft_frame *frame, const void *payload);
    struct weft_session *session; // retransmit's; NULL until a packet goes either way
} weft_carrier;

// The transport's calls to retransmit. All but the last two need weft_net_lock.

// False if the packet is damaged. It is then not acknowledged.
bool weft_retransmit_take(weft_carrier *carrier, const weft_frame *frame, const void *payload);

// The way to the peer has just opened, and anything posted before may have been lost.
void weft_retransmit_resume(weft_carrier *carrier);

// Whether the peer has acknowledged all that was sent.
bool weft_retransmit_is_drained(const weft_carrier *carrier);

void weft_retransmit_release(weft_carrier *carrier);

// For the transport's poller. It calls the first before it reads, so that the acknowledgement of
// what it then reads has a turn in which to ride on an answer, and the second afterwards.
void weft_retransmit_serve(void);
bool weft_retransmit_deliver(void);
