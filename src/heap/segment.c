#include "heap/segment.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "heap/huge.h"
#include "heap/next.h"

heap_state heap = {.file.descriptor = -1, .segments = WEFT_LIST_EMPTY(heap.segments)};
heap_leaf *_Atomic heap_leaves[WEFT_COUNT(heap_leaves)];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int waiters;
static int holder_cancel_state;

void heap_warn(const char *message) {
    struct iovec parts[] = {{"weft: ", 6}, {(char *)message, strlen(message)}, {"\n", 1}};
    (void)!writev(STDERR_FILENO, parts, WEFT_COUNT(parts));
}

void heap_abort(const char *message) {
    heap_warn(message);
    abort();
}

// Some of the system calls under the lock are cancellation points, which malloc may not be.
void heap_lock(void) {
    waiters++;
    pthread_mutex_lock(&mutex);
    waiters--;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holder_cancel_state);
}

void heap_unlock(void) {
    int cancel_state = holder_cancel_state;
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancel_state, NULL);
}

bool heap_lock_is_wanted(void) {
    return waiters;
}

void heap_lock_reset(void) {
    waiters = 0;
}

static void *map_private(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

static bool make_leaves(const char *start, size_t bytes) {
    const size_t span = (size_t)HEAP_CHUNK * HEAP_LEAF_CHUNKS;
    size_t last = ((uintptr_t)start + bytes - 1) / span;
    if (last >= WEFT_COUNT(heap_leaves))
        return false;
    for (size_t i = (uintptr_t)start / span; i <= last; i++) {
        if (!heap_leaves[i])
            heap_leaves[i] = map_private(sizeof(heap_leaf));
        if (!heap_leaves[i])
            return false;
    }
    return true;
}

static void set_owner(const char *start, size_t bytes, heap_segment *owner) {
    uintptr_t first = (uintptr_t)start / HEAP_CHUNK;
    for (uintptr_t chunk = first; chunk < first + bytes / HEAP_CHUNK; chunk++)
        (*heap_leaves[chunk / HEAP_LEAF_CHUNKS])[chunk % HEAP_LEAF_CHUNKS] = owner;
}

// Every segment starts as private memory, so the kernel refuses what it would refuse to malloc. The
// file is sparse, and would refuse nothing.
static char *map_aligned(size_t bytes, size_t alignment) {
    char *area = map_private(bytes + alignment);
    if (!area)
        return NULL;
    size_t before = -(uintptr_t)area & (alignment - 1);
    char *start = area + before;
    if (before)
        munmap(area, before);
    munmap(start + bytes, alignment - before);
    if (make_leaves(start, bytes))
        return start;
    munmap(start, bytes);
    return NULL;
}

// A huge page must be aligned in the file too.
uint64_t heap_segment_reserve(heap_segment *segment) {
    segment->region_bytes = segment->room + HEAP_CHUNK;
    segment->region = heap.file.reserve(segment->region_bytes);
    return weft_round_up(segment->region, HEAP_CHUNK);
}

void heap_segment_release(heap_segment *segment) {
    if (segment->region && heap.file.release)
        heap.file.release(segment->region, segment->region_bytes);
    else if (segment->offset)
        madvise(segment->start, segment->bytes, MADV_REMOVE);
    segment->region = 0;
}

// A child never inherits the mapping, even if it is made without fork's handlers (heap/fork.c).
bool heap_map_file(char *start, size_t bytes, uint64_t offset) {
    if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, heap.file.descriptor,
             (off_t)offset) == MAP_FAILED)
        return false;
    madvise(start, bytes, MADV_DONTFORK);
    return true;
}

static bool place_in_file(heap_segment *segment) {
    uint64_t offset = heap_segment_reserve(segment);
    if (!offset || !heap_map_file(segment->start, segment->bytes, offset))
        return false;
    segment->offset = offset;
    return true;
}

heap_segment *heap_segment_create(size_t bytes, size_t room, size_t alignment) {
    heap_mode mode = heap.mode;
    char *start = mode == HEAP_OFF ? NULL : map_aligned(bytes, WEFT_MAX(alignment, HEAP_CHUNK));
    if (!start)
        return NULL;
    heap_segment *segment =
        heap_next.calloc(1, sizeof *segment + room / HEAP_CHUNK * sizeof(heap_chunk));
    if (!segment) {
        munmap(start, bytes);
        return NULL;
    }
    *segment = (heap_segment){.start = start, .bytes = bytes, .room = room};
    weft_list_append(&heap.segments, &segment->in_all);
    if (mode == HEAP_ATTACHED && !place_in_file(segment)) {
        heap_segment_destroy(segment);
        return NULL;
    }
    set_owner(start, bytes, segment);
    return segment;
}

void heap_segment_destroy(heap_segment *segment) {
    for (size_t i = 0; i < heap_chunks_in(segment); i++)
        heap_huge_forget(&segment->chunks[i]);
    weft_list_remove(&segment->in_all);
    set_owner(segment->start, segment->bytes, NULL);
    heap_segment_release(segment);
    munmap(segment->start, segment->bytes);
    heap_next.free(segment);
}

bool heap_chunk_purge(heap_segment *segment, size_t index) {
    int advice = segment->offset ? MADV_REMOVE : MADV_DONTNEED;
    if (madvise(segment->start + index * HEAP_CHUNK, HEAP_CHUNK, advice))
        return false;
    heap_huge_forget(&segment->chunks[index]);
    segment->chunks[index].dirty = 0;
    return true;
}

static void shrink(heap_segment *segment, size_t bytes) {
    for (size_t i = bytes / HEAP_CHUNK; i < heap_chunks_in(segment); i++)
        heap_chunk_purge(segment, i);
    set_owner(segment->start + bytes, segment->bytes - bytes, NULL);
    munmap(segment->start + bytes, segment->bytes - bytes);
    segment->bytes = bytes;
}

// The old addresses are disowned first, since another thread may be given them at once.
static bool move(heap_segment *segment, size_t bytes) {
    char *start = map_aligned(bytes, HEAP_CHUNK);
    if (!start)
        return false;
    set_owner(segment->start, segment->bytes, NULL);
    if (mremap(segment->start, segment->bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) ==
        MAP_FAILED) {
        // It may have unmapped the new addresses, so they are no longer ours to unmap.
        set_owner(segment->start, segment->bytes, segment);
        return false;
    }
    segment->start = start;
    return true;
}

// mremap fails with EFAULT if the program's advice has split the mapping.
static bool grow(heap_segment *segment, size_t bytes) {
    if (bytes > segment->room || !make_leaves(segment->start, bytes))
        return false;
    bool in_place = mremap(segment->start, segment->bytes, bytes, 0) != MAP_FAILED;
    if (!in_place && (errno != ENOMEM || !move(segment, bytes)))
        return false;
    segment->bytes = bytes;
    set_owner(segment->start, bytes, segment);
    return true;
}

bool heap_segment_resize(heap_segment *segment, size_t bytes) {
    if (bytes > segment->bytes)
        return grow(segment, bytes);
    if (bytes < segment->bytes)
        shrink(segment, bytes);
    return true;
}
