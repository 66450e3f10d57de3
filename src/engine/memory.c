#include "engine/memory.h"

#include <search.h>
#include <sys/sysinfo.h>

#include "engine/host.h"

// Sizes up to LARGEST_PIECE are rounded up to a power of two and cut from slabs, which are kept. A
// larger request has a region to itself. A few of those are kept too once freed, because faulting
// shared pages in costs more than most programs then do with them.
enum { SLAB_BYTES = 1 << 20, LARGEST_PIECE = 1 << 16, SPARES = 8, LARGEST_SPARE = 8 << 20 };

typedef struct {
    char *start;
    size_t bytes;
    uint64_t offset;
    size_t piece;
    size_t cut;   // pieces handed out so far, at least once
    bool taken[]; // for each piece
} region;

typedef struct {
    void *freed; // a stack, linked through the pieces
    region *newest;
} size_class;

static void *regions; // a search tree
static size_class classes[32];
static region *spares[SPARES];
static unsigned next_spare;

int weft_memory_check(size_t bytes) {
    struct sysinfo host;
    if (bytes > LARGEST_SPARE && !sysinfo(&host) &&
        bytes / host.mem_unit > host.totalram + host.totalswap)
        return weft_fail(WEFT_ERR_NO_MEM, "%zu bytes is more memory than this host has", bytes);
    return WEFT_OK;
}

// Address space, not yet usable, that starts at a multiple of `alignment`.
static void *reserve_aligned(size_t bytes, size_t alignment) {
    char *area = mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)area & (alignment - 1);
    if (before)
        munmap(area, before);
    munmap(area + before + bytes, alignment - before);
    return area + before;
}

int weft_memory_map(uint64_t offset, size_t bytes, size_t alignment, char **memory) {
    size_t before = offset % getpagesize(), whole = weft_round_up(before + bytes, getpagesize());
    void *address = NULL;
    if (alignment > (size_t)getpagesize() && !(address = reserve_aligned(whole, alignment)))
        return weft_fail(WEFT_ERR_NO_MEM, "cannot align %zu bytes to %zu: %m", bytes, alignment);
    WEFT_TRY(weft_host_map(offset - before, whole, &address));
    *memory = (char *)address + before;
    return WEFT_OK;
}

void weft_memory_unmap(char *memory, size_t bytes) {
    size_t before = (uintptr_t)memory % getpagesize();
    munmap(memory - before, weft_round_up(before + bytes, getpagesize()));
}

// Regions that overlap count as equal.
static int compare_regions(const void *first, const void *second) {
    const region *a = first, *b = second;
    if ((uintptr_t)a->start + a->bytes <= (uintptr_t)b->start)
        return -1;
    return (uintptr_t)b->start + b->bytes <= (uintptr_t)a->start;
}

static region *region_holding(const void *address) {
    region **found =
        tfind(&(region){.start = (char *)address, .bytes = 1}, &regions, compare_regions);
    return found ? *found : NULL;
}

static int create_region(size_t bytes, size_t piece, size_t alignment, region **made) {
    uint64_t offset;
    char *start = NULL;
    WEFT_TRY(weft_host_reserve(bytes, &offset));
    WEFT_TRY(weft_memory_map(offset, bytes, alignment, &start));
    *made = weft_alloc_zero(1, sizeof(region) + bytes / piece * sizeof(bool));
    **made = (region){start, bytes, offset, piece, 0};
    if (!tsearch(*made, &regions, compare_regions))
        weft_panic("out of memory");
    return WEFT_OK;
}

static void destroy_region(region *old) {
    tdelete(old, &regions, compare_regions);
    weft_memory_unmap(old->start, old->bytes);
    weft_host_discard(old->offset, old->bytes);
    free(old);
}

static int alloc_piece(size_t bytes, void **memory) {
    int power = 64 - __builtin_clzll(bytes - 1);
    size_t piece = (size_t)1 << power;
    size_class *class = &classes[power];
    if (class->freed) {
        *memory = class->freed;
        class->freed = *(void **)*memory;
    } else {
        if (!class->newest || class->newest->cut == SLAB_BYTES / piece)
            WEFT_TRY(create_region(SLAB_BYTES, piece, piece, &class->newest));
        *memory = class->newest->start + class->newest->cut++ * piece;
    }
    region *slab = region_holding(*memory);
    slab->taken[((char *)*memory - slab->start) / piece] = true;
    return WEFT_OK;
}

static region *take_spare(size_t bytes, size_t alignment) {
    for (int i = 0; i < SPARES; i++) {
        region *spare = spares[i];
        if (spare && spare->bytes >= bytes && spare->bytes / 2 < bytes &&
            (uintptr_t)spare->start % alignment == 0) {
            spares[i] = NULL;
            return spare;
        }
    }
    return NULL;
}

int weft_memory_alloc(size_t bytes, size_t alignment, void **memory) {
    alignment = WEFT_MAX(alignment, WEFT_LINE);
    bytes = WEFT_MAX(bytes, alignment);
    if (bytes <= LARGEST_PIECE)
        return alloc_piece(bytes, memory);
    WEFT_TRY(weft_memory_check(bytes));
    bytes = weft_round_up(bytes, getpagesize());
    region *own = take_spare(bytes, alignment);
    if (!own)
        WEFT_TRY(create_region(bytes, bytes, alignment, &own));
    own->taken[0] = true;
    *memory = own->start;
    return WEFT_OK;
}

int weft_memory_free(void *memory) {
    region *home = region_holding(memory);
    size_t distance = home ? (size_t)((char *)memory - home->start) : 0;
    if (!home || distance % home->piece || !home->taken[distance / home->piece])
        return weft_fail(WEFT_ERR_BASE, "%p did not come from MPI_Alloc_mem, or is already freed",
                         memory);
    home->taken[distance / home->piece] = false;
    if (home->piece <= LARGEST_PIECE) {
        size_class *class = &classes[__builtin_ctzll(home->piece)];
        *(void **)memory = class->freed;
        class->freed = memory;
    } else if (home->bytes > LARGEST_SPARE) {
        destroy_region(home);
    } else {
        region **place = &spares[next_spare++ % SPARES];
        if (*place)
            destroy_region(*place);
        *place = home;
    }
    return WEFT_OK;
}

uint64_t weft_memory_offset(const void *memory, size_t bytes) {
    region *home = region_holding(memory);
    if (!home)
        return 0;
    size_t distance = (size_t)((const char *)memory - home->start);
    return bytes <= home->bytes - distance ? home->offset + distance : 0;
}

static void visit_region(const void *node, VISIT order, void *visit) {
    region *each = *(region *const *)node;
    if (order == postorder || order == leaf)
        (*(weft_memory_visitor **)visit)(each->start, each->bytes, &each->offset);
}

void weft_memory_each(weft_memory_visitor *visit) {
    twalk_r(regions, visit_region, &visit);
}
