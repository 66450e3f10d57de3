// ranks: 8
// In a long run of scans the first ranks get as far ahead of the others as they may. None must
// overwrite an operand that a slower rank has yet to read.
#include <mpi.h>
#include <stdint.h>

#include "check.h"

enum { CALLS_A_ROUND = 900, SECONDS = 2 };

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double end = MPI_Wtime() + SECONDS;
    int64_t step = 0;
    for (int more = 1; more;) {
        for (int i = 0; i < CALLS_A_ROUND; i++, step++) {
            int64_t sum = -1;
            MPI_Scan(&step, &sum, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
            CHECK_EQ(sum, step * (rank + 1));
        }
        more = MPI_Wtime() < end;
        MPI_Allreduce(MPI_IN_PLACE, &more, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
