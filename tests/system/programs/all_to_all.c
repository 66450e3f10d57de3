// all_to_all BYTES: every rank exchanges so much with every other, in three ways. Rank 0 then
// prints the bytes of the host's shared file, and the sum of the ranks' proportional memory and
// page tables.
#include <mpi.h>

#include "footprint.h"

static const MPI_Comm world = MPI_COMM_WORLD;

int main(int count, char **words) {
    int rank, ranks, bytes = atoi(words[1]);
    MPI_Init(&count, &words);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    char *in = malloc((size_t)ranks * bytes), *out = memset(malloc(bytes), rank, bytes);
    int *counts = malloc(ranks * sizeof(int)), *starts = malloc(ranks * sizeof(int));
    int *zeros = calloc(ranks, sizeof(int));
    MPI_Request *requests = malloc(2 * ranks * sizeof *requests);
    for (int other = 0; other < ranks; other++) {
        counts[other] = bytes;
        starts[other] = other * bytes;
    }
    for (int round = 0; round < 3; round++) {
        memset(in, rank, (size_t)ranks * bytes);
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, in, bytes, MPI_BYTE, world);
        MPI_Alltoallv(out, counts, zeros, MPI_BYTE, in, counts, starts, MPI_BYTE, world);
        for (int other = 0; other < ranks; other++)
            MPI_Irecv(in + starts[other], bytes, MPI_BYTE, other, 0, world, &requests[other]);
        for (int other = 0; other < ranks; other++)
            MPI_Isend(out, bytes, MPI_BYTE, other, 0, world, &requests[ranks + other]);
        MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
        for (int other = 0; other < ranks; other++)
            CHECK_EQ(in[starts[other] + bytes - 1], (char)other);
    }
    MPI_Barrier(world);
    footprint own = measure_footprint();
    long held = kilobytes_in("/proc/self/smaps_rollup", "Pss:") * 1024 + own.page_tables, sum;
    MPI_Reduce(&held, &sum, 1, MPI_LONG, MPI_SUM, 0, world);
    if (rank == 0)
        printf("%ld %ld\n", own.shared_file, sum);
    MPI_Barrier(world);
    free(in);
    free(out);
    free(counts);
    free(starts);
    free(zeros);
    free(requests);
    return MPI_Finalize();
}
