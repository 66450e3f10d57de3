// Blocks of shared memory that two ranks pass back and forth, on a host of few ranks.
//
// Whoever receives a payload in a block keeps the block, and sends its own next payload in it. The
// lines are then already in the writer's cache, so an exchange moves each of them between the cores
// once, where a ring moves it twice. One-way traffic soon leaves its sender with no block, and goes
// through the ring. A pair's blocks outlast its links.
#pragma once

#include "base/base.h"
#include "base/error.h"

enum { WEFT_BLOCK_BYTES = 32 << 10, WEFT_BLOCKS_EACH = 16 };
enum { WEFT_BLOCK_REGION = WEFT_BLOCKS_EACH * WEFT_BLOCK_BYTES };

typedef struct {
    char *bytes;
    uint32_t number; // as the peer knows it: its own are the even ones
    uint32_t warm;   // bytes that this rank has read since the peer last wrote
} weft_held_block;

typedef struct weft_block_pool {
    int count;
    weft_held_block held[2 * WEFT_BLOCKS_EACH]; // the latest to arrive is the last
    char *regions[2];                           // this rank's and the peer's; NULL until needed
    uint64_t offset;                            // of this rank's
    int peer;
    struct weft_block_pool *next;
} weft_block_pool;

// For links that have none.
extern weft_block_pool weft_no_blocks;

// For a link to the peer: gives this rank its share at the first call.
int weft_blocks_offer(int peer, weft_block_pool **blocks);

// For a link from the peer, whose share is at `offset`.
int weft_blocks_accept(int peer, uint64_t offset, weft_block_pool **blocks);

// Drop one pair's, or every pair's.
void weft_blocks_close(int peer);
void weft_blocks_drop(void);

// The block that the peer has named.
WEFT_INLINE weft_held_block weft_block_named(const weft_block_pool *blocks, uint32_t number,
                                             uint32_t bytes) {
    char *start = blocks->regions[number % 2] + (size_t)(number / 2) * WEFT_BLOCK_BYTES;
    return (weft_held_block){start, number ^ 1, bytes};
}
