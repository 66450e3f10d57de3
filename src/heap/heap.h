// The shared heap: a small library, weft/heap.so, that WEFT_HEAP=shared preloads. It takes over the
// large blocks of malloc and its relatives, and puts them in the host's file, where other ranks can
// map them. Small blocks stay with the C library.
//
// It knows nothing of MPI, and is there long before libweft may be. This is all that libweft sees.
#pragma once

#include "base/base.h"

#define WEFT_HEAP_LIBRARY "weft/heap.so" // from the library folder
#define WEFT_HEAP_SYMBOL "weft_heap_library"

enum { WEFT_HEAP_LEAST = 16 << 10 }; // bytes in the smallest block that it takes

// Any thread may call the functions. They must not allocate.
typedef struct {
    int descriptor;
    uint64_t (*reserve)(size_t bytes); // zero if there is no room
    void (*release)(uint64_t offset, size_t bytes);
} weft_heap_file;

// But for `tend` and `offset`, these are called once each, in this order.
typedef struct {
    // Why it leaves all blocks to another allocator, or NULL.
    const char *(*obstacle)(void);
    // Takes no more blocks until it is attached. Called before Weft starts any thread.
    void (*pause)(void);
    // From now on new blocks lie in the file. So do the earlier ones, unless the program had other
    // threads at the pause: what those wrote during the copy would be lost.
    void (*attach)(const weft_heap_file *file);
    // The body of a thread that gives blocks huge pages. It returns once the heap is detached.
    void *(*tend)(void *unused);
    // Where a range lies in the file, or zero if it does not wholly lie there.
    uint64_t (*offset)(const void *memory, size_t bytes);
    // Takes no more blocks, and stops using the file's functions. Live blocks stay where they are.
    void (*detach)(void);
} weft_heap_calls;
