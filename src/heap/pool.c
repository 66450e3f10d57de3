// A segment is a sequence of runs, each a live block or a free stretch. Their records lie outside
// the segment, so that free memory is never touched and can be given back at any time.
#include "heap/pool.h"

#include <sys/mman.h>

#include "heap/huge.h"

enum { SEGMENT_BYTES = 2 * HEAP_MOST_POOLED, SEGMENT_UNITS = SEGMENT_BYTES / HEAP_UNIT };
enum { POOLS = 16, BINS = 64, BINS_PER_DOUBLING = 4, TRIED_IN_BIN = 4 };

// Idle chunks hold no live block but still have pages. The C library's malloc keeps as much.
enum { MOST_IDLE_CHUNKS = (64 << 20) / HEAP_CHUNK };

// There is a record for each unit. That of a run's first unit is whole, and that of its last has
// `units` and `free`, for the run that follows.
typedef struct heap_run {
    weft_list in_bin;
    heap_segment *segment;
    uint32_t units;
    bool free;
    bool live; // a block starts here
} run;

typedef struct heap_pool {
    _Alignas(WEFT_LINE) pthread_mutex_t mutex;
    uint64_t filled;      // a bit for each bin that is not empty
    weft_list bins[BINS]; // of free runs, by size, with the latest last
    weft_list segments;
    size_t idle_chunks;
} pool;

// The first has the blocks from before MPI_Init, which may have had to stay private. So it serves
// no later ones.
static pool pools[1 + POOLS];
static pool *const early_pool = &pools[0];

static bool is_in_service(const pool *own) {
    return heap.mode == (own == early_pool ? HEAP_PRIVATE : HEAP_ATTACHED);
}

// An odd number, so that arrays of one size do not all fall in the same sets of the caches.
static uint32_t units_for(size_t bytes) {
    return (uint32_t)((bytes + HEAP_UNIT - 1) / HEAP_UNIT) | 1;
}

static int bin_for(uint32_t units) {
    if (units < BINS_PER_DOUBLING)
        return 0;
    int shift = __builtin_clz(BINS_PER_DOUBLING) - __builtin_clz(units);
    return shift * BINS_PER_DOUBLING + (int)(units >> shift) - BINS_PER_DOUBLING;
}

static size_t position_of(const run *own) {
    return (size_t)(own - own->segment->runs) * HEAP_UNIT;
}

static void describe(heap_segment *segment, run *first, uint32_t units, bool free) {
    run *last = first + units - 1;
    first->segment = segment;
    first->units = last->units = units;
    first->free = last->free = free;
    first->live = !free;
}

static void add_free_run(heap_segment *segment, run *first, uint32_t units) {
    if (!units)
        return;
    pool *own = segment->pool;
    int bin = bin_for(units);
    describe(segment, first, units, true);
    if (!(own->filled >> bin & 1))
        weft_list_init(&own->bins[bin]);
    weft_list_append(&own->bins[bin], &first->in_bin);
    own->filled |= (uint64_t)1 << bin;
}

static void remove_free_run(pool *own, run *old) {
    int bin = bin_for(old->units);
    weft_list_remove(&old->in_bin);
    if (weft_list_empty(&own->bins[bin]))
        own->filled &= ~((uint64_t)1 << bin);
}

static run *find_free_run(pool *own, uint32_t units) {
    int bin = bin_for(units);
    if (own->filled >> bin & 1) {
        weft_list *node = own->bins[bin].previous;
        for (int i = 0; i < TRIED_IN_BIN && node != &own->bins[bin]; i++, node = node->previous)
            if (WEFT_CONTAINER(node, run, in_bin)->units >= units)
                return WEFT_CONTAINER(node, run, in_bin);
    }
    uint64_t larger = own->filled >> bin >> 1;
    if (!larger)
        return NULL;
    return WEFT_CONTAINER(own->bins[bin + 1 + __builtin_ctzll(larger)].previous, run, in_bin);
}

static run *free_run_after(const heap_segment *segment, run *first, uint32_t units) {
    run *next = first + units;
    return next < segment->runs + SEGMENT_UNITS && next->free ? next : NULL;
}

// Segments.

