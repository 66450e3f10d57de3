#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "distance.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "harness.h"

enum { TRIES = 4, EXCHANGES = 50, APART = 256 };

static struct page {
    struct {
        _Alignas(APART) atomic_long count;
    } lines[2];
    pthread_barrier_t asleep;
} * page;
static bool crowded;
static int cores[2];

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool open_distance(const char *path, const char *two_cores) {
    crowded = sscanf(two_cores, "%d %d", &cores[0], &cores[1]) == 2;
    int file = open(path, O_RDWR);
    page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page == MAP_FAILED)
        return false;
    close(file);
    if (rank == 0) {
        pthread_barrierattr_t shared;
        pthread_barrierattr_init(&shared);
        pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
        pthread_barrier_init(&page->asleep, &shared, (unsigned)ranks);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return true;
}

// The best of a few tries, since an interrupt can spoil one.
static double bounce_line(void) {
    static long count;
    atomic_long *mine = &page->lines[rank].count, *other = &page->lines[!rank].count;
    double best = 0;
    for (int try = 0; try < TRIES; try++) {
        double start = clock_seconds();
        for (int i = 0; i < EXCHANGES; i++) {
            count++;
            if (rank == 0)
                atomic_store_explicit(mine, count, memory_order_release);
            while (atomic_load_explicit(other, memory_order_acquire) < count)
                continue;
            if (rank == 1)
                atomic_store_explicit(mine, count, memory_order_release);
        }
        double seconds = clock_seconds() - start;
        if (try == 0 || seconds < best)
            best = seconds;
    }
    return best / EXCHANGES / 2 * 1e6;
}

static double bounce_line_pinned(void) {
    cpu_set_t before, pinned;
    CPU_ZERO(&pinned);
    CPU_SET(cores[rank], &pinned);
    sched_getaffinity(0, sizeof before, &before);
    sched_setaffinity(0, sizeof pinned, &pinned);
    double distance = bounce_line();
    sched_setaffinity(0, sizeof before, &before);
    return distance;
}

double measure_distance(void) {
    if (!crowded)
        return rank < 2 ? bounce_line() : 0;
    // The first two ranks borrow a core each, while the rest sleep.
    pthread_barrier_wait(&page->asleep);
    double distance = rank < 2 ? bounce_line_pinned() : 0;
    pthread_barrier_wait(&page->asleep);
    return distance;
}
