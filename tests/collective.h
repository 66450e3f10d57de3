// Random calls of every collective, and a naive reference for them. Each rank can work out what
// any other gives, so it builds the buffer that it should end with, gaps and margins included.
//
// An element is two words. The operation that does not commute reads them as the map x -> ax + b.
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "check.h"
#include "engine/coll/collective.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"

enum { MOST_PEERS = 16, MARGIN = 8, LAYOUTS = 4 };
enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

typedef struct {
    uint32_t a, b;
} element;

typedef struct {
    MPI_Datatype type;
    int per;          // of that type in an element
    int a, b, stride; // in words
} layout;

static layout layouts[LAYOUTS] = {
    {MPI_UINT32_T, 2, 0, 1, 2}, {0, 1, 1, 0, 2}, {0, 1, 0, 2, 4}, {0, 1, -3, 1, 5}};
static MPI_Op composition, addition;

static inline element combined(bool commutes, element x, element y) {
    return commutes ? (element){x.a + y.a, x.b + y.b} : (element){x.a * y.a, x.b * y.a + y.b};
}

static inline void apply(bool commutes, uint32_t *in, uint32_t *both, int count,
                         MPI_Datatype type) {
    const layout *l = layouts;
    while (l->type != type)
        l++;
    for (int i = 0; i < count; i++, in += l->stride, both += l->stride) {
        element sum =
            combined(commutes, (element){in[l->a], in[l->b]}, (element){both[l->a], both[l->b]});
        both[l->a] = sum.a;
        both[l->b] = sum.b;
    }
}

static inline void compose(void *in, void *both, int *count, MPI_Datatype *type) {
    apply(false, in, both, *count, *type);
}

static inline void add(void *in, void *both, int *count, MPI_Datatype *type) {
    apply(true, in, both, *count, *type);
}

// HOSTS has a letter for each rank, which names its host.
static inline void start_collectives(void) {
    if (getenv("HOSTS"))
        setenv("WEFT_HOST", (char[]){getenv("HOSTS")[atoi(getenv("PMI_RANK"))], 0}, 1);
    MPI_Init(NULL, NULL);
    for (layout *l = layouts + 1; l < layouts + LAYOUTS; l++) {
        MPI_Datatype words;
        MPI_Type_create_indexed_block(2, 1, (int[]){l->a, l->b}, MPI_UINT32_T, &words);
        MPI_Type_create_resized(words, 4 * (MPI_Aint)WEFT_MIN(l->a, 0), 4 * (MPI_Aint)l->stride,
                                &l->type);
        MPI_Type_commit(&l->type);
        MPI_Type_free(&words);
    }
    MPI_Op_create(compose, 0, &composition);
    MPI_Op_create(add, 1, &addition);
}

static inline void stop_collectives(void) {
    for (layout *l = layouts + 1; l < layouts + LAYOUTS; l++)
        MPI_Type_free(&l->type);
    MPI_Op_free(&composition);
    MPI_Op_free(&addition);
    MPI_Finalize();
}

// The engine's communicator that was made last.
static inline weft_comm *newest_comm(void) {
    return WEFT_CONTAINER(weft_comms.previous, weft_comm, member);
}

static inline weft_request *propose(weft_comm *comm, weft_collective kind,
                                    const weft_module *module) {
    weft_choice choice = {.most = SIZE_MAX, .module = module, .reason = "the test"};
    return weft_collective_propose(comm, kind, &(weft_table){.count = 1, .choices = &choice});
}

// A communicator as the reference sees it. Data is keyed by rank, and `side` tells the groups of an
// intercommunicator apart. Neighbours' blocks are keyed by the sender's index for them.
typedef struct {
    MPI_Comm comm;
    int rank, size, peers;
    bool across;
    int side;
    int outs, ins, sources[MOST_PEERS], sent_as[MOST_PEERS];
} circle;

static inline circle circle_of(MPI_Comm comm) {
    circle made = {.comm = comm};
    MPI_Comm_rank(comm, &made.rank);
    MPI_Comm_size(comm, &made.size);
    made.peers = made.size;
    return made;
}

