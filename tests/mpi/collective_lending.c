// ranks: 2 3 9
// local: it is about buffers in the host's file
// The direct modules on buffers that other ranks can map, against the reference. Ranks differ in
// which of their buffers those are.
#include <string.h>

#include "collective.h"
#include "engine/coll/collective.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"

enum { TURNS = 3 * FORMS, AT_ONCE = 12, SUMMED_BY_ALL = 2200000 };

static uint64_t seed = 5;

// The longest take several steps.
static void try_module(const circle *c, weft_comm *comm, weft_collective kind,
                       const weft_module *module) {
    if (c->rank == 0)
        CHECK(!weft_request_wait(propose(comm, kind, module)));
    MPI_Barrier(c->comm);
    bool served = false;
    for (int turn = 0; turn < TURNS; turn++) {
        try_once(c, kind, turn / 3, (turn % 3 ? 300000 : 60000) / c->size, &seed);
        served |= weft_collective_latest(comm, kind) == module;
    }
    CHECK(served);
    // Operands are lent only when they are this long.
    bool lends_operands = !strcmp(module->name, "direct-scatter") && c->size == 3;
    for (int turn = 0; lends_operands && turn < TURNS; turn++)
        try_once(c, kind, turn % FORMS, kind == WEFT_REDUCE_SCATTER ? 800000 : 2000000, &seed);
}

// Nonblocking calls share a segment. Persistent ones may be started in any order.
static void try_many_at_once(const circle *c, int form) {
    trial trials[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) {
        weft_collective kind = random_below(&seed, WEFT_NEIGHBOR_ALLGATHER);
        trials[i] = draw(c, kind, form, i % 2 ? 6 : 60000 / c->size, &seed);
        begin(&trials[i]);
    }
    for (int i = AT_ONCE; i-- > 0;)
        verify(&trials[i]);
    for (int i = 0; form == PERSISTENT && i < AT_ONCE; i++)
        begin(&trials[(i + c->rank) % AT_ONCE]);
    for (int i = 0; i < AT_ONCE; i++) {
        verify(&trials[i]);
        discard(&trials[i]);
    }
}

// Where a rank's buffers lie must not change a sum's bits. Afterwards a buffer is its owner's
// again.
static void check_sums_repeat(int rank, int count) {
    double *first = malloc(count * sizeof *first);
    double *private = malloc(2 * count * sizeof *private), *shared;
    MPI_Alloc_mem(2 * count * sizeof *shared, MPI_INFO_NULL, &shared);
    for (int lenders = 0; lenders <= 2; lenders++) {
        double *values = rank % 2 < lenders ? shared : private;
        for (int i = 0; i < count; i++)
            values[i] = 1.0 / (1 + i + 1000 * rank);
        MPI_Allreduce(values, values + count, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (!lenders)
            memcpy(first, values + count, count * sizeof *first);
        for (int i = 0; i < count; i++) {
            CHECK(values[count + i] == first[i]);
            values[i] = values[count + i] = -1;
        }
    }
    MPI_Free_mem(shared);
    free(private);
    free(first);
}

// Rank 0 has `room` words for each block of `words`. It keeps what fits, and writes nothing else.
static void check_unequal_room(const circle *c, int words, int room) {
    int counts[MOST_PEERS], rooms[MOST_PEERS], places[MOST_PEERS];
    int stride = 2 * words, all = stride * c->size;
    int *out = malloc(all * sizeof *out), *in;
    MPI_Alloc_mem(all * (MPI_Aint)sizeof *in, MPI_INFO_NULL, &in);
    for (int i = 0; i < all; i++) {
        out[i] = c->rank;
        in[i] = -1;
    }
    for (int rank = 0; rank < c->size; rank++) {
        counts[rank] = words;
        rooms[rank] = c->rank == 0 && rank != 0 ? room : words;
        places[rank] = rank * stride;
    }
    int error = MPI_Alltoallv(out, counts, places, MPI_INT, in, rooms, places, MPI_INT, c->comm);
    MPI_Error_class(error, &error);
    CHECK_EQ(error, c->rank == 0 && room < words ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    for (int i = 0; i < all; i++)
        CHECK_EQ(in[i], i % stride < WEFT_MIN(words, rooms[i / stride]) ? i / stride : -1);
    MPI_Free_mem(in);
    free(out);
}

int main(void) {
    setenv("ALLOCATED", "1", 1);
    start_collectives();
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    weft_comm *comm = newest_comm();
    circle c = circle_of(copy);
    for (int round = 0; round < 4; round++)
        try_many_at_once(&c, round % 2 ? PERSISTENT : NONBLOCKING);
    for (weft_collective kind = WEFT_BCAST; kind < WEFT_NEIGHBOR_ALLGATHER; kind++) {
        const weft_slot *slot = &weft_collective_slots[kind];
        for (int i = 0; i < slot->count; i++) {
            if (!strncmp(slot->modules[i]->name, "direct", strlen("direct")))
                try_module(&c, comm, kind, slot->modules[i]);
        }
    }
    check_sums_repeat(c.rank, SUMMED_BY_ALL / c.size);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    for (int words = 8; words <= 80000; words *= 100) {
        check_unequal_room(&c, words, words - 3);
        check_unequal_room(&c, words, words + 3);
    }
    MPI_Comm_free(&copy);
    stop_collectives();
}
