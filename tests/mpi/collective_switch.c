// ranks: 2 5
// env: HOSTS=ababc
// Random ranks move a communicator to random modules 1,000 times, at times several at once, while
// nonblocking and persistent collectives are in flight and ranks run ahead of each other. Every
// result is checked, and so is that all ranks served each call with the same module.
#include <string.h>
#include <unistd.h>

#include "collective.h"

enum { SWITCHES = 1000, IN_FLIGHT = 4, STANDING = 3 };

static const weft_collective kinds[] = {WEFT_ALLREDUCE,     WEFT_BCAST,  WEFT_ALLTOALL,
                                        WEFT_BARRIER,       WEFT_REDUCE, WEFT_ALLGATHER,
                                        WEFT_REDUCE_SCATTER};

static circle c;
static weft_comm *comm;
static uint64_t seed = 7, history; // the second is a hash of the modules used
static int changes_seen;

static weft_collective random_kind(void) {
    return kinds[random_below(&seed, sizeof kinds / sizeof *kinds)];
}

static trial random_trial(weft_collective kind, int form) {
    return draw(&c, kind, form, random_below(&seed, 16) ? 40 : 10000, &seed);
}

static void blocking_call(weft_collective kind) {
    static const weft_module *before[WEFT_COLLECTIVES];
    trial t = random_trial(kind, BLOCKING);
    begin(&t);
    verify(&t);
    discard(&t);
    if (!t.length || t.uneven) // it may be empty, and then no module serves it
        return;
    const weft_module *used = weft_collective_latest(comm, kind);
    history = weft_mix(history + weft_module_position(&weft_collective_slots[kind], used));
    changes_seen += used != before[kind];
    before[kind] = used;
}

static void switch_under_traffic(void) {
    static weft_request *proposals[2 * SWITCHES];
    int proposed = 0;
    trial flying[IN_FLIGHT], standing[STANDING];
    for (int i = 0; i < STANDING; i++)
        standing[i] = random_trial(kinds[i], PERSISTENT);
    for (int turn = 0; turn < SWITCHES + IN_FLIGHT; turn++) {
        trial *t = &flying[turn % IN_FLIGHT];
        if (turn >= IN_FLIGHT) {
            verify(t);
            discard(t);
        }
        if (turn >= SWITCHES)
            continue;
        weft_collective kind = random_kind();
        const weft_slot *slot = &weft_collective_slots[kind];
        for (int rivals = random_below(&seed, 4) ? 1 : 2; rivals; rivals--) {
            const weft_module *module = slot->modules[random_below(&seed, slot->count)];
            bool moves = !random_below(&seed, 50);
            if ((int)random_below(&seed, c.size) == c.rank)
                proposals[proposed++] =
                    moves ? weft_collective_relocate(comm) : propose(comm, kind, module);
        }
        if ((int)random_below(&seed, 50 * (uint64_t)c.size) == c.rank)
            usleep(1000);
        *t = random_trial(kind, NONBLOCKING);
        begin(t);
        trial *again = &standing[turn % STANDING];
        begin(again);
        if (random_below(&seed, 2))
            blocking_call(random_kind());
        verify(again);
        if (!random_below(&seed, 20)) {
            discard(again);
            *again = random_trial(kinds[turn % STANDING], PERSISTENT);
        }
    }
    for (int i = 0; i < proposed; i++)
        CHECK(!weft_request_wait(proposals[i]));
    for (int i = 0; i < STANDING; i++)
        discard(&standing[i]);
    uint64_t first = history;
    MPI_Bcast(&first, 1, MPI_UINT64_T, 0, c.comm);
    CHECK_EQ(history, first);
    CHECK(changes_seen > SWITCHES / 10);
}

// The others are waiting on another communicator, and hold nobody up.
static void switch_while_idle(void) {
    trial standing = draw(&c, WEFT_ALLREDUCE, PERSISTENT, 1 << 16, &seed);
    begin(&standing);
    MPI_Wait(&standing.request, MPI_STATUS_IGNORE);
    const weft_module *halving =
        weft_module_named(&weft_collective_slots[WEFT_ALLREDUCE], "halving");
    const weft_module *first = weft_collective_slots[WEFT_ALLREDUCE].modules[0];
    for (int turn = 0; turn < 4; turn++) {
        const weft_module *module = turn % 2 ? first : halving;
        MPI_Barrier(MPI_COMM_WORLD);
        if (c.rank == turn % c.size)
            CHECK(!weft_request_wait(propose(comm, WEFT_ALLREDUCE, module)));
        MPI_Barrier(MPI_COMM_WORLD);
        if (turn < 2) {
            begin(&standing);
            verify(&standing);
        } else {
            MPI_Allreduce(MPI_IN_PLACE, &(int){1}, 1, MPI_INT, MPI_SUM, c.comm);
        }
        CHECK(weft_collective_latest(comm, WEFT_ALLREDUCE) == module);
    }
    discard(&standing);
}

// The others have made a persistent request before rank 0 proposes, so it must propose again for
// that one, and with a table of the greatest length.
static void switch_missed(void) {
    enum { LONGEST = 339 };
    static int numbers[1 << 16];
    const weft_module *halving =
        weft_module_named(&weft_collective_slots[WEFT_ALLREDUCE], "halving");
    weft_choice choices[LONGEST + 1];
    for (int i = 0; i <= LONGEST; i++)
        choices[i] = (weft_choice){.most = SIZE_MAX, .module = halving, .reason = "the test"};
    MPI_Request request;
    for (int turn = 0; turn < 2; turn++) {
        weft_table table = {.count = LONGEST + 1, .choices = choices};
        if (turn == 1 && c.rank == 0) {
            CHECK(weft_request_wait(weft_collective_propose(comm, WEFT_ALLREDUCE, &table)));
            table.count = LONGEST;
            CHECK(!weft_request_wait(weft_collective_propose(comm, WEFT_ALLREDUCE, &table)));
        }
        if (turn == (c.rank == 0))
            MPI_Allreduce_init(MPI_IN_PLACE, numbers, WEFT_COUNT(numbers), MPI_INT, MPI_SUM, c.comm,
                               MPI_INFO_NULL, &request);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    for (int start = 0; start < 2; start++) { // the first may come before the second proposal
        numbers[0] = 1;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(numbers[0], c.size);
    }
    CHECK(weft_collective_latest(comm, WEFT_ALLREDUCE) == halving);
    MPI_Request_free(&request);
}

// Only rank 0 has the module, so the others refuse it.
static void switch_refused(void) {
    weft_slot *slot = &weft_collective_slots[WEFT_SCAN];
    static const weft_module stranger = {.name = "stranger"};
    if (c.rank == 0) {
        CHECK(!weft_slot_add(slot, &stranger));
        CHECK(weft_request_wait(propose(comm, WEFT_SCAN, &stranger)));
        CHECK(strstr(weft_error_text(), "lacks one of the scan modules"));
    }
    MPI_Barrier(c.comm);
    try_once(&c, WEFT_SCAN, BLOCKING, 40, &seed);
}

int main(void) {
    start_collectives();
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    comm = newest_comm();
    c = circle_of(copy);
    switch_under_traffic();
    switch_while_idle();
    switch_missed();
    switch_refused();
    MPI_Comm_free(&copy);
    stop_collectives();
}
