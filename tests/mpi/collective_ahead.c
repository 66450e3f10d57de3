// ranks: 8
// local: it is about segments of shared memory
// In calls whose data goes one way, ranks run ahead of each other. None may overwrite what a slower
// one has yet to read.
#include <mpi.h>

#include "check.h"

enum { CALLS = 40000, MOST_WORDS = 16 };

int main(void) {
    int rank, ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    // One word lies in a flag, and the most in a slab.
    for (int words = 1; words <= MOST_WORDS; words *= MOST_WORDS) {
        for (long call = 0; call < CALLS / words; call++) {
            long own[MOST_WORDS] = {call}, sum[MOST_WORDS];
            MPI_Scan(own, sum, words, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
            CHECK_EQ(sum[0], call * (rank + 1));
        }
        for (long call = 0; call < CALLS / words; call++) {
            long own[MOST_WORDS] = {call}, sum[MOST_WORDS] = {0};
            int root = (int)(call / 100 % ranks);
            MPI_Reduce(own, sum, words, MPI_LONG, MPI_SUM, root, MPI_COMM_WORLD);
            CHECK_EQ(sum[0], rank == root ? call * ranks : 0);
        }
    }
    return MPI_Finalize();
}
