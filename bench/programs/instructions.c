// Rank 0 sends 8 bytes, and rank 1 receives them once they are there, so that nobody waits inside
// MPI. Callgrind counts what `counted` runs. Prints how often that was.
#include "measure.h"

enum { WARM = 1000, COUNTED = 1000 };

static void pass(void) {
    static long value;
    if (rank == 0)
        MPI_Send(&value, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(&value, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

__attribute__((noinline)) static void counted(void) {
    pass();
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    start_floor("/dev/shm");
    for (int i = 0; i < WARM; i++) {
        pass();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (long turn = rank; turn < 2L * COUNTED; turn += 2) {
        while (atomic_load(floor_lines) != turn)
            continue;
        counted();
        atomic_store(floor_lines, turn + 1);
    }
    if (rank == 0)
        printf("%d\n", COUNTED);
    stop_floor();
    MPI_Finalize();
    return 0;
}
