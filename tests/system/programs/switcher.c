// switcher FOLDER: the first four ranks exchange numbered messages, and keep changing the stacks of
// their channels, until FOLDER/stop appears. Any other ranks only wait.
#include <mpi.h>
#include <stdbool.h>
#include <unistd.h>
#include <weft.h>

#include "check.h"

enum { ACTIVE = 4, MOST_WORDS = 40000, ROUNDS_A_CHANGE = 20 };

static const char *const rules[] = {
    "transport = tcp when locality > self; reliability = none",
    "transport = udp when locality > self; reliability = retransmit when locality > self",
    "transport = shm when locality == host; transport = tcp when locality > host; "
    "reliability = none"};

static void exchange(MPI_Comm comm, int rank, int round) {
    static int out[MOST_WORDS], in[MOST_WORDS];
    int words = round % 5 ? 1 + round % 700 : MOST_WORDS, peer = rank ^ (1 + round % 3);
    out[0] = out[words - 1] = round;
    MPI_Sendrecv(out, words, MPI_INT, peer, 0, in, words, MPI_INT, peer, 0, comm,
                 MPI_STATUS_IGNORE);
    CHECK_EQ(in[0], round);
    CHECK_EQ(in[words - 1], round);
}

static void be_active(MPI_Comm comm, int rank) {
    for (int round = 0, stop = false; !stop; round++) {
        exchange(comm, rank, round);
        if (round % ROUNDS_A_CHANGE)
            continue;
        CHECK(!weft_set(rules[(round / ROUNDS_A_CHANGE + rank) % 3]));
        stop = !access("stop", F_OK);
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, comm);
    }
}

int main(int count, char **words) {
    int rank;
    MPI_Comm comm;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(!chdir(words[1]));
    MPI_Comm_split(MPI_COMM_WORLD, rank < ACTIVE, rank, &comm);
    if (rank == 0)
        puts("running");
    if (rank < ACTIVE)
        be_active(comm, rank);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
