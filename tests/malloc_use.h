// How many bytes the C library's malloc has handed out.
#pragma once

#include <malloc.h>

static inline long malloc_bytes_in_use(void) {
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    return (long)heap.uordblks + (long)heap.hblkhd;
}