typedef struct {
    int blocks;
    const layout *layouts[MOST_PEERS];
    int lengths[MOST_PEERS], starts[MOST_PEERS]; // in elements and in words
    int counts[MOST_PEERS], places[MOST_PEERS];  // as MPI takes them
    MPI_Aint addresses[MOST_PEERS];
    MPI_Datatype types[MOST_PEERS];
    int words;
    uint32_t *memory;
    bool allocated; // by MPI_Alloc_mem
} buffer;

typedef struct {
    const circle *circle;
    weft_collective kind;
    int form, length, root, root_side;
    bool uneven, mixed; // the v form, and the w form
    bool in_place, commutes;
    uint64_t key, own_seed;
    uint32_t run; // of a persistent request
    MPI_Op op;
    buffer out, in;
    uint32_t *expected;
    MPI_Request request;
} trial;

static inline bool reduces(const trial *t) {
    return t->kind >= WEFT_REDUCE && t->kind <= WEFT_EXSCAN;
}

static inline bool scatters(const trial *t) {
    return t->kind == WEFT_SCATTER || t->kind == WEFT_SCATTERV;
}

static inline bool gathers(const trial *t) {
    return t->kind == WEFT_GATHER || t->kind == WEFT_GATHERV;
}

static inline bool swaps(const trial *t) {
    return t->kind == WEFT_ALLTOALL || t->kind == WEFT_ALLTOALLV;
}

static inline bool from_root(const trial *t) {
    return t->kind == WEFT_BCAST || scatters(t);
}

static inline bool to_root(const trial *t) {
    return t->kind == WEFT_REDUCE || gathers(t);
}

static inline bool is_root(const trial *t) {
    return t->circle->side == t->root_side && t->circle->rank == t->root;
}

// Whether a rank gives each peer another block.
static inline bool deals(const trial *t) {
    return scatters(t) || swaps(t) || t->kind == WEFT_REDUCE_SCATTER ||
           t->kind == WEFT_NEIGHBOR_ALLTOALL;
}

// The elements in a block. In place, two ranks must swap as much each way.
static inline int length_of(const trial *t, int from, int block) {
    if (t->kind == WEFT_REDUCE_SCATTER)
        from = 0;
    int pair = t->in_place ? from + block : from * MOST_PEERS + block;
    return t->uneven ? (int)(weft_mix(t->key + pair) % 4) * t->length / 3 : t->length;
}

static inline element given(const trial *t, int side, int from, int block, int index) {
    uint64_t bits = weft_mix(t->key + t->run +
                             ((uint64_t)((side * MOST_PEERS + from) * MOST_PEERS + block) << 40) +
                             ((uint64_t)index << 16));
    return (element){(uint32_t)bits | 1, (uint32_t)(bits >> 32)};
}

static inline void put(uint32_t *memory, const buffer *b, int block, int index, element value) {
    const layout *l = b->layouts[block];
    uint32_t *place = memory + MARGIN + b->starts[block] + (ptrdiff_t)index * l->stride;
    place[l->a] = value.a;
    place[l->b] = value.b;
}

// With ALLOCATED, buffers come from MPI_Alloc_mem: all those of some calls, and some of the others.
static inline bool allocates(trial *t) {
    return getenv("ALLOCATED") && (weft_mix(t->key) % 2 || random_below(&t->own_seed, 2));
}

static inline void free_buffer(const buffer *b) {
    if (b->allocated)
        MPI_Free_mem(b->memory);
    else
        free(b->memory);
}

// Blocks that have displacements lie backwards, with gaps. Only a reduction's type has to be the
// same everywhere.
static inline void lay_out(trial *t, buffer *b) {
    const layout *l = &layouts[reduces(t) ? t->key % LAYOUTS : random_below(&t->own_seed, LAYOUTS)];
    if (!reduces(t) && allocates(t)) // only blocks without gaps are read where they lie
        l = layouts;
    bool scattered = t->uneven && !reduces(t) && b->blocks > 1;
    for (int step = 0; step < WEFT_MAX(b->blocks, 1); step++) {
        int i = scattered ? b->blocks - 1 - step : step;
        if (t->mixed)
            l = &layouts[random_below(&t->own_seed, LAYOUTS)];
        b->words += scattered ? 4 * l->stride : 0;
        b->layouts[i] = l;
        b->types[i] = l->type;
        b->starts[i] = b->words;
        b->counts[i] = b->lengths[i] * l->per;
        b->addresses[i] = 4 * (MPI_Aint)b->words;
        b->places[i] = t->mixed ? 4 * b->words : b->words / l->stride * l->per;
        b->words += b->lengths[i] * l->stride;
    }
    b->words += 2 * MARGIN;
    size_t bytes = b->words * sizeof *b->memory;
    b->allocated = allocates(t);
    if (b->allocated)
        MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &b->memory);
    else
        b->memory = malloc(bytes);
}

