// The functions that the heap stands in front of: the C library's, or another allocator's.
#pragma once

#include "base/base.h"

#define HEAP_EXPORT __attribute__((visibility("default")))

typedef struct {
    void *(*malloc)(size_t bytes);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *memory, size_t bytes);
    void (*free)(void *memory);
} heap_allocator;

// Usable from the first call, however early that comes.
extern heap_allocator heap_next;

// Any other function, looked up when first used.
#define HEAP_NEXT(name)                                                                            \
    ({                                                                                             \
        static void *_Atomic found_;                                                               \
        (__typeof__(&name))heap_find_next(&found_, #name);                                         \
    })
void *heap_find_next(void *_Atomic *found, const char *name);

// Why the heap must leave all blocks to another allocator, or NULL.
const char *heap_find_obstacle(void);
