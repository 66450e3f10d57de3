// neighbour BYTES PAUSE_MICROSECONDS STEPS: at each step a rank pauses, in place of computing, and
// exchanges BYTES with the rank opposite. Prints "ready", and at the end the seconds taken.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank, ranks;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (count != 4)
        MPI_Abort(MPI_COMM_WORLD, 2);
    int bytes = atoi(words[1]), peer = (rank + ranks / 2) % ranks;
    char *buffer = calloc(2, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("ready");
        fflush(stdout);
    }
    double start = MPI_Wtime();
    for (int step = atoi(words[3]); step > 0; step--) {
        usleep(atoi(words[2]));
        MPI_Sendrecv(buffer, bytes, MPI_BYTE, peer, 0, buffer + bytes, bytes, MPI_BYTE, peer, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%f\n", MPI_Wtime() - start);
    free(buffer);
    return MPI_Finalize();
}
