// sums COUNT [RULES]: runs collectives on vectors of COUNT doubles whose sums round, and checks
// them. Then it asks for RULES and runs them again. For each time it prints a hash of all results.
#include <math.h>
#include <mpi.h>
#include <string.h>
#include <weft.h>

#include "check.h"

static int rank, ranks, count;
static uint64_t hash;

static double given(int from, int index) {
    return 1.0 / (3 + (7 * from + index) % 101);
}

// `values` are the sums over the first `from` ranks, from element `first` on.
static void check_sums(const double *values, int from, int first, int length) {
    for (int i = 0; i < length; i++) {
        double sum = 0;
        for (int other = 0; other < from; other++)
            sum += given(other, first + i);
        CHECK(fabs(values[i] - sum) < 1e-11);
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        hash = (hash + bits) * 0x9e3779b97f4a7c15;
    }
}

static void move_blocks(double *out, double *in) {
    int each = count / ranks;
    MPI_Alltoall(out, each, MPI_DOUBLE, in, each, MPI_DOUBLE, MPI_COMM_WORLD);
    for (int i = 0; i < each * ranks; i++)
        CHECK(in[i] == given(i / each, rank * each + i % each));
    MPI_Allgather(out, each, MPI_DOUBLE, in, each, MPI_DOUBLE, MPI_COMM_WORLD);
    for (int i = 0; i < each * ranks; i++)
        CHECK(in[i] == given(i / each, i % each));
    MPI_Bcast(rank == ranks - 1 ? out : in, count, MPI_DOUBLE, ranks - 1, MPI_COMM_WORLD);
    for (int i = 0; rank != ranks - 1 && i < count; i++)
        CHECK(in[i] == given(ranks - 1, i));
}

static void run_all(double *out, double *in) {
    hash = 0;
    for (int length = count; length; length /= 64) {
        MPI_Allreduce(out, in, length, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        check_sums(in, ranks, 0, length);
        MPI_Reduce(out, in, length, MPI_DOUBLE, MPI_SUM, ranks - 2, MPI_COMM_WORLD);
        check_sums(in, ranks, 0, rank == ranks - 2 ? length : 0);
    }
    MPI_Request request;
    MPI_Iallreduce(out, in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_sums(in, ranks, 0, count);
    MPI_Scan(out, in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    check_sums(in, rank + 1, 0, count);
    MPI_Reduce_scatter_block(out, in, count / ranks, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    check_sums(in, ranks, rank * (count / ranks), count / ranks);
    move_blocks(out, in);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &hash, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%016llx\n", (unsigned long long)hash);
}

int main(int words, char **word) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    count = atoi(word[1]);
    double *out = calloc(count, sizeof *out), *in = calloc(count, sizeof *in);
    for (int i = 0; i < count; i++)
        out[i] = given(rank, i);
    run_all(out, in);
    if (words > 2) {
        weft_comm_set(MPI_COMM_WORLD, word[2]);
        run_all(out, in);
    }
    free(out);
    free(in);
    MPI_Finalize();
}
