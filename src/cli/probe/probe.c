// The job that `weft doctor` runs. It has no library path, so it finds Weft only by redirection.
// Every pair of ranks exchanges a message, and the first rank describes the job.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static void exchange_with_all(int rank, int size) {
    for (int step = 1; step < size; step++) {
        int source = (rank + size - step) % size, heard = -1;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &heard, 1, MPI_INT, source, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (heard != source) {
            printf("the message from rank %d to rank %d arrived wrong\n", source, rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
}

int main(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, rank, size;
    MPI_Get_library_version(library, &length);
    if (!strstr(library, "Weft")) {
        printf("the program was not redirected, and loaded %s\n", library);
        return 1;
    }
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    exchange_with_all(rank, size);
    MPI_Finalize();
    if (rank == 0)
        printf("%d ranks loaded Weft by redirection, and each reached all the others\n", size);
    return 0;
}