// Who sends the block that arrives at `index`, and which of its blocks that is.
static inline int source_of(const trial *t, int index, int *block) {
    bool near = t->kind >= WEFT_NEIGHBOR_ALLGATHER;
    *block = !deals(t) ? 0 : near ? t->circle->sent_as[index] : t->circle->rank;
    return near ? t->circle->sources[index] : from_root(t) ? t->root : index;
}

static inline void shape(trial *t) {
    const circle *c = t->circle;
    bool near = t->kind >= WEFT_NEIGHBOR_ALLGATHER, leaf = !c->across || c->side != t->root_side;
    t->out.blocks = !deals(t) ? 1 : near ? c->outs : reduces(t) ? c->size : c->peers;
    t->in.blocks = reduces(t) || from_root(t) ? 1 : near ? c->ins : c->peers;
    if (from_root(t) ? !is_root(t) : to_root(t) && !leaf)
        t->out.blocks = 0;
    if (to_root(t) ? !is_root(t) : from_root(t) && !leaf)
        t->in.blocks = 0;
    for (int i = 0; i < t->out.blocks; i++)
        t->out.lengths[i] = length_of(t, c->rank, i);
    for (int i = 0, block; i < t->in.blocks; i++) {
        int from = source_of(t, i, &block);
        t->in.lengths[i] = length_of(t, from, block);
    }
    // Two groups cut the same vector into different numbers of blocks.
    for (int i = 0; c->across && t->kind == WEFT_REDUCE_SCATTER && i < c->size; i++)
        t->out.lengths[i] = t->in.lengths[0] = t->length * c->peers;
    lay_out(t, &t->out);
    lay_out(t, &t->in);
}

// Every rank makes the same draws from `seed`.
static inline trial draw(const circle *c, weft_collective kind, int form, int longest,
                         uint64_t *seed) {
    trial t = {c, kind, form, .key = random_below(seed, 1ULL << 39), .request = MPI_REQUEST_NULL};
    t.own_seed = t.key + c->rank + (uint64_t)c->side * MOST_PEERS;
    t.length = (int)(random_below(seed, longest + 1) >> random_below(seed, 2));
    t.root_side = c->across ? (int)random_below(seed, 2) : 0;
    t.root = (int)random_below(seed, t.root_side == c->side ? c->size : c->peers);
    bool optional = kind >= WEFT_NEIGHBOR_ALLGATHER || (kind == WEFT_REDUCE_SCATTER && !c->across);
    t.uneven = optional ? random_below(seed, 3) : kind >= WEFT_ALLGATHERV;
    t.mixed = t.uneven && (swaps(&t) || kind == WEFT_NEIGHBOR_ALLTOALL) && random_below(seed, 2);
    t.in_place = !random_below(seed, 3) && !c->across && kind < WEFT_NEIGHBOR_ALLGATHER;
    t.commutes = random_below(seed, 2) || t.key % LAYOUTS == 0;
    t.op = !t.commutes ? composition : t.key % LAYOUTS ? addition : MPI_SUM;
    shape(&t);
    return t;
}

// Whether this rank passes one buffer only; and which.
static inline bool only_out(const trial *t) {
    return is_root(t) ? t->kind == WEFT_BCAST || (t->in_place && scatters(t)) : false;
}

static inline bool only_in(const trial *t) {
    return t->in_place && !from_root(t) && t->in.blocks;
}

// A reduction in place takes its result in the buffer of its operands.
static inline buffer *result_of(trial *t) {
    return only_in(t) && reduces(t) ? &t->out : &t->in;
}

