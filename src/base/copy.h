// The one routine that copies payloads.
//
// The C library copies with `rep movsb` on x86, which on some processors is twenty times as slow
// when the target lies a few bytes further into its page than the source, as a buffer from malloc
// does. On others it is up to a third faster than vectors are between cores, since it need not
// fetch the lines that it fills. So Weft copies with vectors of its own, unless a trial at start-up
// shows that the library's speed does not depend on where the buffers lie.
#pragma once

#include <string.h>

#include "base/base.h"

enum { WEFT_SHORT_COPY = 64 };

// For more than WEFT_SHORT_COPY bytes.
typedef void weft_copy_routine(char *to, const char *from, size_t bytes);
extern weft_copy_routine *weft_copy_long;

// Copies the first `end` bytes and the last, which together must cover them all.
WEFT_INLINE void weft_copy_ends(char *to, const char *from, size_t bytes, size_t end) {
    char first[WEFT_SHORT_COPY / 2], last[WEFT_SHORT_COPY / 2];
    memcpy(first, from, end);
    memcpy(last, from + bytes - end, end);
    memcpy(to, first, end);
    memcpy(to + bytes - end, last, end);
}

// The buffers may overlap, as wrong programs get away with on other MPIs. With no bytes, they may
// be NULL.
WEFT_INLINE void weft_copy(void *to, const void *from, size_t bytes) {
    if (bytes >= 8 && bytes <= 16)
        weft_copy_ends(to, from, bytes, 8);
    else if (bytes > WEFT_SHORT_COPY)
        weft_copy_long(to, from, bytes);
    else if (bytes > 32)
        weft_copy_ends(to, from, bytes, 32);
    else if (bytes > 16)
        weft_copy_ends(to, from, bytes, 16);
    else if (bytes >= 4)
        weft_copy_ends(to, from, bytes, 4);
    else if (bytes >= 2)
        weft_copy_ends(to, from, bytes, 2);
    else if (bytes)
        weft_copy_ends(to, from, bytes, 1);
}

// Whether this processor has stores that bypass the caches, for the calls below. Without them they
// are ordinary copies.
extern bool weft_can_stream;

// Like weft_copy, past the caches. The stores are ordered before any later one.
void weft_copy_uncached(char *to, const char *from, size_t bytes);

// The routines by vectors that this processor can run, from the narrowest, up to a NULL.
extern weft_copy_routine *weft_vector_copies[];

// The trial: whether `routine` is far slower than `reference` at any placement of its buffers.
bool weft_copy_has_cliff(weft_copy_routine *routine, weft_copy_routine *reference);
