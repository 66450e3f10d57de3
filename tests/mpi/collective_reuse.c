// ranks: 2 5
// local: it is about segments of shared memory
// Segments pass from one communicator or request to the next, in whatever state they were left.
#include <string.h>

#include "collective.h"
#include "engine/coll/collective.h"
#include "engine/host/host.h"

enum { LIVES = 60, CALLS = 6, REQUESTS = 3000 };

static int rank, ranks;
static uint64_t seed = 7;

static void sum_once(MPI_Comm comm, int size) {
    double sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    CHECK(sum == size);
}

// Once there are a few segments, no more are made, and so none is given back.
static void check_that_segments_are_reused(void) {
    uint64_t released = weft_host_released();
    for (int life = 0; life < LIVES; life++) {
        MPI_Comm part;
        MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &part);
        sum_once(part, ranks);
        CHECK(!strcmp(weft_collective_latest(newest_comm(), WEFT_ALLREDUCE)->name, "direct"));
        MPI_Comm_free(&part);
    }
    CHECK(weft_host_released() - released < 1 << 20);
}

// Two communicators overlap in time, and come in more shapes than segments are kept for.
static void use_short_lived_communicators(void) {
    MPI_Comm older = MPI_COMM_NULL;
    for (int life = 0; life < LIVES; life++) {
        int cut = (int)random_below(&seed, ranks), turn = (int)random_below(&seed, 2);
        uint64_t own_seed = random_below(&seed, UINT32_MAX);
        MPI_Comm part;
        MPI_Comm_split(MPI_COMM_WORLD, rank < cut, (rank + turn) % ranks, &part);
        circle c = circle_of(part);
        sum_once(part, c.size);
        for (int call = 0; call < CALLS; call++) {
            weft_collective kind = random_below(&own_seed, WEFT_NEIGHBOR_ALLGATHER);
            int form = call % 2 ? BLOCKING : (int)random_below(&own_seed, FORMS);
            try_once(&c, kind, form, call % 3 ? 6 : 9000, &own_seed);
        }
        if (older != MPI_COMM_NULL)
            MPI_Comm_free(&older);
        older = part;
    }
    MPI_Comm_free(&older);
}

// One rank makes more requests than the pool can remember before the others make any. Blocking
// calls must still get segments.
static void make_requests_far_ahead(void) {
    static MPI_Request requests[REQUESTS];
    static int sums[REQUESTS];
    if (rank)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < REQUESTS; i++) {
        sums[i] = i;
        MPI_Allreduce_init(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &requests[i]);
    }
    for (int other = 1; !rank && other < ranks; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD);
    MPI_Startall(REQUESTS, requests);
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    sum_once(copy, ranks);
    CHECK(!strcmp(weft_collective_latest(newest_comm(), WEFT_ALLREDUCE)->name, "direct"));
    MPI_Comm_free(&copy);
    for (int i = 0; i < REQUESTS; i++) {
        CHECK_EQ(sums[i], i * ranks);
        MPI_Request_free(&requests[i]);
    }
}

int main(void) {
    start_collectives();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check_that_segments_are_reused();
    use_short_lived_communicators();
    make_requests_far_ahead();
    stop_collectives();
}
