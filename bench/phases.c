// phases CYCLES: a program whose phases favour different modules. Ranks 0 and 1 share a host and
// exchange large faces of a noisy field; then rank 0 sends a sparse checkpoint to rank 2 on another.
// Prints each phase's milliseconds in the last cycle, and their sum.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

enum { FACE = 1 << 16, EXCHANGES = 1000, BLOCK = 1 << 14, BLOCKS = 25, WRITER = 2 };

static int rank;
static double face[FACE], ghost[FACE], block[BLOCK];

static void exchange(void) {
    for (int i = 0; i < EXCHANGES && rank != WRITER; i++)
        MPI_Sendrecv(face, FACE, MPI_DOUBLE, !rank, 0, ghost, FACE, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The writer confirms each block.
static void checkpoint(void) {
    for (int i = 0; i < BLOCKS && rank == 0; i++)
        MPI_Sendrecv(block, BLOCK, MPI_DOUBLE, WRITER, 0, NULL, 0, MPI_BYTE, WRITER, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < BLOCKS && rank == WRITER; i++) {
        MPI_Recv(block, BLOCK, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

static double time_phase(const char *name, void (*phase)(void)) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    weft_set_phase(name);
    phase();
    return (MPI_Wtime() - start) * 1000;
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < FACE; i++)
        face[i] = drand48();
    for (int i = 0; i < BLOCK; i++)
        block[i] = drand48() < 0.1 ? drand48() : 0;
    double exchanging = 0, saving = 0;
    for (long cycles = strtol(words[1], NULL, 10); cycles > 0; cycles--) {
        exchanging = time_phase("exchange", exchange);
        saving = time_phase("checkpoint", checkpoint);
    }
    if (rank == 0)
        printf("exchange %g\ncheckpoint %g\ncycle %g\n", exchanging, saving, exchanging + saving);
    MPI_Finalize();
    return 0;
}
