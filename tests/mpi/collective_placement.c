// ranks: 6
// local: it invents its own hosts, and expects shared memory within each
// env: WEFT_ALLREDUCE=direct WEFT_BCAST=direct
// The table of peers changes under a communicator, as it would if ranks had moved. Its collectives
// must stay right, and the channels' counts must show that only leaders talk between hosts.
#include <string.h>

#include "collective.h"
#include "engine/channel/channel.h"
#include "engine/coll/collective.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"

enum { RANKS = 6, COUNT = 100 };

static circle c;
static weft_comm *comm;
static uint64_t seed = 3;

static bool leads(const char *hosts, int rank) {
    return strchr(hosts, hosts[rank]) == hosts + rank;
}

static void move_to(const char *hosts) {
    for (int peer = 0; peer < RANKS; peer++) {
        if (peer != c.rank)
            weft_peers[peer].locality = hosts[peer] == hosts[c.rank] ? WEFT_HOST : WEFT_REMOTE;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (c.rank == RANKS - 1)
        CHECK(!weft_request_wait(weft_collective_relocate(comm)));
    MPI_Barrier(MPI_COMM_WORLD);
}

// What one call adds to each channel's bytes.
static void count_traffic(weft_collective kind, uint64_t *sent) {
    int values[RANKS * COUNT] = {0};
    for (int peer = 0; peer < RANKS; peer++)
        sent[peer] = weft_channel_to(peer)->bytes;
    if (kind == WEFT_BCAST)
        MPI_Bcast(values, COUNT, MPI_INT, 4, c.comm);
    else if (kind == WEFT_ALLREDUCE)
        MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, c.comm);
    else if (kind == WEFT_ALLGATHER)
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, values, COUNT, MPI_INT, c.comm);
    else
        MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, values, COUNT, MPI_INT, c.comm);
    for (int peer = 0; peer < RANKS; peer++)
        sent[peer] = weft_channel_to(peer)->bytes - sent[peer];
}

static void check_traffic(const char *hosts, weft_collective kind) {
    uint64_t sent[RANKS];
    count_traffic(kind, sent);
    const char *used = weft_collective_latest(comm, kind)->name;
    if (!strcmp(hosts, "aaaaaa")) {
        CHECK(!strcmp(used, "direct"));
        for (int peer = 0; peer < RANKS; peer++)
            CHECK_EQ(sent[peer], peer != c.rank && (kind != WEFT_BCAST || c.rank == 4)
                                     ? COUNT * sizeof(int)
                                     : 0);
    } else if (kind != WEFT_ALLTOALL) {
        CHECK_EQ(!strcmp(used, "hierarchical"), strcmp(hosts, "abcdef") != 0);
        for (int peer = 0; peer < RANKS; peer++)
            CHECK(!sent[peer] || hosts[peer] == hosts[c.rank] ||
                  (leads(hosts, peer) && leads(hosts, c.rank)));
    }
}

int main(void) {
    start_collectives();
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    comm = newest_comm();
    c = circle_of(copy);
    // Every pair gets its link, and the world its segment, while the table is still true.
    for (int distance = 1; distance < RANKS; distance++)
        MPI_Sendrecv(NULL, 0, MPI_INT, (c.rank + distance) % RANKS, 0, NULL, 0, MPI_INT,
                     (c.rank + RANKS - distance) % RANKS, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 8; i++)
        MPI_Barrier(MPI_COMM_WORLD);

    const char *placements[] = {"aaaaaa", "aaabbb", "ababab", "abbbbb",
                                "abcdef", "abccba", "aaaaaa"};
    enum { PLACEMENTS = sizeof placements / sizeof *placements };
    trial standing[PLACEMENTS];
    for (int i = 0; i < PLACEMENTS; i++) {
        move_to(placements[i]);
        for (int turn = 0; turn < FORMS * WEFT_ALLGATHERV; turn++)
            try_once(&c, turn / FORMS, turn % FORMS, 700, &seed);
        standing[i] = draw(&c, WEFT_ALLREDUCE, PERSISTENT, 700, &seed);
        for (int older = 0; older <= i; older++) {
            begin(&standing[older]);
            verify(&standing[older]);
        }
        check_traffic(placements[i], WEFT_BCAST);
        check_traffic(placements[i], WEFT_ALLREDUCE);
        check_traffic(placements[i], WEFT_ALLGATHER);
        check_traffic(placements[i], WEFT_ALLTOALL);
    }
    for (int i = 0; i < PLACEMENTS; i++)
        discard(&standing[i]);
    MPI_Comm_free(&copy);
    stop_collectives();
}
