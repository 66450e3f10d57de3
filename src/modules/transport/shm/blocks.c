#include "modules/transport/shm/blocks.h"

#include <sys/mman.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/host/host.h"
#include "modules/transport/shm/bitmap.h"

// A rank with several peers may have more on their way at once than it keeps.
enum { BLOCKS_A_RANK = 2 * WEFT_BLOCKS_EACH, MOST_BLOCKS = WEFT_BLOCK_SHARERS * BLOCKS_A_RANK };

// A visit to the pool costs both ends a contended line, which a ring would spare a shorter payload.
enum { LEAST_REFILLED = 8 << 10 };

typedef struct {
    _Atomic uint64_t taken[MOST_BLOCKS / 64];
    _Alignas(4096) char blocks[MOST_BLOCKS][WEFT_BLOCK_BYTES];
} block_pool;

weft_block_stock weft_blocks;

static block_pool *pool;
static int first_share; // blocks that may still be taken for payloads of any size

int weft_blocks_start(void) {
    uint64_t offset = pool ? 0 : weft_host_block_pool(sizeof *pool);
    if (!offset)
        return WEFT_OK;
    WEFT_TRY(weft_host_map(offset, sizeof *pool, (void **)&pool));
    weft_blocks.first = pool->blocks[0];
    first_share = WEFT_BLOCKS_EACH;
    return WEFT_OK;
}

// When a rank is parked, the pool outlasts the transport.
void weft_blocks_stop(void) {
    if (!pool)
        return;
    while (weft_blocks.count)
        weft_blocks_give_back(weft_blocks.held[--weft_blocks.count].number);
    munmap(pool, sizeof *pool);
    pool = NULL;
    weft_blocks.first = NULL;
}

bool weft_blocks_refill(uint32_t bytes) {
    if (!pool || (bytes < LEAST_REFILLED && !first_share))
        return false;
    first_share -= first_share > 0;
    int usable = WEFT_MIN((weft_host.ranks - 1) * BLOCKS_A_RANK, MOST_BLOCKS);
    int number = weft_bitmap_take(pool->taken, 0, usable);
    if (number < 0)
        return false;
    weft_blocks_keep((uint32_t)number, 0);
    return true;
}

void weft_blocks_give_back(uint32_t number) {
    weft_bitmap_clear(pool->taken, number);
}
