// Does what its arguments say, in order, on every rank:
//
//   ring      passes a number to the next rank
//   everyone  passes one to every rank
//   flood     sends the next rank more than sockets hold; a later `drain` receives it
//   say       prints a line with the rank and its process id
//   await=F   computes until the file F exists
//   sleep=S   computes for S seconds
//   hang      waits for a message that never comes
//
// With a rank in front, as in 1:sleep=2, the others skip the step.
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { FLOOD = 4000, FLOOD_BYTES = 8000 };

static int rank, size, next, previous;
static MPI_Request requests[FLOOD];
static char payload[FLOOD_BYTES];

static void pass(int distance) {
    int heard, from = (rank + size - distance) % size;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + distance) % size, 0, &heard, 1, MPI_INT, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(heard, from);
}

static void step(const char *what) {
    if (!strcmp(what, "ring")) {
        pass(1);
    } else if (!strcmp(what, "everyone")) {
        for (int distance = 1; distance < size; distance++)
            pass(distance);
    } else if (!strcmp(what, "flood")) {
        for (int i = 0; i < FLOOD; i++)
            MPI_Isend(payload, FLOOD_BYTES, MPI_CHAR, next, 1, MPI_COMM_WORLD, &requests[i]);
    } else if (!strcmp(what, "drain")) {
        static char received[FLOOD_BYTES];
        for (int i = 0; i < FLOOD; i++)
            MPI_Recv(received, FLOOD_BYTES, MPI_CHAR, previous, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
    } else if (!strcmp(what, "say")) {
        printf("%d %d\n", rank, getpid());
        fflush(stdout);
    } else if (!strncmp(what, "await=", 6)) {
        while (access(what + 6, F_OK))
            usleep(5000);
    } else if (!strncmp(what, "sleep=", 6)) {
        usleep((useconds_t)(strtod(what + 6, NULL) * 1e6));
    } else {
        CHECK(!strcmp(what, "hang"));
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int count, char **words) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    for (int i = 1; i < count; i++) {
        char *rest;
        long who = strtol(words[i], &rest, 10);
        if (rest == words[i] || who == rank)
            step(rest + (rest != words[i]));
    }
    MPI_Finalize();
    return 0;
}
