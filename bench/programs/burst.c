// Rank 0 sends a burst of 8-byte messages and then computes. Prints the median time from its first
// send to the last receive, so both ranks must be on one machine.
#include <time.h>

#include "measure.h"

enum { ROUNDS = 15, COMPUTE_MICROSECONDS = 2000 };

// MPI_Wtime may have another origin on each rank.
static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double deliver(int messages) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = microseconds();
    for (int i = 0; i < messages; i++) {
        if (rank == 0)
            MPI_Send(&start, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&start, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    while (rank == 0 && microseconds() < start + COMPUTE_MICROSECONDS)
        continue;
    double taken = microseconds() - start;
    MPI_Bcast(&taken, 1, MPI_DOUBLE, 1, MPI_COMM_WORLD);
    return taken;
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    start_floor("/dev/shm");
    for (int messages = 1; messages <= 64; messages *= 8) {
        double before = measure_floor(), taken[ROUNDS];
        for (int round = 0; round < ROUNDS; round++)
            taken[round] = deliver(messages);
        double after = measure_floor();
        qsort(taken, ROUNDS, sizeof *taken, compare_doubles);
        if (rank == 0)
            printf("burst:%d %.5g %.4g %.4g\n", messages, taken[ROUNDS / 2], before, after);
    }
    stop_floor();
    MPI_Finalize();
    return 0;
}
