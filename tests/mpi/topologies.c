// Process topologies, and MPI_Dims_create against a search of every factoring.
// ranks: 1 4 7
#include "outcome.h"

static int me, size;

// The least spread of `count` descending factors of `number`, none of them above `limit`.
static int best_spread(int number, int count, int limit, int first) {
    int best = count || number > 1 ? INT32_MAX : first - limit;
    for (int factor = 1; count && factor <= limit && factor <= number; factor++) {
        int spread = number % factor
                         ? INT32_MAX
                         : best_spread(number / factor, count - 1, factor, first ? first : factor);
        best = spread < best ? spread : best;
    }
    return best;
}

static void test_dimensions(void) {
    for (int number = 1 + me; number <= 600; number += size) {
        for (int count = 1; count <= 5; count++) {
            int dims[5] = {0}, product = 1;
            CHECK_OK(MPI_Dims_create(number, count, dims));
            for (int axis = 0; axis < count; product *= dims[axis++])
                CHECK(!axis || dims[axis] <= dims[axis - 1]);
            CHECK_EQ(product, number);
            CHECK_EQ(dims[0] - dims[count - 1], best_spread(number, count, number, 0));
        }
    }
    int fixed[3] = {0, 3, 0}, prime[2] = {0}, many[40] = {0}, rich[4] = {0};
    CHECK(!MPI_Dims_create(24, 3, fixed) && fixed[0] == 4 && fixed[1] == 3 && fixed[2] == 2);
    CHECK(!MPI_Dims_create(INT32_MAX, 2, prime) && prime[0] == INT32_MAX && prime[1] == 1);
    CHECK(!MPI_Dims_create(1 << 30, 40, many) && many[0] == 2 && many[29] == 2 && many[39] == 1);
    CHECK_OK(MPI_Dims_create(2095133040, 4, rich)); // has more divisors than any other int
    CHECK_EQ(rich[0] * rich[1] * rich[2] * rich[3], 2095133040);
    int tied[3] = {0}; // 20 x 18 x 14 is as even
    CHECK(!MPI_Dims_create(5040, 3, tied) && tied[0] == 21 && tied[1] == 16);
    CHECK_FAILS(MPI_Dims_create(7, 2, ((int[]){2, 0})), DIMS);
    if (STRICT)
        CHECK_FAILS(MPI_Dims_create(8, 2, ((int[]){2, 2})), DIMS);
    CHECK_FAILS(MPI_Dims_create(8, -1, fixed), DIMS);
}

static int kind_of(MPI_Comm comm) {
    int kind;
    CHECK_OK(MPI_Topo_test(comm, &kind));
    return kind;
}

// Rows of two, periodic down the columns.
static void test_grid(void) {
    int rows = size / 2, dims[2], periods[2], place[2], from, to, heard[4] = {-1, -1, -1, -1};
    MPI_Comm made, grid, column;
    CHECK_OK(MPI_Cart_create(MPI_COMM_WORLD, 2, ((int[]){rows, 2}), ((int[]){5, 0}), 0, &made));
    CHECK_EQ(made == MPI_COMM_NULL, me >= 2 * rows);
    if (made == MPI_COMM_NULL)
        return;
    MPI_Comm_dup(made, &grid);
    MPI_Comm_free(&made);
    CHECK_EQ(kind_of(grid), MPI_CART);
    CHECK_OK(MPI_Cart_get(grid, 2, dims, periods, place));
    CHECK(dims[0] == rows && dims[1] == 2 && periods[0] && periods[1] == 0);
    CHECK(place[0] == me / 2 && place[1] == me % 2);
    CHECK(!MPI_Cart_rank(grid, (int[]){place[0] - 3 * rows, place[1]}, &to) && to == me);
    CHECK_OK(MPI_Cart_shift(grid, 1, 1, &from, &to));
    CHECK(from == (me % 2 ? me - 1 : MPI_PROC_NULL) && to == (me % 2 ? MPI_PROC_NULL : me + 1));
    CHECK_OK(MPI_Cart_shift(grid, 0, 1, &from, &to));
    CHECK(from == (me + 2 * rows - 2) % (2 * rows) && to == (me + 2) % (2 * rows));
    CHECK_OK(MPI_Neighbor_allgather(&me, 1, MPI_INT, heard, 1, MPI_INT, grid));
    CHECK(heard[0] == from && heard[1] == to && heard[3 - me % 2] == (me ^ 1));

    CHECK_OK(MPI_Cart_sub(grid, ((int[]){1, 0}), &column));
    CHECK(size_of(column) == rows && rank_in(column) == me / 2);
    CHECK(!MPI_Cart_get(column, 1, dims, periods, place) && dims[0] == rows && periods[0]);
    CHECK_FAILS(MPI_Cart_rank(grid, ((int[]){0, 2}), &to), ARG);
    CHECK_FAILS(MPI_Cart_coords(grid, 2 * rows, 2, place), RANK);
    CHECK_FAILS(MPI_Cart_coords(grid, 0, 1, place), ARG);
    CHECK_FAILS(MPI_Cart_shift(grid, 2, 1, &from, &to), ARG);
    CHECK_FAILS(MPI_Graphdims_get(grid, &from, &to), TOPOLOGY);
    MPI_Comm_free(&column);
    MPI_Comm_free(&grid);
}

