// Collectives: coll.NAME[.nonblocking|.persistent][.in-place][.user-op][.fixed-root]
//
// The case's size is that of one rank's block. The root moves on at every step. In the forms that
// take a count for each rank, every other block is a quarter shorter.
#include <stdlib.h>

#include "harness.h"

static enum { NONBLOCKING, PERSISTENT, BLOCKING } form;
static bool in_place, root_moves;
static int root;
static MPI_Comm comm;
static MPI_Op sum;
static MPI_Request *requests; // by root
static int *counts, *pair_counts, *starts, *byte_starts;
static MPI_Datatype *types;

// Runs a collective to its end in the case's form. A persistent one is made at its first use.
#define RUN(Name, name, ...)                                                                       \
    do {                                                                                           \
        MPI_Request *request = &requests[root];                                                    \
        if (form == BLOCKING) {                                                                    \
            MPI_##Name(__VA_ARGS__, comm);                                                         \
            break;                                                                                 \
        }                                                                                          \
        if (form == NONBLOCKING)                                                                   \
            MPI_I##name(__VA_ARGS__, comm, request);                                               \
        else if (*request == MPI_REQUEST_NULL)                                                     \
            MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, request);                          \
        finish(request);                                                                           \
    } while (0)

static void finish(MPI_Request *request) {
    if (form == PERSISTENT)
        MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void move_root(void) {
    if (root_moves && ++root == ranks)
        root = 0;
}

// Writes this rank's input, at `in + at` if it is to be in place, and returns the send buffer.
static const void *write_input(bool here_in_place, int at, int count) {
    write_ramp(here_in_place ? in + at : out, count, start_of(rank));
    return here_in_place ? MPI_IN_PLACE : out;
}

// Reads the sum of the first `senders` ranks' inputs, from their element `at`.
static void read_sum(int senders, int at, int count) {
    double mean_start = (start_of(0) + start_of(senders - 1)) / 2;
    read_slope(in, count, senders * (mean_start + at), senders);
}

// Reads a block from each rank, which it took from element `at` of its input.
static void read_blocks(const int *block_counts, int at) {
    for (int i = 0; i < ranks; i++)
        read_ramp(in + starts[i], block_counts ? block_counts[i] : length, start_of(i) + at);
}

static void barrier(void) {
    if (form == BLOCKING) {
        MPI_Barrier(comm);
        return;
    }
    if (form == NONBLOCKING)
        MPI_Ibarrier(comm, requests);
    else if (*requests == MPI_REQUEST_NULL)
        MPI_Barrier_init(comm, MPI_INFO_NULL, requests);
    finish(requests);
}

static void bcast(void) {
    move_root();
    if (rank == root)
        write_ramp(in, length, start_of(rank));
    RUN(Bcast, bcast, in, length, MPI_DOUBLE, root);
    if (rank != root)
        read_ramp(in, length, start_of(root));
}

static void reduce(void) {
    move_root();
    const void *input = write_input(in_place && rank == root, 0, length);
    RUN(Reduce, reduce, input, in, length, MPI_DOUBLE, sum, root);
    if (rank == root)
        read_sum(ranks, 0, length);
}

static void allreduce(void) {
    const void *input = write_input(in_place, 0, length);
    RUN(Allreduce, allreduce, input, in, length, MPI_DOUBLE, sum);
    read_sum(ranks, 0, length);
}

static void reduce_scatter_block(void) {
    const void *input = write_input(in_place, 0, ranks * length);
    RUN(Reduce_scatter_block, reduce_scatter_block, input, in, length, MPI_DOUBLE, sum);
    read_sum(ranks, rank * length, length);
}

// How many elements the uneven blocks before `block` hold.
static int count_before(int block) {
    return block * length - block / 2 * (length / 4);
}

static void reduce_scatter(void) {
    const void *input = write_input(in_place, 0, count_before(ranks));
    RUN(Reduce_scatter, reduce_scatter, input, in, counts, MPI_DOUBLE, sum);
    read_sum(ranks, count_before(rank), counts[rank]);
}

static void scan(void) {
    const void *input = write_input(in_place, 0, length);
    RUN(Scan, scan, input, in, length, MPI_DOUBLE, sum);
    read_sum(rank + 1, 0, length);
}

static void exscan(void) {
    const void *input = write_input(in_place, 0, length);
    RUN(Exscan, exscan, input, in, length, MPI_DOUBLE, sum);
    if (rank > 0)
        read_sum(rank, 0, length);
}

static void gather(void) {
    move_root();
    const void *input = write_input(in_place && rank == root, starts[rank], length);
    RUN(Gather, gather, input, length, MPI_DOUBLE, in, length, MPI_DOUBLE, root);
    if (rank == root)
        read_blocks(NULL, 0);
}

static void gatherv(void) {
    move_root();
    const void *input = write_input(in_place && rank == root, starts[rank], counts[rank]);
    RUN(Gatherv, gatherv, input, counts[rank], MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, root);
    if (rank == root)
        read_blocks(counts, 0);
}

// Writes the root's input, and returns the receive buffer.
static void *prepare_scatter(void) {
    move_root();
    if (rank == root)
        write_ramp(out, ranks * length, start_of(rank));
    return in_place && rank == root ? MPI_IN_PLACE : in;
}

static void scatter(void) {
    void *output = prepare_scatter();
    RUN(Scatter, scatter, out, length, MPI_DOUBLE, output, length, MPI_DOUBLE, root);
    if (output == in)
        read_ramp(in, length, start_of(root) + starts[rank]);
}

static void scatterv(void) {
    void *output = prepare_scatter();
    RUN(Scatterv, scatterv, out, counts, starts, MPI_DOUBLE, output, counts[rank], MPI_DOUBLE,
        root);
    if (output == in)
        read_ramp(in, counts[rank], start_of(root) + starts[rank]);
}

static void allgather(void) {
    const void *input = write_input(in_place, starts[rank], length);
    RUN(Allgather, allgather, input, length, MPI_DOUBLE, in, length, MPI_DOUBLE);
    read_blocks(NULL, 0);
}

static void allgatherv(void) {
    const void *input = write_input(in_place, starts[rank], counts[rank]);
    RUN(Allgatherv, allgatherv, input, counts[rank], MPI_DOUBLE, in, counts, starts, MPI_DOUBLE);
    read_blocks(counts, 0);
}

static void alltoall(void) {
    const void *input = write_input(in_place, 0, ranks * length);
    RUN(Alltoall, alltoall, input, length, MPI_DOUBLE, in, length, MPI_DOUBLE);
    read_blocks(NULL, starts[rank]);
}

static void alltoallv(void) {
    const void *input = write_input(in_place, 0, ranks * length);
    RUN(Alltoallv, alltoallv, input, pair_counts, starts, MPI_DOUBLE, in, pair_counts, starts,
        MPI_DOUBLE);
    read_blocks(pair_counts, starts[rank]);
}

static void alltoallw(void) {
    const void *input = write_input(in_place, 0, ranks * length);
    RUN(Alltoallw, alltoallw, input, pair_counts, byte_starts, types, in, pair_counts, byte_starts,
        types);
    read_blocks(pair_counts, starts[rank]);
}

// The neighbourhood is the ring's two sides, or the one other rank.

static int degree, neighbours[2], side_counts[2];
static MPI_Aint side_bytes[2];

static void read_sides(bool personal) {
    for (int side = 0; side < degree; side++) {
        int at = personal ? starts[degree - 1 - side] : 0;
        read_ramp(in + starts[side], length, start_of(neighbours[side]) + at);
    }
}

static void neighbor_allgather(void) {
    write_input(false, 0, length);
    RUN(Neighbor_allgather, neighbor_allgather, out, length, MPI_DOUBLE, in, length, MPI_DOUBLE);
    read_sides(false);
}

static void neighbor_allgatherv(void) {
    write_input(false, 0, length);
    RUN(Neighbor_allgatherv, neighbor_allgatherv, out, length, MPI_DOUBLE, in, side_counts, starts,
        MPI_DOUBLE);
    read_sides(false);
}

static void neighbor_alltoall(void) {
    write_input(false, 0, degree * length);
    RUN(Neighbor_alltoall, neighbor_alltoall, out, length, MPI_DOUBLE, in, length, MPI_DOUBLE);
    read_sides(true);
}

static void neighbor_alltoallv(void) {
    write_input(false, 0, degree * length);
    RUN(Neighbor_alltoallv, neighbor_alltoallv, out, side_counts, starts, MPI_DOUBLE, in,
        side_counts, starts, MPI_DOUBLE);
    read_sides(true);
}

static void neighbor_alltoallw(void) {
    write_input(false, 0, degree * length);
    RUN(Neighbor_alltoallw, neighbor_alltoallw, out, side_counts, side_bytes, types, in,
        side_counts, side_bytes, types);
    read_sides(true);
}

static void make_neighbourhood(void) {
    degree = ranks > 2 ? 2 : 1;
    neighbours[0] = left;
    neighbours[1] = right;
    side_counts[0] = side_counts[1] = length;
    side_bytes[1] = length * (MPI_Aint)sizeof(double);
    const int weights[] = {1, 1};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, neighbours, weights, degree, neighbours,
                                   weights, MPI_INFO_NULL, 0, &comm);
}

