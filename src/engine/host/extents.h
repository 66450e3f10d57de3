// Keeps track of which parts of a range of offsets are free. It holds no pointers and allocates
// nothing, so it can lie in shared memory, where only the entries in use are committed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A range that would make more free extents than this is not used again.
enum { WEFT_MOST_EXTENTS = 1 << 16 };

typedef struct {
    uint64_t start, end;
} weft_extent;

// Starts as zero, with nothing free.
typedef struct {
    uint64_t free_bytes;
    uint32_t count;
    weft_extent free[WEFT_MOST_EXTENTS]; // in order, and never touching
} weft_extents;

// Takes the lowest range that fits. False if there is none.
bool weft_extents_take(weft_extents *extents, uint64_t bytes, uint64_t *start);

// False, changing nothing, if any of the range is free already.
bool weft_extents_give(weft_extents *extents, uint64_t start, uint64_t bytes);
