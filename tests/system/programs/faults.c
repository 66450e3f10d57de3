// Rank 1 makes the mistake that the argument names, under the default error handlers.
#include <stdlib.h>
#include <string.h>

#include "mpi/outcome.h"

enum { LONG = 1 << 20 };

static const char *mistake;
static int rank, data[LONG], room[LONG];

static int is(const char *name) {
    return !strcmp(mistake, name);
}

// Receives half of what was sent.
static void truncate_message(int count) {
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    MPI_Message message;
    if (is("Bcast")) {
        MPI_Bcast(data, count >> rank, MPI_INT, 0, world);
    } else if (is("Gather")) {
        MPI_Gather(data, count >> rank, MPI_INT, room, count / 2, MPI_INT, 1, world);
    } else if (rank == 0) {
        MPI_Send(data, count, MPI_INT, 1, 0, world);
    } else if (is("Recv")) {
        MPI_Recv(room, count / 2, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    } else if (is("Sendrecv_replace")) {
        MPI_Sendrecv_replace(room, count / 2, MPI_INT, MPI_PROC_NULL, 0, 0, 0, world,
                             MPI_STATUS_IGNORE);
    } else if (is("Mrecv")) {
        MPI_Mprobe(0, 0, world, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(room, count / 2, MPI_INT, &message, MPI_STATUS_IGNORE);
    } else if (is("Wait")) {
        MPI_Recv_init(room, count / 2, MPI_INT, 0, 0, world, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Irecv(room, count / 2, MPI_INT, 0, 0, world, &request);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    }
}

int main(int count, char **arguments) {
    MPI_Comm copy, stale;
    mistake = arguments[1];
    if (is("early"))
        rank_in(MPI_COMM_WORLD);
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    stale = copy;
    MPI_Comm_free(&copy);
    if (count > 2)
        truncate_message(atoi(arguments[2]));
    if (rank == 1 && is("stale"))
        MPI_Barrier(stale);
    if (rank == 1 && is("rank"))
        MPI_Send(data, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 1 && is("late"))
        MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}
