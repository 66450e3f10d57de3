// malloc and its relatives. Whatever the heap does not take, for whatever reason, goes to the next
// allocator, which also reports the errors.
#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "heap/huge.h"
#include "heap/next.h"
#include "heap/pool.h"
#include "heap/segment.h"

// A block that realloc has made very large gets room in the file to grow so many times over.
enum { ROOM_TO_GROW = 16 };

// Very large blocks start at different distances into their segments, in steps of an odd number of
// units. Otherwise their elements would compete for the same sets of every cache.
enum { STAGGER_STEP = 9 * HEAP_UNIT, STAGGERS = 32 };

static const size_t LARGEST = (size_t)1 << (HEAP_ADDRESS_BITS - 1);

typedef enum { PLAIN, ZEROED, GROWING } block_kind;

// Blocks that have a segment each.

static void mark_used(heap_segment *segment) {
    for (size_t i = 0; i < heap_chunks_in(segment); i++)
        segment->chunks[i].used = HEAP_CHUNK;
    heap_huge_expect(segment, 0, heap_chunks_in(segment));
}

static void *allocate_single(size_t bytes, size_t alignment, block_kind kind) {
    static unsigned made;
    heap_lock();
    size_t stagger = (size_t)(made++ % STAGGERS) * STAGGER_STEP & -alignment;
    size_t whole = weft_round_up(stagger + bytes, HEAP_CHUNK);
    heap_segment *segment = NULL;
    if (kind == GROWING)
        segment = heap_segment_create(whole, ROOM_TO_GROW * whole, alignment);
    if (!segment)
        segment = heap_segment_create(whole, whole, alignment);
    if (segment) {
        segment->block = segment->start + stagger;
        mark_used(segment);
    }
    heap_unlock();
    return segment ? segment->block : NULL;
}

static size_t size_of_single(const heap_segment *segment, const void *block) {
    if (block != segment->block)
        heap_abort("a block did not come from malloc");
    return (size_t)(segment->start + segment->bytes - segment->block);
}

static void *resize_single(heap_segment *segment, size_t bytes) {
    size_t stagger = (size_t)(segment->block - segment->start);
    size_t whole = weft_round_up(stagger + bytes, HEAP_CHUNK);
    if (whole == segment->bytes)
        return segment->block;
    heap_lock();
    bool resized = heap_segment_resize(segment, whole);
    segment->block = segment->start + stagger;
    mark_used(segment);
    heap_unlock();
    return resized ? segment->block : NULL;
}

static void free_single(heap_segment *segment, const void *block) {
    size_of_single(segment, block);
    heap_lock();
    heap_segment_destroy(segment);
    heap_unlock();
}

// Any block.

WEFT_INLINE bool is_for_heap(size_t bytes) {
    return weft_unlikely(bytes >= WEFT_HEAP_LEAST) && bytes <= LARGEST &&
           atomic_load_explicit(&heap.mode, memory_order_relaxed) != HEAP_OFF;
}

// Most of the C library's blocks are told by their alignment alone.
WEFT_INLINE heap_segment *segment_of_block(const void *block) {
    return (uintptr_t)block % HEAP_UNIT ? NULL : heap_segment_of(block);
}

// NULL leaves it to the next allocator.
static void *allocate(size_t bytes, size_t alignment, block_kind kind) {
    bool is_power_of_two = alignment && !(alignment & (alignment - 1));
    if (!is_for_heap(bytes) || !is_power_of_two || alignment > LARGEST)
        return NULL;
    int error = errno;
    void *block = bytes + alignment <= HEAP_MOST_POOLED + HEAP_UNIT
                      ? heap_pool_allocate(bytes, alignment, kind == ZEROED)
                      : allocate_single(bytes, alignment, kind);
    errno = error;
    return block;
}

static size_t size_of(const heap_segment *segment, const void *block) {
    return segment->pool ? heap_pool_size(segment, block) : size_of_single(segment, block);
}

static WEFT_NOINLINE void release(heap_segment *segment, void *block) {
    int error = errno;
    if (segment->pool)
        heap_pool_free(segment, block);
    else
        free_single(segment, block);
    errno = error;
}

// What the pools keep for reuse may be what fills a limited address space.
static WEFT_NOINLINE void *allocate_anywhere(size_t bytes, block_kind kind) {
    for (bool trimmed = false;; trimmed = true) {
        void *block = allocate(bytes, 1, kind);
        if (!block)
            block = kind == ZEROED ? heap_next.calloc(1, bytes) : heap_next.malloc(bytes);
        if (block || trimmed)
            return block;
        heap_pools_trim();
    }
}

