#include "engine/peer.h"

#include <stdlib.h>
#include <string.h>

#include "boot/boot.h"

weft_peer *weft_peers;
int weft_peer_count;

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

int weft_peer_address(int peer, const weft_module *transport, void *address, size_t *bytes) {
    return weft_boot_get(peer, transport->name, address, bytes);
}
