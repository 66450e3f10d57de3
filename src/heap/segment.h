// Segments: the mappings that hold the heap's blocks. One is either cut up by a pool, or holds a
// single very large block. It is made of chunks, each the size of a huge page and aligned like one.
#pragma once

#include <stdatomic.h>

#include "base/base.h"
#include "base/list.h"
#include "heap/heap.h"

enum {
    HEAP_UNIT = 1 << 10, // every block starts at a multiple of this
    HEAP_CHUNK = 2 << 20,
    HEAP_ADDRESS_BITS = 48,
    HEAP_LEAF_CHUNKS = 1 << 14,
};

typedef enum {
    HEAP_SMALL_PAGES,
    HEAP_HUGE_PAGE,
    HEAP_EARLY_HUGE_PAGE, // given before anything was written (heap/huge.h)
} heap_pages;

typedef struct {
    _Atomic uint32_t used; // bytes that are in live blocks
    uint32_t dirty;        // bytes, from its start, that may not be zero. Only pools count them.
    _Atomic heap_pages pages;
} heap_chunk;

typedef struct {
    char *start;
    size_t bytes;
    uint64_t offset; // in the host's file; zero if the segment is private memory

    uint64_t region; // what it has reserved of the file, which may leave room to grow
    size_t region_bytes;
    size_t room; // the most that `bytes` can become

    struct heap_pool *pool; // NULL if it holds a single block
    struct heap_run *runs;  // the pool's
    char *block;            // the single one
    weft_list in_all, in_pool;
    heap_chunk chunks[];
} heap_segment;

typedef enum {
    HEAP_OFF,      // it takes no new blocks
    HEAP_PRIVATE,  // before MPI_Init
    HEAP_ATTACHED, // new segments lie in the file
} heap_mode;

typedef struct {
    _Atomic heap_mode mode;
    weft_heap_file file; // has no functions unless attached. The descriptor is the heap's own.
    weft_list segments;
} heap_state;

extern heap_state heap;

// Guards `heap`, and each change to a segment's mapping. A pool's lock is taken first.
void heap_lock(void);
void heap_unlock(void);
bool heap_lock_is_wanted(void);
void heap_lock_reset(void); // in a forked child

// These need the lock. Sizes are whole chunks.

// NULL if there is no memory, no room in the file, or the heap is off.
heap_segment *heap_segment_create(size_t bytes, size_t room, size_t alignment);
void heap_segment_destroy(heap_segment *segment);

// It may move, without a copy. False, changing nothing, if it cannot be done.
bool heap_segment_resize(heap_segment *segment, size_t bytes);

// Gives a chunk's pages back to the system, so that it reads as zero. False if they are locked.
bool heap_chunk_purge(heap_segment *segment, size_t index);

// Finds a private segment a place in the file, and returns its offset; or zero.
uint64_t heap_segment_reserve(heap_segment *segment);
void heap_segment_release(heap_segment *segment);

// Replaces part of a segment with the file's pages from `offset`.
bool heap_map_file(char *start, size_t bytes, uint64_t offset);

static inline size_t heap_chunks_in(const heap_segment *segment) {
    return segment->bytes / HEAP_CHUNK;
}

// A table of two levels, from a chunk's address to its segment.
typedef heap_segment *_Atomic heap_leaf[HEAP_LEAF_CHUNKS];
extern heap_leaf *_Atomic heap_leaves[(1ull << HEAP_ADDRESS_BITS) / HEAP_CHUNK / HEAP_LEAF_CHUNKS];

// NULL if the address is not the heap's. It needs no lock, since whoever has a live block's address
// has also seen its segment made.
WEFT_INLINE heap_segment *heap_segment_of(const void *address) {
    uintptr_t chunk = (uintptr_t)address / HEAP_CHUNK;
    if (chunk / HEAP_LEAF_CHUNKS >= WEFT_COUNT(heap_leaves))
        return NULL;
    heap_leaf *leaf =
        atomic_load_explicit(&heap_leaves[chunk / HEAP_LEAF_CHUNKS], memory_order_acquire);
    if (!leaf)
        return NULL;
    return atomic_load_explicit(&(*leaf)[chunk % HEAP_LEAF_CHUNKS], memory_order_acquire);
}

// These print one line.
WEFT_COLD void heap_warn(const char *message);
_Noreturn WEFT_COLD void heap_abort(const char *message);
