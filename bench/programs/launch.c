// The least that a job does: starts, exchanges a message, and ends. Prints the larger of the ranks'
// peak resident memory, in MiB.
#include <mpi.h>
#include <stdio.h>

static double peak_mebibytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    double kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        sscanf(line, "VmHWM: %lf", &kibibytes);
    fclose(status);
    return kibibytes / 1024;
}

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double mine = peak_mebibytes(), most;
    MPI_Reduce(&mine, &most, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.2f\n", most);
    MPI_Finalize();
    return 0;
}
