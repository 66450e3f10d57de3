// The table of processes that this one can name. The ranks of its own job come first, so their
// peer numbers are their world ranks. The table may grow and move: keep numbers, not pointers.
//
// This is the one place that knows where a peer is. Nothing outside a module's own state may
// remember that a peer is local.
#pragma once

#include "engine/core/slot.h"

typedef struct {
    weft_channel *channel;        // NULL until first used
    struct weft_mailbox *mailbox; // NULL unless on this host
    uint8_t locality;             // WEFT_REMOTE may yet become WEFT_SWITCH, until it is `located`
    bool located;
    bool moving;      // a move of it is being prepared (engine/migrate/move.h)
    int8_t reachable; // by weft_cross_memory_copy: 1 yes, -1 no, 0 not yet tried
} weft_peer;

extern weft_peer *weft_peers;
extern int weft_peer_count;

// Adds remote peers, and returns the number of the first.
int weft_peers_add(int count);
void weft_peers_clear(void);

// Optional. Numbers this host and its leaf switch, or gives -1 for both.
extern int (*weft_switch_finder)(int *leaf, int *node);

// Tells the launcher, before a fence, which leaf switch this host is under, if the finder or else
// Slurm says.
int weft_peers_publish_switch(void);

// Ranks are moving: every peer is remote until the next weft_host_find_members. One that moves
// itself withdraws its switch.
int weft_peers_relocate(bool moved);

// Settles a peer's locality. Making its channel does so: only peers that are used cost a look-up.
weft_locality weft_peer_locate(int peer);

// Releases the lock, and fetches what that would ask of the launcher (see weft_boot_prefetch).
void weft_peer_prefetch(int peer);
