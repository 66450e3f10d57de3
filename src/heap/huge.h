// Huge pages for the heap.
//
// Most systems give shared memory none by themselves, and its small pages are slower to fault in
// than private ones. MADV_COLLAPSE makes a huge page whatever the system's settings, and ten times
// as fast as its small pages would fault in, but it commits memory that a program may never touch.
// So a bounded amount is given early, as it is allocated. A thread watches the rest: it collapses
// each chunk that is half written, and runs ahead of a program that is filling a block in order.
#pragma once

#include "heap/segment.h"

// Called as the heap is attached.
void heap_huge_start(void);

// Some of a chunk is being handed out for the first time. With `untouched`, none of it has been
// before. It needs the lock of the segment's pool, or the heap's.
void heap_huge_expect(heap_segment *segment, size_t index, bool untouched);

// The chunk's pages are gone.
void heap_huge_forget(heap_chunk *chunk);

// The thread's body, which returns once the heap is no longer attached and it has been woken.
void *heap_huge_tend(void *unused);
void heap_huge_wake(void);
