// Cases under MPI_THREAD_MULTIPLE: threads.PATTERN.(one|four)[.own-comm]
#include <pthread.h>

#include "harness.h"

enum { MOST_THREADS = 4 };

static struct lane {
    pthread_t thread;
    MPI_Comm comm;
    int tag;
    double *out, *in;
} lanes[MOST_THREADS];
static int thread_count;
static long batch_steps;
static bool reduces;

static void exchange(const struct lane *lane, long step) {
    MPI_Request requests[2];
    MPI_Irecv(lane->in, length, MPI_DOUBLE, left, lane->tag, lane->comm, &requests[0]);
    write_ramp(lane->out, length, start_at(rank, step) + lane->tag);
    MPI_Isend(lane->out, length, MPI_DOUBLE, right, lane->tag, lane->comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    read_ramp(lane->in, length, start_at(left, step) + lane->tag);
}

static void allreduce(const struct lane *lane, long step) {
    write_ramp(lane->out, length, start_at(rank, step));
    MPI_Allreduce(lane->out, lane->in, length, MPI_DOUBLE, MPI_MAX, lane->comm);
    read_ramp(lane->in, length, start_at(ranks - 1, step));
}

static void *run_lane(void *lane) {
    for (long step = step_number; step < step_number + batch_steps; step++) {
        if (reduces)
            allreduce(lane, step);
        else
            exchange(lane, step);
    }
    return NULL;
}

static void run_lanes(long steps) {
    batch_steps = steps;
    for (int i = 1; i < thread_count; i++)
        pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]);
    run_lane(&lanes[0]);
    for (int i = 1; i < thread_count; i++)
        pthread_join(lanes[i].thread, NULL);
    step_number += steps;
}

void time_threads(void) {
    enum { GAP = 16 }; // doubles, so that no two threads share a cache line
    thread_count = has_word("four") ? MOST_THREADS : 1;
    reduces = has_word("allreduce");
    bool own_comm = has_word("own-comm");
    size_t stride = (size_t)length + GAP;
    make_buffers(MOST_THREADS * stride);
    for (int i = 0; i < thread_count; i++) {
        size_t at = (size_t)i * stride;
        lanes[i] = (struct lane){.comm = MPI_COMM_WORLD, .tag = i, .out = out + at, .in = in + at};
        if (own_comm)
            MPI_Comm_dup(MPI_COMM_WORLD, &lanes[i].comm);
    }
    measure_batches(run_lanes);
    for (int i = 0; own_comm && i < thread_count; i++)
        MPI_Comm_free(&lanes[i].comm);
}
