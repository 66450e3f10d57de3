// The table of processes that this one can name. The ranks of its own job come first, so their
// peer numbers are their world ranks. The table may grow and move: keep numbers, not pointers.
//
// This is the one place that knows where a peer is. Nothing outside a module's own state may
// remember that a peer is local.
#pragma once

#include "base/array.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"

// A peer's life. A move takes it from connected through draining and parked back to connected. A
// process of another job drains and closes once nothing names it (engine/channel/remote_link.h).
typedef enum {
    WEFT_CONNECTED, // frames flow, over links that are made on first use
    WEFT_DRAINING,  // frames that were posted earlier still leave, and all that come are taken
    WEFT_PARKED,    // the transports hold nothing for it, and frames for it wait
    WEFT_CLOSED,    // the transports hold nothing for it, and frames for it are dropped
} weft_peer_state;

typedef struct {
    weft_channel *channel;        // NULL until first used
    struct weft_mailbox *mailbox; // NULL unless on this host
    uint8_t locality;             // WEFT_REMOTE may yet become WEFT_SWITCH, until it is `located`
    bool located;
    uint8_t state;        // a weft_peer_state; read it with weft_peer_state_of
    int8_t kernel_copies; // by weft_cross_memory_copy: 1 yes, -1 no, 0 not yet tried
} weft_peer;

extern weft_peer *weft_peers;
extern int weft_peer_count;

// A rank that moves gives its own entry a state, which then holds for all its peers.
static inline weft_peer_state weft_peer_state_of(int peer) {
    weft_peer_state own = weft_peers[weft_self.boot.rank].state;
    return own == WEFT_CONNECTED ? weft_peers[peer].state : own;
}

// The ranks whose move is under way (engine/migrate/move.h).
extern weft_ints weft_movers;
bool weft_peer_is_moving(int peer);

// Adds remote peers, and returns the number of the first.
int weft_peers_add(int count);
void weft_peers_clear(void);

// Tells the launcher, before a fence, which leaf switch this host is under, if WEFT_FABRIC or else
// Slurm says.
int weft_peers_publish_switch(void);

// A peer has moved, and is remote until the next weft_host_find_members.
void weft_peer_forget_place(int peer);

// This rank is leaving its host, and so its switch.
int weft_peers_withdraw_switch(void);

// Looks up a peer's locality. Making its channel does so: only peers that are used cost a look-up.
weft_locality weft_peer_locate(int peer);

// Whether that would ask the launcher.
bool weft_peer_needs_locating(int peer);

// The same look-up without the lock. It has no effect if any rank moves meanwhile.
void weft_peer_locate_unlocked(int peer);
