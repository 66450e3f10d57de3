// held: ranks 0 and 1 exchange messages until some rank has moved, and rank 0 then prints the
// longest time between two exchanges, in seconds. The other ranks form a ring.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
#include <weft.h>

// The ranks pause between messages, so that eight of them leave a core or two for the move.
enum { PAIR_PAUSE_MICROSECONDS = 100, RING_PAUSE_MICROSECONDS = 1000, ROUNDS_AFTER_MOVE = 100 };

// Each round passes a word round the group, which in the end tells all of them to stop.
static double circulate(MPI_Comm group, useconds_t pause) {
    int rank, size, rounds_after = 0;
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    double longest = 0, latest = MPI_Wtime();
    for (int stop = 0; !stop; usleep(pause)) {
        rounds_after += weft_topology_epoch();
        stop = rounds_after > ROUNDS_AFTER_MOVE;
        if (rank == 0)
            MPI_Send(&stop, 1, MPI_INT, next, 0, group);
        MPI_Recv(&stop, 1, MPI_INT, previous, 0, group, MPI_STATUS_IGNORE);
        if (rank != 0)
            MPI_Send(&stop, 1, MPI_INT, next, 0, group);
        double now = MPI_Wtime();
        longest = now - latest > longest ? now - latest : longest;
        latest = now;
    }
    return longest;
}

int main(int count, char **words) {
    int rank;
    MPI_Comm group;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2, rank, &group);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("ready");
    double longest = circulate(group, rank < 2 ? PAIR_PAUSE_MICROSECONDS : RING_PAUSE_MICROSECONDS);
    if (rank == 0)
        printf("%f\n", longest);
    return MPI_Finalize();
}