static inline void fill_own(trial *t) {
    const circle *c = t->circle;
    memset(t->out.memory, 0x5a, t->out.words * sizeof(uint32_t));
    memset(t->in.memory, 0xa5, t->in.words * sizeof(uint32_t));
    bool moved = only_in(t) && !reduces(t);
    for (int i = 0, before = 0; i < t->out.blocks; before += t->out.lengths[i++]) {
        for (int k = 0; k < t->out.lengths[i]; k++) {
            element value = reduces(t) ? given(t, c->side, c->rank, 0, before + k)
                                       : given(t, c->side, c->rank, i, k);
            buffer *b = moved ? &t->in : &t->out;
            put(b->memory, b, moved && !swaps(t) ? c->rank : i, k, value);
        }
    }
}

static inline void expect_sum(trial *t) {
    const circle *c = t->circle;
    int ranks = t->kind == WEFT_SCAN ? c->rank + 1 : t->kind == WEFT_EXSCAN ? c->rank : c->peers;
    int before = 0;
    for (int i = 0; t->kind == WEFT_REDUCE_SCATTER && i < c->rank; i++)
        before += t->out.lengths[i];
    for (int k = 0; ranks && t->in.blocks && k < t->in.lengths[0]; k++) {
        element sum = given(t, c->side ^ c->across, 0, 0, before + k);
        for (int from = 1; from < ranks; from++)
            sum = combined(t->commutes, sum, given(t, c->side ^ c->across, from, 0, before + k));
        put(t->expected, &t->in, 0, k, sum);
    }
}

static inline void expect(trial *t) {
    buffer *result = result_of(t);
    size_t bytes = result->words * sizeof(uint32_t);
    t->expected = memcpy(realloc(t->expected, bytes), result->memory, bytes);
    if (reduces(t)) {
        expect_sum(t);
        return;
    }
    for (int i = 0, block; t->kind != WEFT_BARRIER && !only_out(t) && i < t->in.blocks; i++) {
        int from = source_of(t, i, &block);
        for (int k = 0; from != MPI_PROC_NULL && k < t->in.lengths[i]; k++)
            put(t->expected, &t->in, i, k,
                given(t, t->circle->side ^ t->circle->across, from, block, k));
    }
}

#define CALL(Name, name, ...)                                                                      \
    (t->form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                            \
     : t->form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, &t->request)                              \
                              : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &t->request))
#define EVEN(b, base) base, t->b.counts[0], t->b.types[0]
#define UNEVEN(b, base) base, t->b.counts, t->b.places, t->b.types[0]
#define MIXED(b, base, places) base, t->b.counts, t->b.places, t->b.types

static inline int call_reduction(trial *t, const void *out, void *in, int root, MPI_Comm comm) {
    int count = t->out.blocks ? t->out.counts[0] : t->in.counts[0];
    MPI_Datatype type = t->out.types[0];
    if (t->kind == WEFT_REDUCE)
        return CALL(Reduce, reduce, out, in, count, type, t->op, root, comm);
    if (t->kind == WEFT_ALLREDUCE)
        return CALL(Allreduce, allreduce, out, in, count, type, t->op, comm);
    if (t->kind == WEFT_SCAN)
        return CALL(Scan, scan, out, in, count, type, t->op, comm);
    if (t->kind == WEFT_EXSCAN)
        return CALL(Exscan, exscan, out, in, count, type, t->op, comm);
    if (t->uneven)
        return CALL(Reduce_scatter, reduce_scatter, out, in, t->out.counts, type, t->op, comm);
    return CALL(Reduce_scatter_block, reduce_scatter_block, out, in, count, type, t->op, comm);
}

static inline int call_neighbours(trial *t, const void *out, void *in, MPI_Comm comm) {
    if (t->kind == WEFT_NEIGHBOR_ALLGATHER && t->uneven)
        return CALL(Neighbor_allgatherv, neighbor_allgatherv, EVEN(out, out), UNEVEN(in, in), comm);
    if (t->kind == WEFT_NEIGHBOR_ALLGATHER)
        return CALL(Neighbor_allgather, neighbor_allgather, EVEN(out, out), EVEN(in, in), comm);
    if (t->mixed)
        return CALL(Neighbor_alltoallw, neighbor_alltoallw, MIXED(out, out, addresses),
                    MIXED(in, in, addresses), comm);
    if (t->uneven)
        return CALL(Neighbor_alltoallv, neighbor_alltoallv, UNEVEN(out, out), UNEVEN(in, in), comm);
    return CALL(Neighbor_alltoall, neighbor_alltoall, EVEN(out, out), EVEN(in, in), comm);
}

