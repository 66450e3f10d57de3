// ranks: 2 4
// env: HOSTS=aabb
// A change of module may reach a rank before it has made the communicator or persistent request, or
// after it has freed it. Results must stay right, and nothing may be kept for what is gone.
#include <inttypes.h>
#include <stdio.h>
#include <weft.h>

#include "collective.h"
#include "malloc_use.h"

enum { ROUNDS = 50, MOST_STRETCHES = 30, FLAT_BYTES_A_ROUND = 8 };

static int rank, size;

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void); // NOLINT: the sanitizer's own name
#endif

static int64_t heap_in_use(void) {
#ifdef __SANITIZE_ADDRESS__
    return (int64_t)__sanitizer_get_current_allocated_bytes();
#else
    return malloc_bytes_in_use();
#endif
}

static const weft_module *module_of(weft_collective kind, const char *name) {
    return weft_module_named(&weft_collective_slots[kind], name);
}

static void signal_to(int other) {
    MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD);
}

static void await_signal(int other) {
    MPI_Recv(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The last rank is a leaf of the reduction, which it finishes, and frees, before rank 0 proposes.
// Were the others to change modules, they would wait for it for ever.
static void switch_after_a_rank_has_freed(int form) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    weft_comm *comm = newest_comm();
    if (rank == 0)
        CHECK(!weft_request_wait(propose(comm, WEFT_REDUCE, module_of(WEFT_REDUCE, "binomial"))));
    MPI_Barrier(MPI_COMM_WORLD);

    int values[64] = {rank}, sums[64] = {0}, last = size - 1;
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == PERSISTENT)
        MPI_Reduce_init(values, sums, 64, MPI_INT, MPI_SUM, 0, copy, MPI_INFO_NULL, &request);
    if (rank == 0) {
        await_signal(last);
        CHECK(!weft_request_wait(propose(comm, WEFT_REDUCE, module_of(WEFT_REDUCE, "halving"))));
        for (int other = 1; other < last; other++)
            signal_to(other);
    } else if (rank != last) {
        await_signal(0);
    }
    if (form == BLOCKING)
        MPI_Reduce(values, sums, 64, MPI_INT, MPI_SUM, 0, copy);
    else if (form == NONBLOCKING)
        MPI_Ireduce(values, sums, 64, MPI_INT, MPI_SUM, 0, copy, &request);
    else
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    else
        MPI_Comm_free(&copy);
    if (rank == last)
        signal_to(0);
    CHECK_EQ(sums[0], rank ? 0 : size * last / 2);
    MPI_Barrier(MPI_COMM_WORLD);
    if (form == PERSISTENT)
        MPI_Comm_free(&copy);
}

// Rank 0 proposes before the others have begun to make the communicator. If they have made a later
// one meanwhile, they cannot tell it from one that they have freed, and rank 0 must propose again.
static void switch_before_ranks_have_made(bool overtaken) {
    const weft_module *halving = module_of(WEFT_ALLREDUCE, "halving");
    MPI_Comm copy, later = MPI_COMM_NULL;
    MPI_Request request;
    weft_comm *comm = NULL;
    for (int turn = 0; turn < 2; turn++) {
        if (turn == (rank != 0)) {
            MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
            comm = newest_comm();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        if (turn == 0 && overtaken)
            MPI_Comm_dup(MPI_COMM_WORLD, &later);
        MPI_Barrier(MPI_COMM_WORLD);
        if (turn == 0 && rank == 0)
            CHECK(!weft_request_wait(propose(comm, WEFT_ALLREDUCE, halving)));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int call = 0; call < (overtaken ? 4 : 1); call++) {
        int values[64] = {1};
        MPI_Allreduce(MPI_IN_PLACE, values, 64, MPI_INT, MPI_SUM, copy);
        CHECK_EQ(values[0], size);
    }
    CHECK(weft_collective_latest(comm, WEFT_ALLREDUCE) == halving);
    MPI_Comm_free(&copy);
    if (overtaken)
        MPI_Comm_free(&later);
}

// The same for a communicator whose ranks are not evenly spaced, so that the ranks which pass the
// proposal on can know their children only from the proposal.
static void switch_before_relays_have_made(void) {
    const weft_module *halving = module_of(WEFT_ALLREDUCE, "halving");
    MPI_Comm shuffled, copy;
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank == 1 ? size : rank, &shuffled);
    MPI_Request request;
    weft_comm *comm = NULL;
    for (int turn = 0; turn < 2; turn++) {
        if (turn == (rank != 0)) {
            MPI_Comm_idup(shuffled, &copy, &request);
            comm = newest_comm();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        if (turn == 0 && rank == 0)
            CHECK(!weft_request_wait(propose(comm, WEFT_ALLREDUCE, halving)));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    // Had it been withdrawn, it would not be in force until rank 0 had made a call.
    if (rank == 0)
        CHECK(weft_collective_table(comm, WEFT_ALLREDUCE)->choices[0].module == halving);
    MPI_Allreduce(MPI_IN_PLACE, (int[64]){0}, 64, MPI_INT, MPI_SUM, copy);
    CHECK(weft_collective_latest(comm, WEFT_ALLREDUCE) == halving);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&shuffled);
}

// Each of these makes and frees objects. Rank 0 proposes the live rules for every new communicator.

static void churn_unused(void) {
    MPI_Comm copy, part;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_split(MPI_COMM_WORLD, rank < 3, -rank, &part);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&part);
}

