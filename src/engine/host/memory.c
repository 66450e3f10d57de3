#include "engine/host/memory.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/base.h"
#include "base/list.h"
#include "base/memcheck.h"
#include "engine/host/fork.h"
#include "engine/host/heap.h"
#include "engine/host/host.h"

// Sizes up to LARGEST_PIECE are rounded up to a power of two, and cut from slabs. A larger request
// has a region to itself.
enum { LARGEST_PIECE = 1 << 20, LEAST_SLAB = 256 << 10, LEAST_PIECES = 8 };
enum { MOST_PIECES = LEAST_SLAB / WEFT_LINE, SIZE_CLASSES = 21 };

// Some empty regions are kept as spares, because faulting their pages in again costs more than most
// programs then do with them. The C library's malloc keeps as much.
enum { MOST_SPARES = 64, MOST_SPARE_BYTES = 64 << 20 };

enum { HUGE_PAGE = 2 << 20 };

typedef struct {
    char *start;
    size_t bytes;
    bool shared;     // it lies in the host's file,
    uint64_t offset; // here
    size_t piece;
    size_t used;                      // pieces
    uint64_t taken[MOST_PIECES / 64]; // a bit for each piece
    weft_list in_all;
    weft_list in_queue; // among the spares, or its size's slabs with room, or in no list
} region;

static void *by_address; // a search tree
static weft_list regions = WEFT_LIST_EMPTY(regions);
static weft_list slabs_with_room[SIZE_CLASSES];
static weft_list spares = WEFT_LIST_EMPTY(spares); // the oldest first
static size_t spare_count, spare_bytes;

int weft_memory_check(size_t bytes) {
    struct sysinfo host;
    if (bytes > MOST_SPARE_BYTES && !sysinfo(&host) &&
        bytes / host.mem_unit > host.totalram + host.totalswap)
        return weft_fail(WEFT_ERR_NO_MEM, "%zu bytes is more memory than this host has", bytes);
    return WEFT_OK;
}

// Address space, not yet usable, that starts `phase` bytes after a multiple of `alignment`.
static void *reserve_aligned(size_t bytes, size_t alignment, size_t phase) {
    char *area = mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    size_t before = (phase - (uintptr_t)area) & (alignment - 1);
    if (before)
        munmap(area, before);
    munmap(area + before + bytes, alignment - before);
    return area + before;
}

void *weft_memory_place_for(uint64_t offset, size_t bytes) {
    return bytes >= HUGE_PAGE ? reserve_aligned(bytes, HUGE_PAGE, offset % HUGE_PAGE) : NULL;
}

static int map_private(size_t bytes, void **address) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (*address ? MAP_FIXED : 0);
    void *mapped = mmap(*address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (mapped == MAP_FAILED)
        return weft_fail(WEFT_ERR_NO_MEM, "cannot map %zu bytes: %m", bytes);
    *address = mapped;
    return WEFT_OK;
}

int weft_memory_map(uint64_t offset, size_t bytes, size_t alignment, char **memory) {
    size_t before = offset % getpagesize(), whole = weft_round_up(before + bytes, getpagesize());
    void *address = NULL;
    if (alignment > (size_t)getpagesize() && !(address = reserve_aligned(whole, alignment, 0)))
        return weft_fail(WEFT_ERR_NO_MEM, "cannot align %zu bytes to %zu: %m", bytes, alignment);
    if (!address && offset)
        address = weft_memory_place_for(offset - before, whole);
    int error =
        offset ? weft_host_map(offset - before, whole, &address) : map_private(whole, &address);
    if (error) {
        if (address)
            munmap(address, whole);
        return error;
    }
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
    region key;
    key.start = (char *)address;
    key.bytes = 1;
    region **found = tfind(&key, &by_address, compare_regions);
    return found ? *found : NULL;
}

static void destroy_region(region *old) {
    WEFT_HOLD(&weft_fork_mutex);
    tdelete(old, &by_address, compare_regions);
    weft_list_remove(&old->in_all);
    weft_memory_unmap(old->start, old->bytes);
    if (old->shared && !weft_forked)
        weft_host_release(old->offset, old->bytes);
    free(old);
}

static void remove_spare(region *spare) {
    weft_list_move(&spare->in_queue, NULL);
    spare_count--;
    spare_bytes -= spare->bytes;
}

static void destroy_oldest_spare(void) {
    region *oldest = WEFT_CONTAINER(spares.next, region, in_queue);
    remove_spare(oldest);
    destroy_region(oldest);
}

void weft_memory_trim(void) {
    while (spare_count)
        destroy_oldest_spare();
}

// A rank can give up only its own spares. So under a limit on file size, those of all the host's
// ranks together take no more than an eighth of it.
static size_t room_for_spares(void) {
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_FSIZE, &limit);
    rlim_t share = limit.rlim_cur / 8 / (rlim_t)weft_host.ranks;
    return WEFT_MIN(share, (rlim_t)MOST_SPARE_BYTES);
}

static void keep_as_spare(region *empty) {
    size_t room = room_for_spares();
    weft_list_move(&empty->in_queue, NULL);
    if (empty->bytes > room) {
        destroy_region(empty);
        return;
    }
    weft_list_append(&spares, &empty->in_queue);
    spare_count++;
    spare_bytes += empty->bytes;
    while (spare_count > MOST_SPARES || spare_bytes > room)
        destroy_oldest_spare();
}

