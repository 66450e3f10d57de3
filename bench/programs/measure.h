// Timing for the benchmarks' MPI programs, which run unchanged on every MPI.
//
// Each case prints "NAME MICROSECONDS FLOOR_BEFORE FLOOR_AFTER". The floor is the time that a cache
// line takes between the first two ranks, with no MPI involved, or 0 where that has no meaning.
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BATCHES = 7, FLOOR_EXCHANGES = 2000, FLOOR_BYTES = 4096 };
static const double BATCH_SECONDS = 0.004;

__attribute__((unused)) static int rank, ranks;
static _Atomic long *floor_lines;

// Only for two ranks on one machine that have a core each, and both see `folder`. The page is not
// MPI's, which may have been told to share no memory.
static inline void start_floor(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/weft-floor-%d", folder, getpid());
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    int page = open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
    if (page < 0 || ftruncate(page, FLOOR_BYTES))
        MPI_Abort(MPI_COMM_WORLD, 1);
    floor_lines = mmap(NULL, FLOOR_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, page, 0);
    close(page);
    MPI_Barrier(MPI_COMM_WORLD);
    unlink(path);
}

static inline void stop_floor(void) {
    if (floor_lines)
        munmap(floor_lines, FLOOR_BYTES);
}

static inline double measure_floor(void) {
    static long count;
    if (!floor_lines)
        return 0;
    _Atomic long *mine = floor_lines + 32 * rank, *other = floor_lines + 32 * !rank;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < FLOOR_EXCHANGES; i++) {
        count++;
        if (rank == 0)
            atomic_store_explicit(mine, count, memory_order_release);
        while (atomic_load_explicit(other, memory_order_acquire) < count)
            continue;
        if (rank == 1)
            atomic_store_explicit(mine, count, memory_order_release);
    }
    return (MPI_Wtime() - start) / FLOOR_EXCHANGES / 2 * 1e6;
}

// The slowest rank's seconds.
static inline double time_batch(void (*step)(int), int argument, long steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime();
    for (long i = 0; i < steps; i++)
        step(argument);
    seconds = MPI_Wtime() - seconds;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static inline int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return a < b ? -1 : a > b;
}

// Prints the median over batches of a step's time, divided by the `operations` in it. The batches
// that find how many steps to take also warm everything up.
static inline void measure(const char *name, void (*step)(int), int argument, int operations) {
    long steps = 1;
    time_batch(step, argument, 2);
    for (int long_enough = 0; long_enough < 2;) {
        long_enough = time_batch(step, argument, steps) < BATCH_SECONDS ? 0 : long_enough + 1;
        steps *= long_enough ? 1 : 2;
    }
    double before = measure_floor(), seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        seconds[i] = time_batch(step, argument, steps);
    double after = measure_floor();
    qsort(seconds, BATCHES, sizeof *seconds, compare_doubles);
    if (rank == 0)
        printf("%s %.5g %.4g %.4g\n", name, seconds[BATCHES / 2] / (double)steps / operations * 1e6,
               before, after);
}
