// Prints the floor of measure.h, for benchmarks that cannot measure it themselves.
#include "measure.h"

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    start_floor("/dev/shm");
    measure_floor(); // wakes the cores
    double floor = measure_floor();
    if (rank == 0)
        printf("%.4g\n", floor);
    stop_floor();
    MPI_Finalize();
    return 0;
}
