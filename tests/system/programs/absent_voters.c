// absent_voters HOW: three ranks share a communicator with a process that they have spawned, and
// rank 0 changes its collectives while others leave it. The change must end, and harm nobody.
//
// In the tree from rank 0, the spawned process lies below rank 2. HOW is one of:
//   ended    the spawned process has finalised before the change is proposed;
//   ending   it finalises while the change is proposed;
//   freed    rank 2 frees the communicator while it waits for that process to answer;
//   relay    the spawned process is itself rank 2, and finalises while rank 3 has yet to answer.
//   unmet    more processes were spawned, and all have finalised, some without a word to rank 0.
// The pauses only make these orders likely. Any other order must work too.
#include <mpi.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#include "check.h"

enum { PAUSE_MS = 100 };

static void stay_outside_mpi(int pauses) {
    usleep(pauses * PAUSE_MS * 1000);
}

static void make_progress(int pauses) {
    for (int turn = 0; turn < pauses * PAUSE_MS; turn++) {
        usleep(1000);
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    }
}

static void check_sum(MPI_Comm comm) {
    int size, sum;
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, size);
}

static MPI_Comm join(char **arguments, bool *is_spawned) {
    MPI_Comm other, merged, ordered;
    MPI_Comm_get_parent(&other);
    *is_spawned = other != MPI_COMM_NULL;
    int children = strcmp(arguments[1], "unmet") ? 1 : 12;
    if (!*is_spawned)
        MPI_Comm_spawn(arguments[0], arguments + 1, children, MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                       &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, *is_spawned, &merged);
    int place;
    MPI_Comm_rank(merged, &place);
    if (!strcmp(arguments[1], "relay") && place >= 2)
        place = *is_spawned ? 2 : 3;
    if (children > 1 && place >= 3) // so that neighbours in the tree are strangers
        place = 3 + place * 5 % children;
    MPI_Comm_split(merged, 0, place, &ordered);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&other);
    return ordered;
}

int main(int count, char **arguments) {
    MPI_Init(&count, &arguments);
    const char *how = arguments[1];
    bool is_spawned;
    MPI_Comm comm = join(arguments, &is_spawned);
    int rank;
    MPI_Comm_rank(comm, &rank);
    if (strcmp(how, "unmet"))
        check_sum(comm);

    bool last_is_slow = strcmp(how, "ended") && strcmp(how, "unmet");
    if (rank == 0) {
        make_progress(last_is_slow ? 1 : 4);
        CHECK_EQ(weft_set("allreduce = ring"), MPI_SUCCESS);
    } else if (rank == 2) {
        make_progress(2);
        if (!strcmp(how, "freed"))
            MPI_Comm_free(&comm);
    } else if (rank == 3 && last_is_slow) {
        stay_outside_mpi(4);
        if (strcmp(how, "ending"))
            make_progress(1);
    }
    check_sum(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