// NULL if it cannot be done without a copy.
static void *resize(heap_segment *segment, void *block, size_t bytes) {
    if (bytes < WEFT_HEAP_LEAST || bytes > LARGEST)
        return NULL;
    if (!segment->pool)
        return bytes >= HEAP_CHUNK ? resize_single(segment, bytes) : NULL;
    return bytes <= HEAP_MOST_POOLED && heap_pool_resize(segment, block, bytes) ? block : NULL;
}

static WEFT_NOINLINE void *reallocate_own(heap_segment *segment, void *old, size_t bytes) {
    size_t before = size_of(segment, old);
    void *block = resize(segment, old, bytes);
    if (block)
        return block;
    if (bytes) {
        block = allocate_anywhere(bytes, GROWING);
        if (!block)
            return NULL;
        memcpy(block, old, WEFT_MIN(before, bytes));
    }
    release(segment, old);
    return block;
}

static WEFT_NOINLINE void *reallocate_into_heap(void *old, size_t bytes) {
    void *block = allocate(bytes, 1, old ? GROWING : PLAIN);
    if (!block)
        return heap_next.realloc(old, bytes);
    if (old) {
        size_t before = HEAP_NEXT(malloc_usable_size)(old);
        memcpy(block, old, WEFT_MIN(before, bytes));
        heap_next.free(old);
    }
    return block;
}

// The C library's headers name the parameters with reserved words.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

HEAP_EXPORT void *malloc(size_t bytes) {
    return is_for_heap(bytes) ? allocate_anywhere(bytes, PLAIN) : heap_next.malloc(bytes);
}

HEAP_EXPORT void *calloc(size_t count, size_t size) {
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes) && is_for_heap(bytes))
        return allocate_anywhere(bytes, ZEROED);
    return heap_next.calloc(count, size);
}

HEAP_EXPORT void free(void *block) {
    heap_segment *segment = segment_of_block(block);
    if (weft_unlikely(segment))
        release(segment, block);
    else
        heap_next.free(block);
}

// The C library's reallocarray calls this too.
HEAP_EXPORT void *realloc(void *old, size_t bytes) {
    heap_segment *segment = segment_of_block(old);
    if (segment)
        return reallocate_own(segment, old, bytes);
    return is_for_heap(bytes) ? reallocate_into_heap(old, bytes) : heap_next.realloc(old, bytes);
}

HEAP_EXPORT size_t malloc_usable_size(void *block) {
    const heap_segment *segment = segment_of_block(block);
    return segment ? size_of(segment, block) : HEAP_NEXT(malloc_usable_size)(block);
}

HEAP_EXPORT int posix_memalign(void **place, size_t alignment, size_t bytes) {
    void *block = alignment >= sizeof(void *) ? allocate(bytes, alignment, PLAIN) : NULL;
    if (!block)
        return HEAP_NEXT(posix_memalign)(place, alignment, bytes);
    *place = block;
    return 0;
}

HEAP_EXPORT void *aligned_alloc(size_t alignment, size_t bytes) {
    return allocate(bytes, alignment, PLAIN) ?: HEAP_NEXT(aligned_alloc)(alignment, bytes);
}

HEAP_EXPORT void *memalign(size_t alignment, size_t bytes) {
    return allocate(bytes, alignment, PLAIN) ?: HEAP_NEXT(memalign)(alignment, bytes);
}

HEAP_EXPORT void *valloc(size_t bytes) {
    return allocate(bytes, (size_t)getpagesize(), PLAIN) ?: HEAP_NEXT(valloc)(bytes);
}

HEAP_EXPORT void *pvalloc(size_t bytes) {
    size_t page = (size_t)getpagesize();
    return allocate(weft_round_up(bytes, page), page, PLAIN) ?: HEAP_NEXT(pvalloc)(bytes);
}

HEAP_EXPORT int malloc_trim(size_t pad) {
    heap_pools_trim();
    return HEAP_NEXT(malloc_trim)(pad);
}

// A program that discards pages of a block expects them to be freed, and may expect zeroes.
HEAP_EXPORT int madvise(void *start, size_t bytes, int advice) {
    const heap_segment *segment = heap_segment_of(start);
    if (segment && advice == MADV_HUGEPAGE)
        heap_huge_insist();
    if (segment && segment->offset && (advice == MADV_DONTNEED || advice == MADV_FREE))
        advice = MADV_REMOVE;
    return HEAP_NEXT(madvise)(start, bytes, advice);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
