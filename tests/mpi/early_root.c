// ranks: 2 5
// local: between hosts, a communicator's first collective waits for all its ranks
// As on MPICH, the ranks that only give in a short broadcast or reduction leave it without waiting
// for the others, also in the call that sets up shared memory.
#include <mpi.h>

#include "check.h"

enum { CALLS = 10, COMMUNICATORS = 150 };

static int rank, ranks;

// The others come to the broadcast only when the root has left it.
static void broadcast_then_send(MPI_Comm comm, int call) {
    int value = rank ? 0 : call;
    if (rank)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    for (int other = 1; !rank && other < ranks; other++)
        MPI_Send(NULL, 0, MPI_BYTE, other, 0, comm);
    CHECK_EQ(value, call);
}

static void reduce_then_send(MPI_Comm comm, int call) {
    double sum = 0;
    for (int other = 1; !rank && other < ranks; other++)
        MPI_Recv(NULL, 0, MPI_BYTE, other, 0, comm, MPI_STATUS_IGNORE);
    MPI_Reduce(&(double){call}, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, comm);
    if (rank)
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm);
    CHECK_EQ(sum, rank ? 0 : call * ranks);
}

static void broadcast_then_nonblocking(MPI_Comm comm, int call) {
    int value = rank ? 0 : call;
    MPI_Request request;
    if (!rank)
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    MPI_Ibarrier(comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank)
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
    CHECK_EQ(value, call);
}

int main(void) {
    static void (*const patterns[])(MPI_Comm, int) = {broadcast_then_send, reduce_then_send,
                                                      broadcast_then_nonblocking};
    static MPI_Comm comms[COMMUNICATORS]; // more than have a segment each
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 0; i < COMMUNICATORS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        for (int call = 0; call < CALLS; call++)
            patterns[i % 3](comms[i], call);
    }
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_free(&comms[i]);
    return MPI_Finalize();
}