static run *add_segment(pool *own) {
    run *runs = mmap(NULL, SEGMENT_UNITS * sizeof *runs, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (runs == MAP_FAILED)
        return NULL;
    heap_lock();
    heap_segment *segment = heap_segment_create(SEGMENT_BYTES, SEGMENT_BYTES, HEAP_CHUNK);
    heap_unlock();
    if (!segment) {
        munmap(runs, SEGMENT_UNITS * sizeof *runs);
        return NULL;
    }
    segment->pool = own;
    segment->runs = runs;
    if (!own->segments.next)
        weft_list_init(&own->segments);
    weft_list_append(&own->segments, &segment->in_pool);
    add_free_run(segment, runs, SEGMENT_UNITS);
    return runs;
}

static bool is_idle(const heap_chunk *chunk) {
    return chunk->dirty && !chunk->used;
}

static bool is_empty(const heap_segment *segment) {
    return segment->runs->free && segment->runs->units == SEGMENT_UNITS;
}

static void remove_segment(pool *own, heap_segment *segment) {
    for (size_t i = 0; i < heap_chunks_in(segment); i++)
        own->idle_chunks -= is_idle(&segment->chunks[i]);
    remove_free_run(own, segment->runs);
    weft_list_remove(&segment->in_pool);
    munmap(segment->runs, SEGMENT_UNITS * sizeof(run));
    heap_segment_destroy(segment);
}

// From the end of the newest segment, which is what is reused last.
static void trim(pool *own, size_t kept_chunks) {
    heap_lock();
    weft_list *node = own->segments.previous;
    while (node != &own->segments && own->idle_chunks > kept_chunks) {
        heap_segment *segment = WEFT_CONTAINER(node, heap_segment, in_pool);
        node = node->previous;
        if (is_empty(segment)) {
            remove_segment(own, segment);
            continue;
        }
        for (size_t i = heap_chunks_in(segment); i-- > 0 && own->idle_chunks > kept_chunks;)
            if (is_idle(&segment->chunks[i]) && heap_chunk_purge(segment, i))
                own->idle_chunks--;
    }
    heap_unlock();
}

// Chunks.

static void add_to_used(heap_chunk *chunk, int32_t bytes) {
    uint32_t used = atomic_load_explicit(&chunk->used, memory_order_relaxed);
    atomic_store_explicit(&chunk->used, used + (uint32_t)bytes, memory_order_relaxed);
}

// Recent segments are where the early huge pages probably are.
static void expect_use(heap_segment *segment, size_t first, size_t end) {
    weft_list *before = segment->in_pool.previous;
    if (before != &segment->pool->segments)
        heap_huge_review(WEFT_CONTAINER(before, heap_segment, in_pool));
    heap_huge_review(segment);
    heap_huge_expect(segment, first, end);
}

// Counts a range of a segment as used. Returns where the last of it that may not be zero ends.
static size_t occupy(heap_segment *segment, size_t start, size_t end) {
    size_t dirty_end = start;
    bool expected = false;
    for (size_t at = start, next; at < end; at = next) {
        size_t index = at / HEAP_CHUNK, base = index * HEAP_CHUNK;
        heap_chunk *chunk = &segment->chunks[index];
        next = WEFT_MIN(end, base + HEAP_CHUNK);
        segment->pool->idle_chunks -= is_idle(chunk);
        add_to_used(chunk, (int32_t)(next - at));
        if (base + chunk->dirty > at)
            dirty_end = WEFT_MIN(next, base + chunk->dirty);
        if (!chunk->dirty && !expected) {
            expect_use(segment, index, (end - 1) / HEAP_CHUNK + 1);
            expected = true;
        }
        chunk->dirty = WEFT_MAX(chunk->dirty, (uint32_t)(next - base));
    }
    return dirty_end;
}

static void vacate(heap_segment *segment, size_t start, size_t end) {
    for (size_t at = start, next; at < end; at = next) {
        heap_chunk *chunk = &segment->chunks[at / HEAP_CHUNK];
        next = WEFT_MIN(end, (at / HEAP_CHUNK + 1) * HEAP_CHUNK);
        add_to_used(chunk, -(int32_t)(next - at));
        segment->pool->idle_chunks += is_idle(chunk);
    }
}

// Blocks.

static pool *lock_own_pool(void) {
    static _Thread_local unsigned turn;
    pool *own = heap.mode == HEAP_PRIVATE ? early_pool : &pools[1 + turn % POOLS];
    if (!pthread_mutex_trylock(&own->mutex))
        return own;
    if (own != early_pool)
        own = &pools[1 + ++turn % POOLS];
    pthread_mutex_lock(&own->mutex);
    return own;
}

static run *cut_block(pool *own, run *room, uint32_t units, size_t alignment) {
    heap_segment *segment = room->segment;
    uint32_t whole = room->units;
    uintptr_t address = (uintptr_t)segment->start + position_of(room);
    uint32_t before = (uint32_t)((-address & (alignment - 1)) / HEAP_UNIT);
    remove_free_run(own, room);
    add_free_run(segment, room, before);
    describe(segment, room + before, units, false);
    add_free_run(segment, room + before + units, whole - before - units);
    return room + before;
}

void *heap_pool_allocate(size_t bytes, size_t alignment, bool zeroed) {
    uint32_t units = units_for(bytes), slack = (uint32_t)((alignment - 1) / HEAP_UNIT);
    pool *own = lock_own_pool();
    run *room = find_free_run(own, units + slack);
    if (!room && is_in_service(own))
        room = add_segment(own);
    if (!room) {
        pthread_mutex_unlock(&own->mutex);
        return NULL;
    }
    run *block = cut_block(own, room, units, alignment);
    size_t start = position_of(block);
    size_t dirty_end = occupy(block->segment, start, start + (size_t)units * HEAP_UNIT);
    char *memory = block->segment->start + start;
    pthread_mutex_unlock(&own->mutex);
    return zeroed ? memset(memory, 0, dirty_end - start) : memory;
}

static run *run_of(const heap_segment *segment, const void *block) {
    run *own = &segment->runs[((const char *)block - segment->start) / HEAP_UNIT];
    if (!own->live)
        heap_abort("a block was freed twice, or did not come from malloc");
    return own;
}

// Frees units that were all or the end of a block, and joins them to their free neighbours.
static void give_back(heap_segment *segment, run *first, uint32_t units) {
    pool *own = segment->pool;
    size_t start = (size_t)(first - segment->runs) * HEAP_UNIT;
    vacate(segment, start, start + (size_t)units * HEAP_UNIT);
    first->live = false;
    run *next = free_run_after(segment, first, units);
    if (next) {
        remove_free_run(own, next);
        units += next->units;
    }
    if (first > segment->runs && first[-1].free) {
        first -= first[-1].units;
        remove_free_run(own, first);
        units += first->units;
    }
    add_free_run(segment, first, units);
    size_t most_idle = is_in_service(own) ? MOST_IDLE_CHUNKS : 0;
    if (own->idle_chunks > most_idle)
        trim(own, most_idle * 3 / 4);
}

void heap_pool_free(heap_segment *segment, void *block) {
    WEFT_HOLD(&segment->pool->mutex);
    run *old = run_of(segment, block);
    give_back(segment, old, old->units);
}

size_t heap_pool_size(const heap_segment *segment, const void *block) {
    return (size_t)run_of(segment, block)->units * HEAP_UNIT;
}

bool heap_pool_resize(heap_segment *segment, void *block, size_t bytes) {
    WEFT_HOLD(&segment->pool->mutex);
    run *own = run_of(segment, block);
    uint32_t before = own->units, units = units_for(bytes);
    if (units <= before) {
        describe(segment, own, units, false);
        if (units < before)
            give_back(segment, own + units, before - units);
        return true;
    }
    run *next = free_run_after(segment, own, before);
    if (!next || before + next->units < units)
        return false;
    uint32_t left = before + next->units - units;
    remove_free_run(segment->pool, next);
    describe(segment, own, units, false);
    add_free_run(segment, own + units, left);
    size_t start = position_of(own);
    occupy(segment, start + (size_t)before * HEAP_UNIT, start + (size_t)units * HEAP_UNIT);
    return true;
}

void heap_pools_trim(void) {
    for (pool *own = pools; own < pools + WEFT_COUNT(pools); own++) {
        WEFT_HOLD(&own->mutex);
        if (own->idle_chunks)
            trim(own, 0);
    }
}

void heap_lock_all(void) {
    for (size_t i = 0; i < WEFT_COUNT(pools); i++)
        pthread_mutex_lock(&pools[i].mutex);
    heap_lock();
}

void heap_unlock_all(void) {
    heap_unlock();
    for (size_t i = 0; i < WEFT_COUNT(pools); i++)
        pthread_mutex_unlock(&pools[i].mutex);
}
