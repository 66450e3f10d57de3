// Timing for the benchmarks' MPI programs, which run unchanged on every MPI.
//
// Each case prints "NAME MICROSECONDS FLOOR_BEFORE FLOOR_AFTER". The floor is the time that a cache
// line takes between the first two ranks, with no MPI involved, or 0 where that has no meaning.
#pragma once

#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCHES = 7, FLOOR_EXCHANGES = 2000 };
static const double BATCH_SECONDS = 0.004;

static int rank, ranks;
static MPI_Win floor_window = MPI_WIN_NULL;
static _Atomic long *floor_lines;

// Only for two ranks that share memory and have a core each.
static inline void start_floor(void) {
    MPI_Aint size;
    int unit;
    char *base;
    MPI_Win_allocate_shared(rank ? 0 : 4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base,
                            &floor_window);
    MPI_Win_shared_query(floor_window, 0, &size, &unit, &base);
    floor_lines = (_Atomic long *)(base + 256 - (size_t)base % 256);
    if (rank == 0)
        memset(base, 0, 4096);
    MPI_Barrier(MPI_COMM_WORLD);
}

static inline void stop_floor(void) {
    if (floor_window != MPI_WIN_NULL)
        MPI_Win_free(&floor_window);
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
    return (a > b) - (a < b);
}

// Prints the median over batches of a step's time, divided by the `operations` in it. The batches
// that find how many steps to take also warm everything up.
static inline void measure(const char *name, void (*step)(int), int argument, int operations) {
    long steps = 1;
    time_batch(step, argument, 2);
    while (time_batch(step, argument, steps) < BATCH_SECONDS ||
           time_batch(step, argument, steps) < BATCH_SECONDS)
        steps *= 2;
    double before = measure_floor(), seconds[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        seconds[i] = time_batch(step, argument, steps);
    double after = measure_floor();
    qsort(seconds, BATCHES, sizeof *seconds, compare_doubles);
    if (rank == 0)
        printf("%s %.5g %.4g %.4g\n", name, seconds[BATCHES / 2] / (double)steps / operations * 1e6,
               before, after);
}
