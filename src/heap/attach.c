// The heap's life: from the start of the process, through MPI_Init, to MPI_Finalize.
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <strings.h>
#include <unistd.h>

#include "heap/fork.h"
#include "heap/heap.h"
#include "heap/huge.h"
#include "heap/next.h"
#include "heap/pool.h"
#include "heap/segment.h"

static const char *obstacle = "the heap was not asked for when the program began";
static bool alone; // the program had one thread at the pause

__attribute__((constructor)) static void start(void) {
    const char *wanted = getenv("WEFT_HEAP");
    if (!wanted || strcasecmp(wanted, "shared"))
        return;
    obstacle = heap_find_obstacle();
    if (obstacle)
        return;
    heap_fork_watch();
    heap.mode = HEAP_PRIVATE;
}

static const char *get_obstacle(void) {
    return obstacle;
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return 0;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void pause_heap(void) {
    heap.mode = HEAP_OFF;
    heap_pools_trim();
    alone = count_threads() == 1;
}

// False if the program has given some of the segment another protection, or mapped over it.
static bool is_plain_memory(const heap_segment *segment, FILE *maps) {
    uintptr_t start = (uintptr_t)segment->start, from, to;
    char access[5];
    uint64_t inode;
    rewind(maps);
    while (fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNu64 "%*[^\n]", &from, &to,
                  access, &inode) == 4) {
        bool overlaps = from < start + segment->bytes && to > start;
        if (overlaps && (inode || strcmp(access, "rw-p")))
            return false;
    }
    return true;
}

// Writes the pages that have been touched, which are those in memory or in swap.
static bool write_chunk(const char *start, uint64_t offset, int page_map) {
    const uint64_t present_or_swapped = (uint64_t)3 << 62;
    size_t page = (size_t)getpagesize(), pages = HEAP_CHUNK / page;
    uint64_t entries[HEAP_CHUNK / 4096];
    ssize_t wanted = (ssize_t)(pages * sizeof *entries);
    off_t place = (off_t)((uintptr_t)start / page * sizeof *entries);
    if (pread(page_map, entries, (size_t)wanted, place) != wanted)
        return false;
    for (size_t first = 0, end; first < pages; first = end + 1) {
        for (end = first; end < pages && entries[end] & present_or_swapped;)
            end++;
        ssize_t bytes = (ssize_t)((end - first) * page);
        if (bytes && pwrite(heap.file.descriptor, start + first * page, (size_t)bytes,
                            (off_t)(offset + first * page)) != bytes)
            return false;
    }
    return true;
}

// Chunk by chunk, so that a large block is never there twice.
static void move_into_file(heap_segment *segment, int page_map) {
    uint64_t offset = heap_segment_reserve(segment);
    if (!offset)
        return;
    for (size_t at = 0; at < segment->bytes; at += HEAP_CHUNK) {
        if (write_chunk(segment->start + at, offset + at, page_map) &&
            heap_map_file(segment->start + at, HEAP_CHUNK, offset + at))
            continue;
        if (at)
            heap_abort("no memory to move the program's blocks into the shared heap");
        heap_segment_release(segment);
        return;
    }
    segment->offset = offset;
}

// Nothing may write to a block meanwhile: no signal's handler, nor this thread if its stack is one.
static void adopt_early_blocks(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    FILE *maps = fopen("/proc/self/maps", "re");
    int page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    weft_list_each_of (heap_segment, segment, &heap.segments, in_all) {
        if (maps && segment != heap_segment_of(&all) && is_plain_memory(segment, maps))
            move_into_file(segment, page_map);
    }
    close(page_map);
    if (maps)
        fclose(maps);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void attach(const weft_heap_file *file) {
    int descriptor = heap_fork_keep_file(file->descriptor);
    if (descriptor < 0)
        return;
    heap_huge_start();
    heap_lock_all();
    heap.file = *file;
    heap.file.descriptor = descriptor;
    if (alone)
        adopt_early_blocks();
    heap.mode = HEAP_ATTACHED;
    heap_unlock_all();
    heap_huge_wake();
}

static uint64_t offset_of(const void *memory, size_t bytes) {
    const heap_segment *segment = heap_segment_of(memory);
    if (!segment || !segment->offset)
        return 0;
    size_t distance = (size_t)((const char *)memory - segment->start);
    return bytes <= segment->bytes - distance ? segment->offset + distance : 0;
}

static void detach(void) {
    heap_lock_all();
    heap.mode = HEAP_OFF;
    heap.file = (weft_heap_file){.descriptor = heap.file.descriptor};
    heap_unlock_all();
    heap_huge_wake();
    heap_pools_trim();
}

HEAP_EXPORT const weft_heap_calls weft_heap_library = {.obstacle = get_obstacle,
                                                       .pause = pause_heap,
                                                       .attach = attach,
                                                       .tend = heap_huge_tend,
                                                       .offset = offset_of,
                                                       .detach = detach};
