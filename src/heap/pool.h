// Pools cut segments into blocks of moderate size, and keep freed memory for reuse. Threads that
// meet at one pool's lock spread over the others.
#pragma once

#include "heap/segment.h"

enum { HEAP_MOST_POOLED = 32 << 20 }; // of a block's size and alignment together

// NULL if no segment can be had.
void *heap_pool_allocate(size_t bytes, size_t alignment, bool zeroed);

// These abort unless `block` is a live one of that segment.
void heap_pool_free(heap_segment *segment, void *block);
size_t heap_pool_size(const heap_segment *segment, const void *block);

// In place. False, changing nothing, if there is no room.
bool heap_pool_resize(heap_segment *segment, void *block, size_t bytes);

// Gives back all the free memory that pools can.
void heap_pools_trim(void);

// Every pool's lock, and then the heap's.
void heap_lock_all(void);
void heap_unlock_all(void);
