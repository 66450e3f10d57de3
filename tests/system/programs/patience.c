// Rank 1 waits for a message while rank 0 waits for a line of input.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int rank, value = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        value = getchar();
        MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        printf("%d\n", getpid());
        fflush(stdout);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("%c\n", value);
    }
    MPI_Finalize();
    return 0;
}
