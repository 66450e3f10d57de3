// ranks: 8
// env: WEFT_REORDER=1
// local: it deals its ranks to hosts of its own making
// Ranks are dealt to two hosts in turn, which is the worst order for a ring.
#include <mpi.h>
#include <string.h>

#include "check.h"

enum { RANKS = 8 };

// How many of the ring's links leave their host.
static int crossings(MPI_Comm ring, int host) {
    int size, hosts[RANKS], count = 0;
    MPI_Comm_size(ring, &size);
    MPI_Allgather(&host, 1, MPI_INT, hosts, 1, MPI_INT, ring);
    for (int rank = 0; rank < size; rank++)
        count += hosts[rank] != hosts[(rank + 1) % size];
    return count;
}

static void check_ring(MPI_Comm ring, int host, int expected) {
    int rank, size, around[2];
    MPI_Comm_rank(ring, &rank);
    MPI_Comm_size(ring, &size);
    CHECK_EQ(crossings(ring, host), expected);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, around, 1, MPI_INT, ring);
    CHECK_EQ(around[0], (rank + size - 1) % size);
    MPI_Comm_free(&ring);
}

// `renumbered` says whether the ranks should be, if the call allows it.
static void check_topologies(MPI_Comm parent, int host, int renumbered) {
    int rank;
    MPI_Comm_rank(parent, &rank);
    for (int reorder = 0; reorder < 2; reorder++) {
        MPI_Comm ring;
        for (int size = RANKS - 2; size <= RANKS; size += 2) {
            MPI_Cart_create(parent, 1, &size, (int[]){1}, reorder, &ring);
            CHECK_EQ(ring != MPI_COMM_NULL, rank < size);
            if (rank < size)
                check_ring(ring, host, reorder && renumbered ? 2 : size);
        }
        MPI_Dist_graph_create(parent, 1, &rank, (int[]){1}, (int[]){(rank + 1) % RANKS},
                              (int[]){100}, MPI_INFO_NULL, reorder, &ring);
        check_ring(ring, host, reorder && renumbered ? 2 : RANKS);
    }
}

int main(void) {
    int rank = atoi(getenv("PMI_RANK")), host = rank % 2, asked = getenv("WEFT_REORDER") != NULL;
    setenv("WEFT_HOST", host ? "odd" : "even", 1);
    MPI_Init(NULL, NULL);
    check_topologies(MPI_COMM_WORLD, host, asked);

    // A hint overrides the variable.
    MPI_Info info;
    MPI_Comm hinted, ring;
    MPI_Info_create(&info);
    MPI_Info_set(info, "weft_reorder", asked ? "false" : "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &hinted);
    check_topologies(hinted, host, !asked);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, (int[]){1}, (int[]){(rank + 1) % RANKS},
                          (int[]){100}, info, 1, &ring);
    check_ring(ring, host, asked ? RANKS : 2);
    MPI_Comm_free(&hinted);
    MPI_Info_free(&info);
    MPI_Finalize();
    return 0;
}
