#include "heap/huge.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Linux 5.14 and 6.1. Older headers lack them, and older kernels refuse them.
enum { POPULATE_WRITE = 23, COLLAPSE = 25 };

enum { MOST_EARLY_CHUNKS = (64 << 20) / HEAP_CHUNK, MOST_CHUNKS_AHEAD = (128 << 20) / HEAP_CHUNK };
enum { SMALLEST_PAGE = 4096, MOST_PAGES = HEAP_CHUNK / SMALLEST_PAGE };

// The thread rests for longer and longer while nothing happens. It also rests for so many times as
// long as a search took that found nothing, or that the kernel could not satisfy.
enum { SHORTEST_REST_NS = 250000, LONGEST_REST_NS = 500000000, REST_PER_SEARCH = 100 };

static _Atomic bool possible;
static bool may_anticipate;
static _Atomic int early_chunks;
static _Atomic uint32_t news; // a futex: set when there is fresh memory to watch

static bool is_on_node(int cpu, unsigned node) {
    char path[80];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/node%u", cpu, node);
    return !access(path, F_OK);
}

// A page goes to the NUMA node that first touches it, so nothing is touched ahead of a program whose
// threads may be on several. OpenMP binds the first thread alone before there are others.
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

void heap_huge_start(void) {
    // With no bytes, the kernel only says whether it knows the advice.
    possible = getpagesize() == SMALLEST_PAGE && !madvise(NULL, 0, COLLAPSE);
    may_anticipate = stays_on_one_node();
}

// The kernel collapses only a chunk that has a page. Other threads may use the chunk meanwhile.
static bool collapse(heap_segment *segment, size_t index) {
    char *start = segment->start + index * HEAP_CHUNK;
    return !madvise(start, SMALLEST_PAGE, POPULATE_WRITE) && !madvise(start, HEAP_CHUNK, COLLAPSE);
}

void heap_huge_wake(void) {
    if (!news && !atomic_exchange(&news, 1))
        syscall(SYS_futex, &news, FUTEX_WAKE_PRIVATE, 1);
}

void heap_huge_expect(heap_segment *segment, size_t index, bool untouched) {
    heap_chunk *chunk = &segment->chunks[index];
    if (!segment->offset || !possible || chunk->pages != HEAP_SMALL_PAGES)
        return;
    bool early = untouched && may_anticipate && early_chunks < MOST_EARLY_CHUNKS;
    if (early && collapse(segment, index)) {
        chunk->pages = HEAP_EARLY_HUGE_PAGE;
        early_chunks++;
    } else if (untouched || !segment->pool) {
        heap_huge_wake();
    }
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

// Lets the program's threads have the lock. False if the search must begin again.
static bool give_way(void) {
    if (!heap_lock_is_wanted())
        return true;
    uint64_t departures = heap.departures;
    heap_unlock();
    nanosleep(&(struct timespec){.tv_nsec = SHORTEST_REST_NS}, NULL);
    heap_lock();
    return heap.mode == HEAP_ATTACHED && heap.departures == departures;
}

typedef enum { NOTHING_FOUND, COLLAPSED, INTERRUPTED, REFUSED } outcome;

// A program that has come through so many chunks in a row will probably go through as many more.
static outcome tend_segment(heap_segment *segment) {
    outcome result = NOTHING_FOUND;
    size_t streak = 0, ahead = 0;
    for (size_t i = 0; i < heap_chunks_in(segment); i++) {
        heap_chunk *chunk = &segment->chunks[i];
        if (wants_huge_page(chunk)) {
            bool written = is_half_written(segment->start + i * HEAP_CHUNK);
            if (written && may_anticipate)
                ahead = 1 + WEFT_MIN(2 * (streak + 1), (size_t)MOST_CHUNKS_AHEAD);
            if (written || ahead) {
                if (collapse(segment, i)) {
                    chunk->pages = HEAP_HUGE_PAGE;
                    result = COLLAPSED;
                } else if (errno != EAGAIN) {
                    return REFUSED;
                }
            }
        }
        ahead -= ahead > 0;
        streak = chunk->pages == HEAP_SMALL_PAGES ? 0 : streak + 1;
        if (!give_way())
            return INTERRUPTED;
    }
    return result;
}

static outcome tend_segments(void) {
    outcome result = NOTHING_FOUND;
    heap_lock();
    for (weft_list *node = heap.segments.next; node != &heap.segments; node = node->next) {
        heap_segment *segment = WEFT_CONTAINER(node, heap_segment, in_all);
        outcome own = segment->offset ? tend_segment(segment) : NOTHING_FOUND;
        if (own == COLLAPSED || own == INTERRUPTED)
            result = own;
        if (own == INTERRUPTED)
            break;
    }
    heap_unlock();
    return result;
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

// Short rests are not cut shorter, or a program that allocates all the time would keep it awake.
static void rest_for(uint64_t nanoseconds, bool wakeable) {
    struct timespec span = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    if (wakeable)
        syscall(SYS_futex, &news, FUTEX_WAIT_PRIVATE, 0, &span);
    else
        nanosleep(&span, NULL);
}

void *heap_huge_tend(void *unused) {
    uint64_t rest = LONGEST_REST_NS, search_from = 0;
    long faults_seen = 0;
    while (possible && heap.mode == HEAP_ATTACHED) {
        rest_for(rest, rest > 4 * SHORTEST_REST_NS);
        bool fresh = atomic_exchange(&news, 0);
        rest = fresh ? SHORTEST_REST_NS : WEFT_MIN(rest + rest / 4, (uint64_t)LONGEST_REST_NS);
        long faults = count_faults();
        if (faults - faults_seen < MOST_PAGES / 2 || read_clock(CLOCK_MONOTONIC) < search_from)
            continue;
        uint64_t began = read_clock(CLOCK_THREAD_CPUTIME_ID);
        outcome result = tend_segments();
        if (result != INTERRUPTED)
            faults_seen = faults;
        uint64_t spent = read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
        if (result == NOTHING_FOUND)
            search_from = read_clock(CLOCK_MONOTONIC) + REST_PER_SEARCH * spent;
        else
            rest = SHORTEST_REST_NS;
    }
    return unused;
}
