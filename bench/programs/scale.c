// One rank of bench/scale.py's simulated job: says how long MPI_Init took, and waits to be
// measured.
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static double seconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(void) {
    double start = seconds();
    MPI_Init(NULL, NULL);
    printf("%f\n", seconds() - start);
    fflush(stdout);
    getchar();
    return MPI_Finalize();
}
