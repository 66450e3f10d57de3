// Blocks of shared memory that two ranks pass back and forth.
//
// Whoever receives a payload in a block keeps the block, and sends its own next payload in it. The
// lines are then already in the writer's cache, so an exchange moves each of them between the cores
// once, where a ring moves it twice. One-way traffic soon leaves its sender with no block, and goes
// through the ring. A pair's blocks outlast its links.
#pragma once

#include "base/error.h"

enum { WEFT_BLOCK_BYTES = 16 << 10, WEFT_BLOCKS_EACH = 8 };

typedef struct {
    char *bytes;
    uint32_t number; // as the peer knows it: its own are the even ones
    uint32_t warm;   // bytes that this rank has read since the peer last wrote
} weft_shm_block;

typedef struct weft_shm_blocks {
    int count;
    weft_shm_block held[2 * WEFT_BLOCKS_EACH]; // the latest to arrive is the last
    char *regions[2];                          // this rank's and the peer's; NULL until needed
    uint64_t offset;                           // of this rank's
    int peer;
    struct weft_shm_blocks *next;
} weft_shm_blocks;

// For a link to the peer. Gives this rank its share at the first call.
int weft_shm_blocks_offer(int peer, weft_shm_blocks **blocks);

// For a link from the peer, whose share is at `offset`.
int weft_shm_blocks_accept(int peer, uint64_t offset, weft_shm_blocks **blocks);

void weft_shm_blocks_stop(void);

// The block that the peer has named.
WEFT_INLINE weft_shm_block weft_shm_block_named(const weft_shm_blocks *blocks, uint32_t number,
                                                uint32_t bytes) {
    return (weft_shm_block){blocks->regions[number % 2] + (size_t)(number / 2) * WEFT_BLOCK_BYTES,
                            number ^ 1, bytes};
}
