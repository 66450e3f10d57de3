// incast STEP... Every rank but the first sends to the first, and prints what was scheduled: a line
// of JSON for each step. A step is `alltoallv`, `startall` or `isend`, each repeated until plans
// have had time to arrive; or a rule to put in force. In `pairs` each rank of the lower half sends
// to one of the upper instead. `filters` prints the first rank's filter for each rank.
#include <mpi.h>
#include <string.h>
#include <weft.h>

#include "check.h"

#ifndef BYTES
#define BYTES 16384
#endif

enum { MOST_RANKS = 8, REPETITIONS = 8 };

static const char *const names[] = {"weft_batches", "weft_batches_planned", "weft_plans_made",
                                    "weft_bytes_metered"};
enum { COUNTERS = sizeof names / sizeof *names };

static int rank, size;
static char buffer[BYTES], arrived[MOST_RANKS * BYTES];

static void exchange(const char *form) {
    int none[MOST_RANKS] = {0}, out[MOST_RANKS] = {rank ? BYTES : 0}, in[MOST_RANKS] = {0};
    int offsets[MOST_RANKS], count = 0, persistent = !strcmp(form, "startall");
    MPI_Request requests[MOST_RANKS];
    for (int peer = 0; peer < size; peer++) {
        in[peer] = !rank && peer ? BYTES : 0;
        offsets[peer] = peer * BYTES;
    }
    if (!strcmp(form, "alltoallv")) {
        MPI_Alltoallv(buffer, out, none, MPI_BYTE, arrived, in, offsets, MPI_BYTE, MPI_COMM_WORLD);
        return;
    }
    if (!strcmp(form, "pairs")) {
        int pair[MOST_RANKS] = {0}, lower = rank < size / 2;
        pair[(rank + size / 2) % size] = BYTES;
        MPI_Alltoallv(buffer, lower ? pair : none, none, MPI_BYTE, arrived, lower ? none : pair,
                      none, MPI_BYTE, MPI_COMM_WORLD);
        return;
    }
    for (int peer = 1; !rank && peer < size; peer++)
        (persistent ? MPI_Recv_init : MPI_Irecv)(arrived + offsets[peer], BYTES, MPI_BYTE, peer, 0,
                                                 MPI_COMM_WORLD, &requests[count++]);
    if (rank)
        (persistent ? MPI_Send_init : MPI_Isend)(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                                                 &requests[count++]);
    if (persistent)
        MPI_Startall(count, requests);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    while (persistent && count)
        MPI_Request_free(&requests[--count]);
}

static void report(const char *form) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handles[COUNTERS];
    MPI_T_pvar_session_create(&session);
    for (int i = 0, index, count; i < COUNTERS; i++) {
        int class = i + 1 < COUNTERS ? MPI_T_PVAR_CLASS_COUNTER : MPI_T_PVAR_CLASS_AGGREGATE;
        CHECK(!MPI_T_pvar_get_index(names[i], class, &index));
        MPI_T_pvar_handle_alloc(session, index, NULL, &handles[i], &count);
        MPI_T_pvar_start(session, handles[i]);
    }
    double seconds = 0;
    for (int i = 0; i < REPETITIONS; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        seconds = -MPI_Wtime();
        exchange(form);
        seconds += MPI_Wtime();
    }
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    for (int i = 0; i < COUNTERS; i++) {
        unsigned long long value, sum;
        MPI_T_pvar_read(session, handles[i], &value);
        MPI_Reduce(&value, &sum, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
        if (!rank)
            printf("%s\"%s\": %llu, ", i ? "" : "{", names[i] + strlen("weft_"), sum);
    }
    const char *module;
    CHECK(!weft_get(MPI_COMM_WORLD, 0, "batch", BYTES, &module));
    if (!rank)
        printf("\"module\": \"%s\", \"seconds\": %f}\n", module, seconds);
    MPI_T_pvar_session_free(&session);
}

static void print_filters(void) {
    const char *module;
    for (int peer = 0; !rank && peer < size; peer++) {
        CHECK(!weft_get(MPI_COMM_WORLD, peer, "filter", BYTES, &module));
        puts(module);
    }
}

int main(int argc, char **argv) {
    int level;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 1; i < argc; i++) {
        if (strchr(argv[i], '='))
            CHECK(!weft_comm_set(MPI_COMM_WORLD, argv[i]));
        else if (!strcmp(argv[i], "filters"))
            print_filters();
        else
            report(argv[i]);
    }
    MPI_T_finalize();
    return MPI_Finalize();
}