static void churn_used(void) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    int values[64] = {1}, sums[64] = {0};
    MPI_Reduce(values, sums, 64, MPI_INT, MPI_SUM, 0, copy);
    MPI_Comm_free(&copy);
    CHECK_EQ(sums[0], rank ? 0 : size);
}

static void churn_batches(void) {
    enum { BLOCK = 20000, MOST_RANKS = 6 };
    static char out[MOST_RANKS * BLOCK], in[MOST_RANKS * BLOCK];
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Alltoall(out, BLOCK, MPI_CHAR, in, BLOCK, MPI_CHAR, copy);
    MPI_Comm_free(&copy);
}

static void churn_intercommunicators(void) {
    MPI_Comm half, both, merged;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !(rank % 2), 0, &both);
    MPI_Intercomm_merge(both, rank % 2, &merged);
    MPI_Comm_free(&half);
    MPI_Comm_free(&both);
    MPI_Comm_free(&merged);
}

static void churn_windows(void) {
    int *cell;
    MPI_Win window;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(*cell, (rank + size - 1) % size);
    MPI_Win_free(&window);
}

// The others have freed the request by the time that rank 0 changes its module.
static void churn_persistent_requests(void) {
    static int round;
    MPI_Request request;
    MPI_Allreduce_init(MPI_IN_PLACE, &round, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &request);
    if (rank != 0)
        MPI_Request_free(&request);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!weft_set(round++ % 2 ? "allreduce = halving" : "allreduce = ring"));
    if (rank == 0)
        MPI_Request_free(&request);
}

// Proposals that are under way hold memory, and each barrier lets them take a step.
static int64_t heap_at_rest(void) {
    for (int step = 0; step < 4; step++)
        MPI_Barrier(MPI_COMM_WORLD);
    return heap_in_use();
}

// A leak shows in every stretch of rounds. Pools and malloc's caches grow only in the first few.
static void check_flat(void (*churn)(void), const char *name) {
    int64_t least_growth = INT64_MAX, before = heap_at_rest();
    int flat = false;
    for (int stretch = 0; stretch < MOST_STRETCHES && !flat; stretch++) {
        for (int round = 0; round < ROUNDS; round++)
            churn();
        int64_t after = heap_at_rest();
        least_growth = WEFT_MIN(least_growth, (after - before) / ROUNDS);
        before = after;
        flat = least_growth < FLAT_BYTES_A_ROUND;
        MPI_Allreduce(MPI_IN_PLACE, &flat, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
    if (!flat)
        fprintf(stderr, "%s: rank %d keeps %" PRId64 " bytes a round\n", name, rank, least_growth);
    CHECK(flat);
}

int main(void) {
    start_collectives();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int form = 0; form < FORMS; form++)
        switch_after_a_rank_has_freed(form);
    switch_before_ranks_have_made(false);
    switch_before_ranks_have_made(true);
    switch_before_relays_have_made();

    CHECK(!weft_set("allreduce = ring; reduce = halving; rma = messages; batch = local"));
    check_flat(churn_unused, "unused communicators");
    check_flat(churn_used, "used communicators");
    check_flat(churn_batches, "batches");
    check_flat(churn_intercommunicators, "intercommunicators");
    check_flat(churn_windows, "windows");
    check_flat(churn_persistent_requests, "persistent requests");
    stop_collectives();
}
