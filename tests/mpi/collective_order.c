// ranks: 2 5
// env: WEFT_TRANSPORT=tcp
// env: HOSTS=aabba
// MPICH matches blocking collectives only with each other. So here some ranks start a nonblocking
// or persistent collective before a blocking one and the rest after it, for every pair of kinds.
#include "collective.h"

enum { SHORT = 6, LONG = 9000, ON_FRESH = 6 };

static int world_rank, world_size;
static uint64_t seed = 11;

// Both orders always occur.
static bool starts_early(void) {
    uint64_t early_ranks = 1 + random_below(&seed, (1u << world_size) - 2);
    return early_ranks >> world_rank & 1;
}

static void cross(const circle *c, weft_collective blocking_kind, weft_collective other_kind) {
    int form = random_below(&seed, 2) ? NONBLOCKING : PERSISTENT;
    int longest = random_below(&seed, 12) ? SHORT : LONG;
    trial blocking = draw(c, blocking_kind, BLOCKING, longest, &seed);
    trial other = draw(c, other_kind, form, longest, &seed);
    bool early = starts_early();
    if (early)
        begin(&other);
    begin(&blocking);
    if (!early)
        begin(&other);
    verify(&blocking);
    verify(&other);
    discard(&blocking);
    discard(&other);
}

static bool serves(const circle *c, weft_collective kind) {
    return !c->across ||
           (kind != WEFT_SCAN && kind != WEFT_EXSCAN && kind < WEFT_NEIGHBOR_ALLGATHER);
}

static weft_collective random_kind(const circle *c) {
    weft_collective kind;
    do
        kind = random_below(&seed, WEFT_COLLECTIVES);
    while (!serves(c, kind));
    return kind;
}

static void cross_all_pairs(const circle *c) {
    for (weft_collective first = 0; first < WEFT_COLLECTIVES; first++)
        for (weft_collective second = 0; second < WEFT_COLLECTIVES; second++)
            if (serves(c, first) && serves(c, second))
                cross(c, first, second);
}

// A communicator's first calls set up its shared memory, and group its ranks by host.
static void cross_on_fresh_copies(const circle *c) {
    for (weft_collective kind = 0; kind < WEFT_COLLECTIVES; kind++) {
        if (!serves(c, kind))
            continue;
        circle fresh = *c;
        MPI_Comm_dup(c->comm, &fresh.comm);
        for (int call = 0; call < ON_FRESH; call++)
            cross(&fresh, kind, call < 2 ? kind : random_kind(c));
        MPI_Comm_free(&fresh.comm);
    }
}

static void check_and_free(circle made) {
    try_once(&made, WEFT_ALLREDUCE, BLOCKING, SHORT, &seed);
    MPI_Comm_free(&made.comm);
}

static void cross_with_idup(const circle *c) {
    for (weft_collective kind = 0; kind < WEFT_COLLECTIVES; kind++) {
        if (!serves(c, kind))
            continue;
        circle copy = *c;
        MPI_Request request;
        bool early = starts_early();
        if (early)
            MPI_Comm_idup(c->comm, &copy.comm, &request);
        try_once(c, kind, BLOCKING, SHORT, &seed);
        if (!early)
            MPI_Comm_idup(c->comm, &copy.comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_and_free(copy);
    }
}

// Making a communicator or a window is a blocking collective too.
static void cross_with_constructors(const circle *c) {
    for (int turn = 0; turn < 4; turn++) {
        circle copy = *c, part = *c;
        trial other = draw(c, random_kind(c), NONBLOCKING, SHORT, &seed);
        bool early = starts_early();
        if (early)
            begin(&other);
        MPI_Comm_dup(c->comm, &copy.comm);
        MPI_Comm_split(c->comm, 0, c->rank, &part.comm);
        if (!c->across) {
            MPI_Win window;
            MPI_Win_create_dynamic(MPI_INFO_NULL, c->comm, &window);
            MPI_Win_free(&window);
        }
        if (!early)
            begin(&other);
        verify(&other);
        discard(&other);
        check_and_free(copy);
        check_and_free(part);
    }
}

static void cross_while_switching(const circle *c, weft_comm *comm) {
    for (int turn = 0; turn < 300; turn++) {
        weft_collective kind = random_kind(c);
        const weft_slot *slot = &weft_collective_slots[kind];
        const weft_module *module = slot->modules[random_below(&seed, slot->count)];
        bool relocates = !random_below(&seed, 20);
        weft_request *proposal = NULL;
        if ((int)random_below(&seed, c->size) == c->rank)
            proposal = relocates ? weft_collective_relocate(comm) : propose(comm, kind, module);
        cross(c, kind, kind);
        cross(c, random_kind(c), kind);
        if (proposal)
            CHECK(!weft_request_wait(proposal));
    }
}

static circle make_ring(void) {
    circle ring = circle_of(MPI_COMM_WORLD);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, &(int){1}, 0, &ring.comm);
    MPI_Cart_shift(ring.comm, 0, 1, &ring.sources[0], &ring.sources[1]);
    ring.ins = ring.outs = 2;
    ring.sent_as[0] = 1;
    return ring;
}

// With five ranks, the second group spans both hosts.
static circle make_intercommunicator(void) {
    int side = world_rank > 0;
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    circle both = circle_of(half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !side, 0, &both.comm);
    MPI_Comm_free(&half);
    MPI_Comm_remote_size(both.comm, &both.peers);
    both.across = true;
    both.side = side;
    return both;
}

static void cross_everything(const circle *c) {
    cross_all_pairs(c);
    cross_on_fresh_copies(c);
    cross_with_idup(c);
    cross_with_constructors(c);
}

int main(void) {
    start_collectives();
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    circle ring = make_ring();
    weft_comm *comm = newest_comm();
    cross_everything(&ring);
    cross_while_switching(&ring, comm);
    MPI_Comm_free(&ring.comm);
    circle both = make_intercommunicator();
    cross_everything(&both);
    MPI_Comm_free(&both.comm);
    stop_collectives();
}
