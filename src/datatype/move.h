// The inner loops that move data between memory and a packed stream. `packing` says which way.
#pragma once

#include "base/base.h"
#include "base/copy.h"
#include "datatype/layout.h"

WEFT_INLINE void weft_move(bool packing, char *packed, char *memory, size_t bytes) {
    weft_copy(packing ? packed : memory, packing ? memory : packed, bytes);
}

// Blocks of one size, `step` apart in the stream, and in memory at `offsets` or `stride` apart.
typedef struct {
    char *packed, *memory;
    const int64_t *offsets;
    int64_t step, stride, count;
} weft_blocks;

void weft_move_blocks(bool packing, const weft_blocks *blocks, size_t size);

// These two take the pieces [index, index + count) of a node that lies at `origin`.

// The pieces are runs of several sizes.
void weft_move_uneven(bool packing, const weft_layout *node, char *packed, char *origin,
                      int64_t index, int64_t count);

// The pieces share one node of runs. If they are adjacent columns of a matrix, this moves them in
// groups. It returns how many it moved, which may be none.
int64_t weft_move_transposed(bool packing, const weft_layout *node, char *packed, char *origin,
                             int64_t index, int64_t count);