// The smallest spare of `least` to `most` bytes, and the newest of those; or NULL.
static region *take_spare(size_t least, size_t most, size_t alignment) {
    region *best = NULL;
    weft_list_each_of (region, spare, &spares, in_queue) {
        if (spare->bytes < least || spare->bytes > most || (uintptr_t)spare->start % alignment)
            continue;
        best = spare;
        most = spare->bytes;
    }
    if (best)
        remove_spare(best);
    return best;
}

// Zero if the file has no room to spare.
static uint64_t reserve(size_t bytes) {
    if (weft_forked)
        return 0;
    uint64_t offset = weft_host_reserve_if_roomy(bytes);
    if (offset)
        return offset;
    weft_memory_trim();
    return weft_host_reserve_if_roomy(bytes);
}

static int create_region(size_t bytes, size_t alignment, region **made) {
    uint64_t offset = reserve(bytes);
    char *start = NULL;
    int error = weft_memory_map(offset, bytes, alignment, &start);
    if (error && spare_count) { // they may be what fills a limited address space
        weft_memory_trim();
        error = weft_memory_map(offset, bytes, alignment, &start);
    }
    if (error) {
        if (offset)
            weft_host_release(offset, bytes);
        return error;
    }
    region *new = *made = weft_alloc(sizeof *new);
    *new = (region){.start = start, .bytes = bytes, .shared = offset != 0, .offset = offset};
    weft_list_init(&new->in_queue);
    weft_fork_watch();
    WEFT_HOLD(&weft_fork_mutex);
    weft_list_append(&regions, &new->in_all);
    if (!tsearch(new, &by_address, compare_regions))
        weft_panic("out of memory");
    return WEFT_OK;
}

static int empty_region(size_t least, size_t most, size_t alignment, region **found) {
    *found = take_spare(least, most, alignment);
    return *found ? WEFT_OK : create_region(least, alignment, found);
}

static weft_list *slabs_for(size_t piece) {
    weft_list *slabs = &slabs_with_room[__builtin_ctzll(piece)];
    if (!slabs->next)
        weft_list_init(slabs);
    return slabs;
}

static int find_slab(size_t bytes, region **slab) {
    size_t piece = (size_t)1 << (64 - __builtin_clzll(bytes - 1));
    weft_list *slabs = slabs_for(piece);
    if (!weft_list_empty(slabs)) {
        *slab = WEFT_CONTAINER(slabs->previous, region, in_queue);
        return WEFT_OK;
    }
    size_t slab_bytes = WEFT_MAX(LEAST_PIECES * piece, (size_t)LEAST_SLAB);
    WEFT_TRY(empty_region(slab_bytes, slab_bytes, piece, slab));
    (*slab)->piece = piece;
    weft_list_append(slabs, &(*slab)->in_queue);
    return WEFT_OK;
}

static int find_whole_region(size_t bytes, size_t alignment, region **whole) {
    WEFT_TRY(weft_memory_check(bytes));
    bytes = weft_round_up(bytes, getpagesize());
    WEFT_TRY(empty_region(bytes, 2 * bytes, alignment, whole));
    (*whole)->piece = (*whole)->bytes;
    return WEFT_OK;
}

static char *take_piece(region *home) {
    size_t word = 0;
    while (home->taken[word] == UINT64_MAX)
        word++;
    int bit = __builtin_ctzll(~home->taken[word]);
    home->taken[word] |= (uint64_t)1 << bit;
    home->used++;
    if (home->used * home->piece == home->bytes)
        weft_list_move(&home->in_queue, NULL);
    return home->start + (64 * word + bit) * home->piece;
}

int weft_memory_alloc(size_t bytes, size_t alignment, void **memory) {
    alignment = WEFT_MAX(alignment, WEFT_LINE);
    bytes = WEFT_MAX(bytes, alignment);
    region *home;
    if (bytes <= LARGEST_PIECE)
        WEFT_TRY(find_slab(bytes, &home));
    else
        WEFT_TRY(find_whole_region(bytes, alignment, &home));
    *memory = take_piece(home);
    weft_mark_initialised(*memory, bytes); // other ranks may be the ones to fill it
    return WEFT_OK;
}

// False unless a piece that is in use starts at `memory`.
static bool return_piece(region *home, const char *memory) {
    size_t distance = (size_t)(memory - home->start), index = distance / home->piece;
    uint64_t bit = (uint64_t)1 << index % 64;
    if (distance % home->piece || !(home->taken[index / 64] & bit))
        return false;
    home->taken[index / 64] &= ~bit;
    home->used--;
    return true;
}

int weft_memory_free(void *memory) {
    region *home = region_holding(memory);
    if (!home || !return_piece(home, memory))
        return weft_fail(WEFT_ERR_BASE, "%p did not come from MPI_Alloc_mem, or is already freed",
                         memory);
    if (home->used)
        weft_list_move(&home->in_queue, slabs_for(home->piece));
    else
        keep_as_spare(home);
    return WEFT_OK;
}

uint64_t weft_memory_offset(const void *memory, size_t bytes) {
    region *home = region_holding(memory);
    if (!home)
        return weft_heap ? weft_heap->offset(memory, bytes) : 0;
    if (!home->shared)
        return 0;
    size_t distance = (size_t)((const char *)memory - home->start);
    return bytes <= home->bytes - distance ? home->offset + distance : 0;
}

void weft_memory_each(weft_memory_callback *callback) {
    weft_list_each_of (region, each, &regions, in_all)
        if (each->shared)
            callback(each->start, each->bytes, &each->offset);
}

void weft_memory_each_in_use(weft_memory_callback *callback) {
    weft_list_each_of (region, each, &regions, in_all)
        if (each->shared && each->used)
            callback(each->start, each->bytes, &each->offset);
}
