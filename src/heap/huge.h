// Huge pages for the heap.
//
// Most systems give shared memory none by themselves, and its small pages are slower to fault in
// than private ones. MADV_COLLAPSE makes a huge page whatever the system's settings, and ten times
// as fast as its small pages would fault in, but it commits memory that a program may never touch.
// So a bounded amount is given early, as it is allocated. A thread watches the rest: it runs
// ahead of a program that is filling memory in order, and later collapses what is half written.
#pragma once

#include "heap/segment.h"

// Called as the heap is attached.
void heap_huge_start(void);

// Chunks are being handed out for the first time, or since they were purged. It needs the lock of
// the segment's pool, or the heap's.
void heap_huge_expect(heap_segment *segment, size_t first, size_t end);

// Early huge pages of the segment that have since been written stop counting against the bound. It
// needs the lock of the segment's pool.
void heap_huge_review(heap_segment *segment);

// The program has asked for huge pages.
void heap_huge_insist(void);

// The chunk's pages are gone.
void heap_huge_forget(heap_chunk *chunk);

// The thread's body, which returns once the heap is no longer attached and it has been woken.
void *heap_huge_tend(void *unused);
void heap_huge_wake(void);