static inline int call(trial *t) {
    const circle *c = t->circle;
    MPI_Comm comm = c->comm;
    void *out = only_in(t) ? MPI_IN_PLACE : t->out.memory + MARGIN;
    void *in = only_out(t) ? MPI_IN_PLACE : result_of(t)->memory + MARGIN;
    int root = !c->across || c->side != t->root_side ? t->root
               : is_root(t)                          ? MPI_ROOT
                                                     : MPI_PROC_NULL;
    switch (t->kind) {
    case WEFT_BARRIER:
        return CALL(Barrier, barrier, comm);
    case WEFT_BCAST:
        return is_root(t) ? CALL(Bcast, bcast, EVEN(out, out), root, comm)
                          : CALL(Bcast, bcast, EVEN(in, in), root, comm);
    case WEFT_GATHER:
        return CALL(Gather, gather, EVEN(out, out), EVEN(in, in), root, comm);
    case WEFT_GATHERV:
        return CALL(Gatherv, gatherv, EVEN(out, out), UNEVEN(in, in), root, comm);
    case WEFT_SCATTER:
        return CALL(Scatter, scatter, EVEN(out, out), EVEN(in, in), root, comm);
    case WEFT_SCATTERV:
        return CALL(Scatterv, scatterv, UNEVEN(out, out), EVEN(in, in), root, comm);
    case WEFT_ALLGATHER:
        return CALL(Allgather, allgather, EVEN(out, out), EVEN(in, in), comm);
    case WEFT_ALLGATHERV:
        return CALL(Allgatherv, allgatherv, EVEN(out, out), UNEVEN(in, in), comm);
    case WEFT_ALLTOALL:
        return CALL(Alltoall, alltoall, EVEN(out, out), EVEN(in, in), comm);
    case WEFT_ALLTOALLV:
        return t->mixed ? CALL(Alltoallw, alltoallw, MIXED(out, out, places), MIXED(in, in, places),
                               comm)
                        : CALL(Alltoallv, alltoallv, UNEVEN(out, out), UNEVEN(in, in), comm);
    default:
        return reduces(t) ? call_reduction(t, out, in, root, comm)
                          : call_neighbours(t, out, in, comm);
    }
}

// Makes the call; or starts its persistent request, which it makes the first time, on new data.
static inline void begin(trial *t) {
    t->run++;
    fill_own(t);
    expect(t);
    if (t->request == MPI_REQUEST_NULL)
        CHECK_EQ(call(t), MPI_SUCCESS);
    if (t->form == PERSISTENT)
        MPI_Start(&t->request);
}

static inline void verify(trial *t) {
    MPI_Wait(&t->request, MPI_STATUS_IGNORE);
    const buffer *result = result_of(t);
    if (!memcmp(result->memory, t->expected, result->words * sizeof(uint32_t)))
        return;
    fprintf(stderr,
            "wrong %s at rank %d of %d: form %d, length %d, root %d, in place %d, commutes %d\n",
            weft_collective_slots[t->kind].name, t->circle->rank, t->circle->size, t->form,
            t->length, t->root, t->in_place, t->commutes);
    _Exit(1);
}

static inline void discard(trial *t) {
    if (t->request != MPI_REQUEST_NULL)
        MPI_Request_free(&t->request);
    free_buffer(&t->out);
    free_buffer(&t->in);
    free(t->expected);
}

static inline void try_once(const circle *c, weft_collective kind, int form, int longest,
                            uint64_t *seed) {
    trial t = draw(c, kind, form, longest, seed);
    for (int run = 0; run < (form == PERSISTENT ? 2 : 1); run++) {
        begin(&t);
        verify(&t);
    }
    discard(&t);
}
