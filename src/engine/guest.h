// Guests: the processes of other jobs, met through spawn, connect or join. They follow this job's
// ranks in the table of peers, and count as remote wherever they run.
//
// Two processes may talk once each has admitted the other's card. A guest that leaves in good order
// says farewell. One that vanishes ends this job too, unless no communicator has it any more.
#pragma once

#include "base/siphash.h"
#include "engine/engine.h"
#include "engine/stack.h"

// A process as any other can name it.
typedef struct {
    uint64_t job;
    int64_t rank;
} weft_process_name;

// All that it takes to reach a process from another job. It has no padding.
typedef struct {
    weft_process_name name;
    uint64_t settings;
    uint8_t key[WEFT_SIPHASH_BYTES]; // admits guests; the job's secret cannot be had from it
    uint64_t address_bytes;          // zero if the process could not listen
    uint8_t address[WEFT_BOOT_VALUE];
} weft_card;

static inline bool weft_is_guest(int peer) {
    return peer >= weft_self.boot.size;
}

// Any thread may call these three. An unknown name gives -1.
weft_process_name weft_peer_name(int peer);
int weft_peer_named(weft_process_name name);
void weft_peer_guest_key(int peer, uint8_t key[WEFT_SIPHASH_BYTES]);

// Starts to listen for guests. After a failure the card is one that nobody will admit.
int weft_card_make(weft_card *card);

// Makes peers of those that are not yet. If any card is unusable, it admits none.
int weft_guests_admit(const weft_card *cards, int count);

// The transport and reliability of every guest's channel, and where this guest listens.
void weft_guest_route(int peer, weft_stack *stack, void *address, size_t *bytes);

// From the transport, inside progress: the guest's last frame has been delivered.
void weft_guest_lost(int peer);

// Says farewell, and waits until no guest needs anything more from this process.
void weft_guests_leave(void);

// Once no other thread runs.
void weft_guests_clear(void);
