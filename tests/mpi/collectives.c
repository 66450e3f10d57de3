// ranks: 9
// env: HOSTS=aaabbcccd
// env: HWLOC_SYNTHETIC="pack:2 l3:2 pu:64"
// Every module of every collective, in all three forms, against the reference. Communicators of 1
// to 9 ranks are drawn from the world in random order, so with HOSTS their ranks lie anyhow.
#include <string.h>

#include "collective.h"
#include "engine/coll/collective.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"

static const int lengths[] = {2, 6, 40, 700};
enum { LONG = 12000 }; // elements: several slabs of a segment, and more than goes eagerly

static int world_rank, world_size;
static uint64_t seed = 1;

// Gives each rank of the world its place in a random order, or in the world's own.
static int shuffled(bool in_order) {
    int places[MOST_PEERS] = {0};
    for (int i = 0; i < world_size; i++) {
        int other = in_order ? i : (int)random_below(&seed, i + 1);
        places[i] = places[other];
        places[other] = i;
    }
    return places[world_rank];
}

static void try_kind(const circle *c, weft_collective kind, uint64_t *own_seed) {
    for (int form = 0; form < FORMS; form++) {
        for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
            try_once(c, kind, form, lengths[i], own_seed);
    }
    try_once(c, kind, BLOCKING, c->size < 4 ? 8 * LONG : 2 * LONG, own_seed);
    try_once(c, kind, NONBLOCKING, LONG, own_seed);
}

// How often each module has served, which shows that none only ever passes its calls on.
static int served[WEFT_COLLECTIVES][WEFT_SLOT_MODULES];

static void try_modules(const circle *c, weft_comm *comm, weft_collective kind,
                        uint64_t *own_seed) {
    const weft_slot *slot = &weft_collective_slots[kind];
    try_kind(c, kind, own_seed);
    for (int i = 0; slot->count > 1 && i < slot->count; i++) {
        if (c->rank == i % c->size)
            CHECK(!weft_request_wait(propose(comm, kind, slot->modules[i])));
        MPI_Barrier(c->comm);
        try_kind(c, kind, own_seed);
        for (int again = 0; again < 4; again++) {
            try_once(c, kind, BLOCKING, lengths[again], own_seed);
            served[kind][i] += weft_collective_latest(comm, kind) == slot->modules[i];
        }
    }
}

static void try_neighbours(circle *c, uint64_t *own_seed) {
    try_kind(c, WEFT_NEIGHBOR_ALLGATHER, own_seed);
    try_kind(c, WEFT_NEIGHBOR_ALLTOALL, own_seed);
    MPI_Comm_free(&c->comm);
}

// A grid with one periodic dimension, in which both neighbours may be one rank, or this one.
static void try_grid(circle c, uint64_t *own_seed) {
    int dimensions[2] = {0};
    MPI_Dims_create(c.size, 2, dimensions);
    MPI_Cart_create(c.comm, 2, dimensions, (int[]){0, 1}, 0, &c.comm);
    c.ins = c.outs = 4;
    for (int i = 0; i < 4; i++) {
        MPI_Cart_shift(c.comm, i / 2, 1, &c.sources[i & 2], &c.sources[i | 1]);
        c.sent_as[i] = i ^ 1;
    }
    try_neighbours(&c, own_seed);
}

// Every rank sends twice to each later one.
static void try_graph(circle c, uint64_t *own_seed) {
    int destinations[MOST_PEERS];
    for (; c.outs < 2 * (c.size - 1 - c.rank); c.outs++)
        destinations[c.outs] = c.rank + 1 + c.outs / 2;
    for (; c.ins < 2 * c.rank; c.ins++) {
        c.sources[c.ins] = c.ins / 2;
        c.sent_as[c.ins] = 2 * (c.rank - 1 - c.ins / 2) + c.ins % 2;
    }
    MPI_Dist_graph_create_adjacent(c.comm, c.ins, c.sources, MPI_UNWEIGHTED, c.outs, destinations,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &c.comm);
    try_neighbours(&c, own_seed);
}

static void try_across(MPI_Comm local, int side, int other_leader, MPI_Comm bridge) {
    circle c = circle_of(local);
    MPI_Intercomm_create(local, 0, bridge, other_leader, 0, &c.comm);
    MPI_Comm_remote_size(c.comm, &c.peers);
    c.across = true;
    c.side = side;
    uint64_t shared_seed = seed;
    for (weft_collective kind = 0; kind < WEFT_NEIGHBOR_ALLGATHER; kind++) {
        for (int turn = 0; kind != WEFT_SCAN && kind != WEFT_EXSCAN && turn < 2 * FORMS; turn++)
            try_once(&c, kind, turn % FORMS, turn < FORMS ? 6 : 700, &shared_seed);
    }
    MPI_Comm_free(&c.comm);
}

// Cuts the world in two, of which the first part has `first` ranks.
static void try_parts(int first) {
    int place = shuffled(first == 1), side = place >= first;
    MPI_Comm all, part;
    MPI_Comm_split(MPI_COMM_WORLD, 0, place, &all);
    MPI_Comm_split(all, side, place, &part);
    weft_comm *comm = newest_comm();
    circle c = circle_of(part);
    uint64_t own_seed = seed + c.size;
    for (weft_collective kind = 0; kind < WEFT_NEIGHBOR_ALLGATHER; kind++)
        try_modules(&c, comm, kind, &own_seed);
    try_grid(c, &own_seed);
    try_graph(c, &own_seed);
    if (first)
        try_across(part, side, side ? 0 : first, all);
    MPI_Comm_free(&part);
    MPI_Comm_free(&all);
}

int main(void) {
    start_collectives();
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    for (int first = 0; first <= world_size / 2; first++)
        try_parts(first);

    MPI_Allreduce(MPI_IN_PLACE, served, sizeof served / sizeof(int), MPI_INT, MPI_SUM,
                  MPI_COMM_WORLD);
    int hosts = weft_host.ranks < world_size;
    for (weft_collective kind = 0; kind < WEFT_COLLECTIVES; kind++) {
        const weft_slot *slot = &weft_collective_slots[kind];
        for (int i = 0; slot->count > 1 && i < slot->count; i++) {
            if (!strcmp(slot->modules[i]->name, "hierarchical"))
                CHECK_EQ(served[kind][i] > 0, hosts);
            else if (!hosts || !slot->modules[i]->needs)
                CHECK(served[kind][i]);
        }
    }
    stop_collectives();
}
