#include "heap/huge.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Linux 5.14 and 6.1. Older headers lack them, and older kernels refuse them.
enum { POPULATE_WRITE = 23, COLLAPSE = 25 };

enum { SMALLEST_PAGE = 4096, MOST_PAGES = HEAP_CHUNK / SMALLEST_PAGE };

// In chunks. Each call of the kernel's waits for all the host's cores, so it is given several.
enum { MOST_EARLY = 32, COPIED_AT_ONCE = 16, MOST_AT_ONCE = 64, AHEAD_PER_CHUNK_BEHIND = 4 };

// The thread rests for longer and longer while nothing happens, and for some times as long as a
// search took that found nothing. What is already written has to be copied into its huge page, so
// that waits until the program has paused in taking new memory.
enum { SHORTEST_REST_NS = 200000, PAUSE_NS = 20000000, LONGEST_REST_NS = 500000000 };
enum { REST_PER_SEARCH = 10 };

// Unless private memory would have had huge pages, that copying gets a hundredth of the time.
enum { REST_PER_COPY = 100 };

static _Atomic bool possible;
static _Atomic bool urgent; // private memory would have huge pages
static bool may_anticipate;
static _Atomic int early_chunks;
static _Atomic uint32_t news; // a futex: set when there is fresh memory to watch

static bool is_on_node(int cpu, unsigned node) {
    char path[80];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/node%u", cpu, node);
    return !access(path, F_OK);
}

// A page goes to the NUMA node that first touches it, so nothing is touched ahead of a program
// whose threads may be on several. OpenMP binds the first thread alone before there are others.
static bool stays_on_one_node(void) {
    if (access("/sys/devices/system/node/node1", F_OK))
        return true;
    cpu_set_t cpus;
    unsigned node;
    if (getenv("OMP_PLACES") || getenv("OMP_PROC_BIND") ||
        sched_getaffinity(0, sizeof cpus, &cpus) || syscall(SYS_getcpu, NULL, &node, NULL))
        return false;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus) && !is_on_node(cpu, node))
            return false;
    return true;
}

static bool system_always_gives_them(void) {
    char setting[64] = "";
    int file = open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY | O_CLOEXEC);
    (void)!read(file, setting, sizeof setting - 1);
    close(file);
    return strstr(setting, "[always]");
}

void heap_huge_insist(void) {
    urgent = true;
}

void heap_huge_start(void) {
    if (system_always_gives_them())
        heap_huge_insist();
    // With no bytes, the kernel only says whether it knows the advice.
    possible = getpagesize() == SMALLEST_PAGE && !madvise(NULL, 0, COLLAPSE);
    may_anticipate = stays_on_one_node();
}

// The kernel collapses only a chunk that has a page. Other threads may use the chunks meanwhile,
// and one that it finds busy stays as it is.
static bool collapse(heap_segment *segment, size_t first, size_t end) {
    char *start = segment->start;
    for (size_t i = first; i < end; i++)
        madvise(start + i * HEAP_CHUNK, SMALLEST_PAGE, POPULATE_WRITE);
    return !madvise(start + first * HEAP_CHUNK, (end - first) * HEAP_CHUNK, COLLAPSE);
}

void heap_huge_wake(void) {
    if (!news && !atomic_exchange(&news, 1))
        syscall(SYS_futex, &news, FUTEX_WAKE_PRIVATE, 1);
}

static bool is_untouched(const heap_chunk *chunk) {
    return !chunk->dirty && chunk->pages == HEAP_SMALL_PAGES;
}

void heap_huge_expect(heap_segment *segment, size_t first, size_t end) {
    if (!segment->offset || !possible)
        return;
    int allowed = segment->pool && may_anticipate ? MOST_EARLY - early_chunks : 0;
    size_t last = first;
    while (last < end && (int)(last - first) < allowed && is_untouched(&segment->chunks[last]))
        last++;
    if (last > first && collapse(segment, first, last)) {
        for (; first < last; first++) {
            segment->chunks[first].pages = HEAP_EARLY_HUGE_PAGE;
            early_chunks++;
        }
    }
    if (first < end)
        heap_huge_wake();
}

// Through the file, since the program may have protected the page.
static bool has_data(uint64_t offset) {
    char page[SMALLEST_PAGE];
    return pread(heap.file.descriptor, page, sizeof page, (off_t)offset) == sizeof page &&
           (*page || memcmp(page, page + 1, sizeof page - 1));
}

void heap_huge_review(heap_segment *segment) {
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (size_t i = 0; early_chunks > MOST_EARLY / 2 && i < heap_chunks_in(segment); i++) {
        uint64_t start = segment->offset + i * HEAP_CHUNK;
        if (segment->chunks[i].pages == HEAP_EARLY_HUGE_PAGE && has_data(start + HEAP_CHUNK / 3) &&
            has_data(start + 2 * HEAP_CHUNK / 3)) {
            segment->chunks[i].pages = HEAP_HUGE_PAGE;
            early_chunks--;
        }
    }
    pthread_setcancelstate(cancel_state, NULL);
}

void heap_huge_forget(heap_chunk *chunk) {
    if (atomic_exchange(&chunk->pages, HEAP_SMALL_PAGES) == HEAP_EARLY_HUGE_PAGE)
        early_chunks--;
}

// The thread.

static bool wants_huge_page(const heap_chunk *chunk) {
    return chunk->pages == HEAP_SMALL_PAGES && chunk->used >= HEAP_CHUNK / 2;
}

