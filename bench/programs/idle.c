// Prints the percentage of a core that a rank uses while it waits a second for a message.
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        clock_t used = clock();
        double start = MPI_Wtime();
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("%.2f\n", 100.0 * (double)(clock() - used) / CLOCKS_PER_SEC / (MPI_Wtime() - start));
    } else if (rank == 1) {
        sleep(1);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
