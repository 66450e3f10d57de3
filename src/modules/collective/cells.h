// Cells: where a rank puts a piece of each of its blocks, in a step that carries one for every
// rank.
#pragma once

#include "base/base.h"
#include "modules/collective/segment.h"

enum {
    WEFT_MOST_CELLS = WEFT_SWAP_BUFFER / WEFT_LINE,
    WEFT_LEAST_TRADED = 256, // shorter cells are better packed together
};

// The distance between the cells in an area: room for `bytes`, or else as much as there is.
// Unless they are short, they start on cache lines.
WEFT_INLINE size_t weft_cell_stride(size_t bytes, int cells) {
    size_t stride = bytes < WEFT_LINE ? bytes : weft_round_up(bytes, WEFT_LINE);
    if (stride * cells <= WEFT_SWAP_BUFFER)
        return stride;
    return WEFT_SWAP_BUFFER / (unsigned)cells / WEFT_LINE * WEFT_LINE;
}

// Each two ranks also have a *pair of cells*, of the longest stride for all other ranks. They trade
// them after each step in which both could have written one, and have read the other's. So each
// writes the lines that it has just read, which no other cache holds any more.
WEFT_INLINE char *weft_pair_cell(const weft_segment *segment, int from, int to) {
    int owner = segment->traded ? to : from;
    int other = segment->traded ? from : to;
    int index = other < owner ? other : other - 1;
    return weft_segment_swap_buffer(segment, owner * WEFT_SWAP_BUFFERS_EACH + 3) +
           index * (size_t)segment->pair_stride;
}

// Whether cells of this stride had better be those.
WEFT_INLINE bool weft_suits_pair_cells(const weft_segment *segment, size_t stride) {
    return segment->size == 2 ? stride > WEFT_FLAG_BYTES : stride >= WEFT_LEAST_TRADED;
}

WEFT_INLINE void weft_trade_pair_cells(weft_segment *segment) {
    segment->traded = !segment->traded;
}
