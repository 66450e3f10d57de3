// shared_use DISTANCES
//
// Each rank exchanges a message with those up to DISTANCES away. Prints the KiB of shared memory
// that the job has then committed.
#include <mpi.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

static long committed_kibibytes(void) {
    for (int descriptor = 3;; descriptor++) {
        char path[64], target[64] = "";
        struct stat status;
        CHECK(descriptor < 1024);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "memfd:weft") &&
            !fstat(descriptor, &status))
            return status.st_blocks / 2;
    }
}

int main(int count, char **words) {
    int rank, ranks;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int distance = 1; distance <= atoi(words[1]); distance++) {
        int from = (rank + ranks - distance) % ranks, got;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + distance) % ranks, 0, &got, 1, MPI_INT, from, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(got, from);
    }
    // A token goes round, on rings that are already there.
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, MPI_INT, (rank + ranks - 1) % ranks, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0)
        printf("%ld\n", committed_kibibytes());
    else
        MPI_Send(NULL, 0, MPI_INT, (rank + 1) % ranks, 1, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