static void test_graph(void) {
    int index[8], edges[16], near[2], nodes, count;
    MPI_Comm ring;
    for (int rank = 0; rank < size; rank++) {
        index[rank] = 2 * rank + 2;
        edges[2 * rank] = (rank + 1) % size;
        edges[2 * rank + 1] = (rank + size - 1) % size;
    }
    CHECK_OK(MPI_Graph_create(MPI_COMM_WORLD, size, index, edges, 0, &ring));
    CHECK_EQ(kind_of(ring), MPI_GRAPH);
    CHECK(!MPI_Graphdims_get(ring, &nodes, &count) && nodes == size && count == 2 * size);
    CHECK(!MPI_Graph_neighbors_count(ring, me, &count) && count == 2);
    CHECK(!MPI_Graph_neighbors(ring, me, 2, near) && !memcmp(near, edges + 2 * me, sizeof near));
    MPI_Comm_free(&ring);
    edges[0] = size;
    CHECK_FAILS(MPI_Graph_create(MPI_COMM_WORLD, size, index, edges, 0, &ring), RANK);
}

// Each rank has an edge to every later one, weighted by both ends.
static void expect_order(MPI_Comm graph) {
    int in, out, weighted, ranks[2][8], weights[2][8], heard[8];
    CHECK_EQ(kind_of(graph), MPI_DIST_GRAPH);
    CHECK_OK(MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted));
    CHECK(in == me && out == size - 1 - me && weighted);
    CHECK_OK(MPI_Dist_graph_neighbors(graph, 8, ranks[0], weights[0], 8, ranks[1], weights[1]));
    CHECK_OK(MPI_Neighbor_allgather(&me, 1, MPI_INT, heard, 1, MPI_INT, graph));
    for (int edge = 0; edge < in; edge++)
        CHECK(heard[edge] == ranks[0][edge] && weights[0][edge] == 10 * heard[edge] + me);
    for (int edge = 0; edge < out; edge++)
        CHECK(ranks[1][edge] > me && weights[1][edge] == 10 * me + ranks[1][edge]);
    MPI_Comm_free(&graph);
}

static void test_distributed_graph(void) {
    int ranks[8], weights[8], next = (me + 1) % size, degree = size - 1 - next;
    MPI_Comm graph;
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = rank;
        weights[rank] = rank < me ? 10 * rank + me : 10 * me + rank;
    }
    CHECK_OK(MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, me, ranks, weights, size - 1 - me,
                                            ranks + me + 1, weights + me + 1, MPI_INFO_NULL, 0,
                                            &graph));
    expect_order(graph);
    for (int rank = 0; rank < size; rank++)
        weights[rank] = 10 * next + rank;
    CHECK_OK(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &next, &degree, ranks + next + 1,
                                   degree ? weights + next + 1 : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL,
                                   0, &graph));
    expect_order(graph);
    if (STRICT)
        CHECK_FAILS(MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &me, &(int){1}, &me, &(int){-1},
                                          MPI_INFO_NULL, 0, &graph),
                    ARG);
}

int main(void) {
    MPI_Comm comm;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    me = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    CHECK_EQ(kind_of(MPI_COMM_WORLD), MPI_UNDEFINED);
    CHECK_FAILS(MPI_Cart_create(MPI_COMM_WORLD, 2, ((int[]){size, 2}), ((int[]){0, 0}), 0, &comm),
                ARG);
    test_dimensions();
    if (size > 1)
        test_grid();
    test_graph();
    test_distributed_graph();
    return MPI_Finalize();
}
