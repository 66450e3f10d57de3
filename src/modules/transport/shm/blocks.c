#include "modules/transport/shm/blocks.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/base.h"
#include "engine/core/identity.h"
#include "engine/host/host.h"

// A rank shares out so many blocks among the host's other ranks.
enum { BLOCKS_OF_RANK = 64 };

weft_block_pool weft_no_blocks;

static weft_block_pool *pairs;

static weft_block_pool *shared_with(int peer) {
    for (weft_block_pool *pair = pairs; pair; pair = pair->next)
        if (pair->peer == peer)
            return pair;
    weft_block_pool *pair = weft_alloc(sizeof *pair);
    *pair = (weft_block_pool){.peer = peer, .next = pairs};
    pairs = pair;
    return pair;
}

int weft_blocks_offer(int peer, weft_block_pool **blocks) {
    weft_block_pool *pair = *blocks = shared_with(peer);
    if (pair->regions[0])
        return WEFT_OK;
    WEFT_TRY(weft_host_reserve(WEFT_BLOCK_REGION, &pair->offset));
    WEFT_TRY(weft_host_map(pair->offset, WEFT_BLOCK_REGION, (void **)&pair->regions[0]));
    uint32_t share = WEFT_MIN(BLOCKS_OF_RANK / WEFT_MAX(weft_host.ranks - 1, 1), WEFT_BLOCKS_EACH);
    for (uint32_t i = 0; i < share; i++)
        pair->held[pair->count++] = weft_block_named(pair, 2 * i, 0);
    return WEFT_OK;
}

int weft_blocks_accept(int peer, uint64_t offset, weft_block_pool **blocks) {
    weft_block_pool *pair = *blocks = shared_with(peer);
    if (pair->regions[1])
        return WEFT_OK;
    return weft_host_map(offset, WEFT_BLOCK_REGION, (void **)&pair->regions[1]);
}

static void drop_pair(weft_block_pool **place, bool release) {
    weft_block_pool *pair = *place;
    *place = pair->next;
    for (int i = 0; i < 2; i++)
        if (pair->regions[i])
            munmap(pair->regions[i], WEFT_BLOCK_REGION);
    if (pair->regions[0] && release)
        weft_host_release(pair->offset, WEFT_BLOCK_REGION);
    free(pair);
}

void weft_blocks_close(int peer) {
    weft_block_pool **place = &pairs;
    while (*place && (*place)->peer != peer)
        place = &(*place)->next;
    if (*place)
        drop_pair(place, true);
}

// When a rank is parked, the host's file outlasts the transport.
void weft_blocks_drop(void) {
    while (pairs)
        drop_pair(&pairs, weft_parked);
}
