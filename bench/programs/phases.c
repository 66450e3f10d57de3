// phases WARM_UP CYCLES: a program whose phases favour different modules. Ranks 0 and 1 share a
// host and exchange large faces of a noisy field; then rank 0 sends a sparse checkpoint to rank 2
// on another. Prints as measure.h does, in milliseconds, for each cycle after those that warm up.
#include <stdio.h>
#include <stdlib.h>
#include <weft.h>

enum { FACE = 1 << 16, EXCHANGES = 500, BLOCK = 1 << 14, BLOCKS = 12, WRITER = 2 };

static int rank;
static double face[FACE], ghost[FACE], block[BLOCK];

static void exchange(void) {
    for (int i = 0; i < EXCHANGES && rank != WRITER; i++)
        MPI_Sendrecv(face, FACE, MPI_DOUBLE, !rank, 0, ghost, FACE, MPI_DOUBLE, !rank, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The writer confirms each block.
static void checkpoint(void) {
    for (int i = 0; i < BLOCKS && rank == 0; i++)
        MPI_Sendrecv(block, BLOCK, MPI_DOUBLE, WRITER, 0, NULL, 0, MPI_BYTE, WRITER, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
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
    for (long cycle = -strtol(words[1], NULL, 10); cycle < strtol(words[2], NULL, 10); cycle++) {
        double exchanging = time_phase("exchange", exchange);
        double saving = time_phase("checkpoint", checkpoint);
        if (rank == 0 && cycle >= 0)
            printf("exchange %g 0 0\ncheckpoint %g 0 0\n", exchanging, saving);
    }
    MPI_Finalize();
    return 0;
}
