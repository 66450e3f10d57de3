// A ring in shared memory, with one writer and one reader.
//
// Each frame takes one cell: a cache line with its stamp, its header and a small payload, so that
// a short message crosses between cores in one transfer. A larger payload goes in a block
// (blocks.h), or else in a second ring of bytes behind the cells. The writer makes the ring and the
// reader releases it. Its pages are committed only as far as they have been written.
#pragma once

#include "base/base.h"
#include "engine/channel/frame.h"
#include "engine/host/host.h"
#include "modules/transport/shm/inbox.h"

enum { WEFT_IN_CELL = 32 };

#define WEFT_IN_BLOCK (1u << 31)

typedef struct {
    _Atomic uint32_t stamp; // the frame's number, from 1: released last, and acquired first
    uint32_t end; // of the payload in the byte ring; or WEFT_IN_BLOCK and a block's number
    weft_frame frame;
    char payload[WEFT_IN_CELL];
} weft_cell;

// The count of cells is a power of two, and frames count on for ever, wrapping at 2^32.
typedef struct {
    weft_arrival arrival;
    uint32_t cell_count, byte_count;
    bool earned;          // if so, it carries no blocks
    _Atomic bool revoked; // by the reader
    _Atomic bool closed;  // by the writer, after its last frame
    // The reader's cells and bytes, released when it has read them. The writer acquires them only
    // when it seems to be out of room.
    _Alignas(2 * WEFT_LINE) _Atomic uint32_t cells_read;
    _Atomic uint32_t bytes_read;
    _Alignas(2 * WEFT_LINE) weft_cell cells[];
} weft_ring;

// One end's private view of a ring.
typedef struct {
    weft_ring *shared; // NULL if the link has no ring
    char *bytes;
    weft_mailbox *other;
    uint32_t cell_mask, byte_count;
    uint32_t frames; // written or read
} weft_ring_view;

static inline size_t weft_ring_size(uint32_t cells, uint32_t bytes) {
    return sizeof(weft_ring) + cells * sizeof(weft_cell) + bytes;
}

static inline weft_ring_view weft_ring_view_of(weft_ring *shared, weft_mailbox *other) {
    return (weft_ring_view){.shared = shared,
                            .bytes = (char *)&shared->cells[shared->cell_count],
                            .other = other,
                            .cell_mask = shared->cell_count - 1,
                            .byte_count = shared->byte_count};
}

static inline size_t weft_ring_view_size(const weft_ring_view *ring) {
    return weft_ring_size(ring->cell_mask + 1, ring->byte_count);
}

WEFT_INLINE weft_cell *weft_next_cell(const weft_ring_view *ring) {
    return &ring->shared->cells[ring->frames & ring->cell_mask];
}

WEFT_INLINE uint32_t weft_whole_lines(uint32_t bytes) {
    return (bytes + WEFT_LINE - 1) & -(uint32_t)WEFT_LINE;
}
