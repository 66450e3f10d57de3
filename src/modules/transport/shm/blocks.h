// Blocks of shared memory that the ranks of a host pass to each other, if they are few.
//
// Whoever receives a payload in a block keeps the block, and sends its own next payload in it, to
// any peer. The lines are then already in the writer's cache, so each crosses between cores once,
// where in a ring it crosses twice. A rank that has too many blocks returns them to the host's
// pool, and one that has none takes from there. Failing that, a payload goes through its link's
// ring.
#pragma once

#include "base/base.h"

enum { WEFT_BLOCK_BYTES = 64 << 10, WEFT_BLOCKS_EACH = 16, WEFT_BLOCK_SHARERS = 16 };

typedef struct {
    uint32_t number;
    uint32_t warm; // bytes that this rank has read since another wrote them
} weft_held_block;

typedef struct {
    int count;
    weft_held_block held[WEFT_BLOCKS_EACH]; // the latest to arrive is the last
    char *first;                            // of the host's blocks; NULL if this rank has no pool
} weft_block_stock;

extern weft_block_stock weft_blocks;

// Maps the host's pool, if it has room for one. Every ring that may carry blocks needs this at both
// ends.
int weft_blocks_start(void);
void weft_blocks_stop(void);

// Takes a block from the pool for a payload of this size, if there is one and that is worth it.
bool weft_blocks_refill(uint32_t bytes);

void weft_blocks_give_back(uint32_t number);

WEFT_INLINE char *weft_block_at(uint32_t number) {
    return weft_blocks.first + (size_t)number * WEFT_BLOCK_BYTES;
}

// For a block whose payload, of so many bytes, has been delivered.
WEFT_INLINE void weft_blocks_keep(uint32_t number, uint32_t bytes) {
    if (weft_likely(weft_blocks.count < WEFT_BLOCKS_EACH))
        weft_blocks.held[weft_blocks.count++] = (weft_held_block){number, bytes};
    else
        weft_blocks_give_back(number);
}