// A page from the middle answers for most chunks, at a fraction of the cost.
static bool is_half_written(char *start) {
    unsigned char resident[MOST_PAGES];
    if (mincore(start + HEAP_CHUNK / 2, SMALLEST_PAGE, resident) || !(resident[0] & 1))
        return false;
    if (mincore(start, HEAP_CHUNK, resident))
        return false;
    int count = 0;
    for (int i = 0; i < MOST_PAGES; i++)
        count += resident[i] & 1;
    return count >= MOST_PAGES / 2;
}

static bool is_written(const heap_segment *segment, size_t index) {
    return segment->chunks[index].pages != HEAP_SMALL_PAGES ||
           is_half_written(segment->start + index * HEAP_CHUNK);
}

// Up to `most` chunks from `first`, for as long as they want it. False if the kernel refused.
static bool collapse_wanting(heap_segment *segment, size_t first, size_t most, bool only_written) {
    size_t end = first, limit = WEFT_MIN(first + most, heap_chunks_in(segment));
    while (end < limit && wants_huge_page(&segment->chunks[end]) &&
           (!only_written || is_written(segment, end)))
        end++;
    if (end == first || !collapse(segment, first, end))
        return false;
    while (first < end)
        segment->chunks[first++].pages = HEAP_HUGE_PAGE;
    return true;
}

// A front is where a program that fills memory in order has got to. Having come through so many
// chunks, it will probably go through some times as many more. `streak` counts them.
static bool run_ahead(heap_segment *segment, size_t *streak) {
    bool at_front = false;
    for (size_t i = 0; i < heap_chunks_in(segment); i++) {
        const heap_chunk *chunk = &segment->chunks[i];
        if (chunk->used && is_written(segment, i)) {
            at_front = chunk->pages == HEAP_SMALL_PAGES;
            ++*streak;
            continue;
        }
        size_t ahead = WEFT_MIN(AHEAD_PER_CHUNK_BEHIND * *streak, (size_t)MOST_AT_ONCE);
        *streak = 0;
        if (at_front && wants_huge_page(chunk)) {
            collapse_wanting(segment, i, ahead, false);
            return true;
        }
        at_front = false;
    }
    return false;
}

static bool catch_up(heap_segment *segment) {
    for (size_t i = 0; i < heap_chunks_in(segment); i++) {
        if (wants_huge_page(&segment->chunks[i]) && is_written(segment, i))
            return collapse_wanting(segment, i, COPIED_AT_ONCE, true);
    }
    return false;
}

// Catches up in one place, or runs ahead of every front unless the program wants the lock. Says
// whether it did anything.
static bool tend_segments(bool copying) {
    bool busy = false;
    size_t streak = 0;
    heap_lock();
    weft_list_each_of (heap_segment, segment, &heap.segments, in_all) {
        if (segment->offset)
            busy |= copying ? catch_up(segment) : run_ahead(segment, &streak);
        if (busy && (copying || heap_lock_is_wanted()))
            break;
    }
    heap_unlock();
    return busy;
}

static long count_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t time_used_since(uint64_t began) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
}

// Short rests are not cut shorter, or a program that allocates all the time would keep it awake.
static void rest_for(uint64_t nanoseconds, bool wakeable) {
    struct timespec span = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    if (wakeable)
        syscall(SYS_futex, &news, FUTEX_WAIT_PRIVATE, 0, &span);
    else
        nanosleep(&span, NULL);
}

typedef struct {
    uint64_t rest;
    long faults;          // at the latest growth
    uint64_t grown;       // when that was
    bool behind;          // there may be written chunks with small pages
    uint64_t search_from; // the times before which it does not run ahead,
    uint64_t copy_from;   // or catch up
} pace;

static void take_turn(pace *own) {
    uint64_t now = read_clock(CLOCK_MONOTONIC), began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    long faults = count_faults();
    bool growing = faults - own->faults >= MOST_PAGES / 2;
    if (growing && now >= own->search_from) {
        own->faults = faults;
        own->grown = now;
        own->behind = true;
        if (may_anticipate && tend_segments(false))
            own->rest = SHORTEST_REST_NS;
        else
            own->search_from = now + REST_PER_SEARCH * time_used_since(began);
    }
    // A program that never pauses is caught up with all the same.
    bool overdue = now >= own->copy_from + LONGEST_REST_NS;
    bool paused = now - own->grown >= PAUSE_NS && now >= own->copy_from;
    if (!own->behind || !(paused || overdue))
        return;
    began = read_clock(CLOCK_THREAD_CPUTIME_ID);
    own->behind = tend_segments(true);
    bool hurrying = own->behind && urgent;
    own->copy_from = now + (hurrying ? 0 : REST_PER_COPY * time_used_since(began));
    if (hurrying)
        own->rest = SHORTEST_REST_NS;
}

void *heap_huge_tend(void *unused) {
    pace own = {.rest = LONGEST_REST_NS, .copy_from = read_clock(CLOCK_MONOTONIC)};
    while (possible && heap.mode == HEAP_ATTACHED) {
        rest_for(own.rest, own.rest > 4 * SHORTEST_REST_NS);
        uint64_t longer = WEFT_MIN(own.rest + own.rest / 4, (uint64_t)LONGEST_REST_NS);
        own.rest = atomic_exchange(&news, 0) ? SHORTEST_REST_NS : longer;
        take_turn(&own);
    }
    return unused;
}