static void add(void *input, void *total, int *count, MPI_Datatype *type) {
    (void)type;
    const double *restrict from = input;
    double *restrict to = total;
    for (int i = 0, end = *count; i < end; i++)
        to[i] += from[i];
}

static void make_arrays(void) {
    size_t size = (size_t)ranks;
    requests = malloc(size * sizeof(MPI_Request));
    types = malloc(size * sizeof(MPI_Datatype));
    counts = malloc(4 * size * sizeof *counts);
    pair_counts = counts + size;
    starts = pair_counts + size;
    byte_starts = starts + size;
    for (int i = 0; i < ranks; i++) {
        requests[i] = MPI_REQUEST_NULL;
        types[i] = MPI_DOUBLE;
        counts[i] = length - i % 2 * (length / 4);
        pair_counts[i] = length - (i + rank + 1) % 2 * (length / 4);
        starts[i] = i * length;
        byte_starts[i] = starts[i] * (int)sizeof(double);
    }
}

static void free_arrays(void) {
    for (int i = 0; i < ranks; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
    free(requests);
    free(types);
    free(counts);
}

static const struct named_step whole_job[] = {
    {"barrier", barrier},
    {"bcast", bcast},
    {"reduce", reduce},
    {"allreduce", allreduce},
    {"reduce-scatter-block", reduce_scatter_block},
    {"reduce-scatter", reduce_scatter},
    {"scan", scan},
    {"exscan", exscan},
    {"gather", gather},
    {"gatherv", gatherv},
    {"scatter", scatter},
    {"scatterv", scatterv},
    {"allgather", allgather},
    {"allgatherv", allgatherv},
    {"alltoall", alltoall},
    {"alltoallv", alltoallv},
    {"alltoallw", alltoallw},
};

static const struct named_step neighbourly[] = {
    {"allgather", neighbor_allgather}, {"allgatherv", neighbor_allgatherv},
    {"alltoall", neighbor_alltoall},   {"alltoallv", neighbor_alltoallv},
    {"alltoallw", neighbor_alltoallw},
};

void time_collective(void) {
    form = WHICH("nonblocking", "persistent", "coll");
    in_place = has_word("in-place");
    root_moves = !has_word("fixed-root");
    root = 0;
    comm = MPI_COMM_WORLD;
    sum = MPI_SUM;
    if (has_word("user-op"))
        MPI_Op_create(add, !has_word("ordered"), &sum);
    void (*step)(void) = find_step(whole_job, COUNT_OF(whole_job));
    bool one_block =
        step == bcast || step == reduce || step == allreduce || step == scan || step == exscan;
    int blocks = one_block ? 1 : ranks;
    if (has_word("neighbor")) {
        make_neighbourhood();
        step = find_step(neighbourly, COUNT_OF(neighbourly));
        blocks = degree;
    }
    make_buffers((size_t)blocks * (size_t)length);
    make_arrays();
    measure(step);
    free_arrays();
    if (sum != MPI_SUM)
        MPI_Op_free(&sum);
    if (comm != MPI_COMM_WORLD)
        MPI_Comm_free(&comm);
}
