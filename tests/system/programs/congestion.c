// congestion FORM COMMAND: every rank sends to the first over links that drop packets, by
// `alltoallv` or `isend`, until Weft paces the batches. The first rank then runs COMMAND, which
// should end the congestion, and the batches go on until pacing is off again. It prints the rate
// that was learned, in bytes a second.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

#include "check.h"

enum { MOST_RANKS = 8, BYTES = 64 << 10, PACED_BATCHES = 6 };

static int rank, size;
static char sent[BYTES], arrived[MOST_RANKS][BYTES];

static void gather_by_alltoallv(void) {
    int none[MOST_RANKS] = {0}, out[MOST_RANKS] = {rank ? BYTES : 0};
    int in[MOST_RANKS] = {0}, offsets[MOST_RANKS] = {0};
    for (int peer = 1; !rank && peer < size; peer++) {
        in[peer] = BYTES;
        offsets[peer] = peer * BYTES;
    }
    MPI_Alltoallv(sent, out, none, MPI_BYTE, arrived, in, offsets, MPI_BYTE, MPI_COMM_WORLD);
}

static void gather_by_isend(void) {
    MPI_Request requests[MOST_RANKS];
    int count = 0;
    for (int peer = 1; !rank && peer < size; peer++)
        MPI_Irecv(arrived[peer], BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[count++]);
    if (rank)
        MPI_Isend(sent, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[count++]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

// Returns how many ranks are pacing after it.
static int run_batch(const char *form) {
    static int number;
    number++;
    for (int i = 0; i < BYTES; i++)
        sent[i] = (char)(i * rank + number);
    if (strcmp(form, "isend"))
        gather_by_alltoallv();
    else
        gather_by_isend();
    for (int peer = 1; !rank && peer < size; peer++)
        for (int i = 0; i < BYTES; i++)
            CHECK(arrived[peer][i] == (char)(i * peer + number));
    const char *module;
    CHECK(!weft_get(MPI_COMM_WORLD, 0, "batch", BYTES, &module));
    int pacing = !strcmp(module, "learned");
    MPI_Allreduce(MPI_IN_PLACE, &pacing, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return pacing;
}

static unsigned long long read_level(const char *name) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    int index, count;
    unsigned long long value;
    MPI_T_pvar_session_create(&session);
    CHECK(!MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_LEVEL, &index));
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_read(session, handle, &value);
    MPI_T_pvar_session_free(&session);
    return value;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int paced = 0; paced < PACED_BATCHES;)
        paced = run_batch(argv[1]) == size ? paced + 1 : 0;
    if (!rank) {
        printf("%llu\n", read_level("weft_learned_rate"));
        CHECK_EQ(system(argv[2]), 0); // NOLINT(cert-env33-c)
    }
    while (run_batch(argv[1]))
        continue;
    MPI_T_finalize();
    return MPI_Finalize();
}
