// A right program for memcheck: it sends bytes that it never initialised, as padding is, and then
// branches on what other ranks have written to the same buffers, and to memory that it allocated.
#include <mpi.h>
#include <stdbool.h>
#include <string.h>

#include "check.h"

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank;

static void check_filled(const char *memory, size_t bytes, char value) {
    for (size_t i = 0; i < bytes; i += 61)
        CHECK(memory[i] == value);
}

static void reply(char *in, int bytes) {
    char *out = malloc(bytes);
    if (rank == 0) {
        MPI_Send(out, bytes, MPI_BYTE, 1, 0, world);
        MPI_Recv(in, bytes, MPI_BYTE, 1, 0, world, MPI_STATUS_IGNORE);
        check_filled(in, bytes, 7);
    } else {
        MPI_Recv(in, bytes, MPI_BYTE, 0, 0, world, MPI_STATUS_IGNORE);
        MPI_Send(memset(out, 7, bytes), bytes, MPI_BYTE, 0, 0, world);
    }
    free(out);
}

static void swap(int bytes, bool initialised) {
    char *out = malloc(2 * (size_t)bytes), *in = malloc(2 * (size_t)bytes);
    if (initialised)
        memset(out, 9, 2 * (size_t)bytes);
    MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, world);
    if (initialised)
        check_filled(in, 2 * (size_t)bytes, 9);
    free(out);
    free(in);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    for (int bytes = 20; bytes < 3 << 20; bytes *= 7) {
        for (int round = 0; round < 4; round++) {
            char *in = malloc(bytes);
            reply(in, bytes);
            free(in);
            MPI_Alloc_mem(bytes, MPI_INFO_NULL, &in);
            reply(in, bytes);
            MPI_Free_mem(in);
            swap(bytes, false);
            swap(bytes, true);
        }
    }
    return MPI_Finalize();
}
