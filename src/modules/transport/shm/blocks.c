#include "modules/transport/shm/blocks.h"

#include "engine/engine.h"
#include "engine/host.h"

enum { REGION_BYTES = WEFT_BLOCKS_EACH * WEFT_BLOCK_BYTES };

static weft_shm_blocks *pairs;

static weft_shm_blocks *shared_with(int peer) {
    for (weft_shm_blocks *pair = pairs; pair; pair = pair->next)
        if (pair->peer == peer)
            return pair;
    weft_shm_blocks *pair = weft_alloc(sizeof *pair);
    *pair = (weft_shm_blocks){.peer = peer, .next = pairs};
    return pairs = pair;
}

// Shares shrink as the host fills, since every pair may come to have two.
int weft_shm_blocks_offer(int peer, weft_shm_blocks **blocks) {
    weft_shm_blocks *pair = *blocks = shared_with(peer);
    if (pair->regions[0])
        return WEFT_OK;
    WEFT_TRY(weft_host_reserve(REGION_BYTES, &pair->offset));
    WEFT_TRY(weft_host_map(pair->offset, REGION_BYTES, (void **)&pair->regions[0]));
    uint32_t share = WEFT_BLOCKS_EACH / (weft_host.ranks <= 16 ? 1 : weft_host.ranks <= 64 ? 2 : 8);
    for (uint32_t i = 0; i < share; i++)
        pair->held[pair->count++] = weft_shm_block_named(pair, 2 * i, 0);
    return WEFT_OK;
}

int weft_shm_blocks_accept(int peer, uint64_t offset, weft_shm_blocks **blocks) {
    weft_shm_blocks *pair = *blocks = shared_with(peer);
    return pair->regions[1] ? WEFT_OK
                            : weft_host_map(offset, REGION_BYTES, (void **)&pair->regions[1]);
}

void weft_shm_blocks_stop(void) {
    while (pairs) {
        weft_shm_blocks *pair = pairs;
        pairs = pair->next;
        for (int i = 0; i < 2; i++)
            if (pair->regions[i])
                munmap(pair->regions[i], REGION_BYTES);
        if (pair->regions[0] && weft_self.boot.movable)
            weft_host_discard(pair->offset, REGION_BYTES);
        free(pair);
    }
}
