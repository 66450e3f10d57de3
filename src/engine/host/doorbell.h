// The doorbell: a socket by which the ranks of a host end each other's sleeps. A rank rings it only
// if the other's mailbox says that it is asleep.
#pragma once

#include <stdatomic.h>

#include "base/base.h"
#include "engine/host/host.h"

int weft_doorbell_start(void);
void weft_doorbell_stop(void);

// For a move: gives up the socket's name on this host, and takes it on the new one.
void weft_doorbell_depart(void);
int weft_doorbell_arrive(void);

void weft_doorbell_ring(weft_mailbox *mailbox);

// Call after each store to shared memory that the mailbox's owner may be waiting for.
//
// No fence orders that store before this load, since one would double the cost of a small send.
// Instead the sleeper looks again some microseconds after setting the flag, and its sleeps are
// bounded, so the rare missed wake-up costs time and nothing else.
static inline void weft_doorbell_wake(weft_mailbox *mailbox) {
    atomic_signal_fence(memory_order_seq_cst);
    if (weft_unlikely(atomic_load_explicit(&mailbox->asleep, memory_order_relaxed)))
        weft_doorbell_ring(mailbox);
}

// Whether loopback reaches the peer, whatever its host is called. Any thread may ask.
bool weft_peer_on_machine(int peer);
