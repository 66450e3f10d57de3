#include "engine/peer/peer.h"

#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/setting.h"
#include "boot/boot.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/peer/remote_job.h"
#include "engine/peer/site.h"

weft_peer *weft_peers;
int weft_peer_count;
weft_ints weft_movers;

// Hashes of the two parts of SLURM_TOPOLOGY_ADDR, which reads root.leaf.node; zero if unknown.
typedef struct {
    uint64_t switches, node;
} placement;

static placement here;

bool weft_peer_is_moving(int peer) {
    for (size_t i = 0; i < weft_movers.count; i++)
        if (weft_movers.items[i] == peer)
            return true;
    return false;
}

int weft_peers_add(int count) {
    int first = weft_peer_count;
    // Fresh zeroed memory costs nothing for the peers that are never used.
    weft_peer *grown = weft_alloc_zero((size_t)first + (size_t)count, sizeof *grown);
    if (first)
        memcpy(grown, weft_peers, (size_t)first * sizeof *grown);
    free(weft_peers);
    weft_peers = grown;
    weft_peer_count += count;
    return first;
}

void weft_peers_clear(void) {
    free(weft_peers);
    weft_peers = NULL;
    weft_peer_count = 0;
}

int weft_peers_publish_switch(void) {
    int leaf = -1, host = -1;
    WEFT_TRY(weft_site_locate_host(&leaf, &host));
    if (leaf >= 0) {
        here = (placement){(uint64_t)leaf + 1, (uint64_t)host};
        return weft_boot_put("switch", &here, sizeof here);
    }
    const char *path = weft_setting("SLURM_TOPOLOGY_ADDR", NULL);
    if (!path || weft_self.moves) // it tells where the rank began
        return WEFT_OK;
    // A node's own name may have dots, so the pattern (switch.switch.node) says where it begins.
    const char *pattern = weft_setting("SLURM_TOPOLOGY_ADDR_PATTERN", path), *node = path;
    for (; (pattern = strchr(pattern, '.')) && strchr(node, '.'); pattern++)
        node = strchr(node, '.') + 1;
    if (node != path)
        here = (placement){weft_checksum(path, (size_t)(node - path), 0),
                           weft_checksum(node, strlen(node), 0)};
    return weft_boot_put("switch", &here, sizeof here);
}

void weft_peer_forget_place(int peer) {
    weft_peer *entry = &weft_peers[peer];
    *entry = (weft_peer){.channel = entry->channel, .state = entry->state};
}

int weft_peers_withdraw_switch(void) {
    if (!here.switches)
        return WEFT_OK;
    here = (placement){0};
    return weft_boot_put("switch", &here, sizeof here);
}

bool weft_peer_needs_locating(int peer) {
    const weft_peer *entry = &weft_peers[peer];
    return here.switches && !entry->located && entry->locality == WEFT_REMOTE &&
           !weft_in_remote_job(peer);
}

static placement fetch_placement(int peer) {
    placement there;
    size_t bytes = sizeof there;
    bool is_known = !weft_boot_get(peer, "switch", &there, &bytes) && bytes == sizeof there;
    return is_known ? there : (placement){0};
}

static placement fetch_placement_unlocked(int peer) {
    WEFT_WITHOUT_LOCK;
    return fetch_placement(peer);
}

static void place(int peer, placement there) {
    weft_peers[peer].located = true;
    // Two hosts that claim one node have inherited the variable from the shell that started them.
    if (there.switches == here.switches && there.node != here.node)
        weft_peers[peer].locality = WEFT_SWITCH;
}

weft_locality weft_peer_locate(int peer) {
    if (weft_peer_needs_locating(peer))
        place(peer, fetch_placement(peer));
    return weft_peers[peer].locality;
}

void weft_peer_locate_unlocked(int peer) {
    uint32_t moves = weft_self.moves;
    placement there = fetch_placement_unlocked(peer);
    if (moves == weft_self.moves && weft_peer_needs_locating(peer))
        place(peer, there);
}
