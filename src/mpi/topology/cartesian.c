// Cartesian topologies. Ranks are in row-major order: the last coordinate varies fastest.
#include "mpi/topology/reorder.h"

enum {
    MOST_FACTORS = 31,    // that an int can have
    MOST_DIVISORS = 1600, // likewise
};

// The search for the factors whose greatest and least are closest.
typedef struct {
    int divisors[MOST_DIVISORS], divisor_count; // ascending
    int count, trial[MOST_FACTORS], best[MOST_FACTORS], best_spread;
} factoring;

// Whether base^exponent is at least `limit`.
static bool power_reaches(int64_t base, int exponent, int64_t limit) {
    int64_t power = 1;
    while (exponent-- && power < limit)
        power *= base;
    return power >= limit;
}

// A tie goes to the greater small factors, as in MPICH, so that both cut a domain up alike.
static void consider(factoring *state) {
    int last = state->count - 1, spread = state->trial[0] - state->trial[last];
    if (spread == state->best_spread) {
        while (last && state->trial[last] == state->best[last])
            last--;
        if (state->trial[last] < state->best[last])
            return;
    }
    state->best_spread = spread;
    memcpy(state->best, state->trial, sizeof state->best);
}

// Tries each descending way to finish `trial` from `place` on, smallest first.
static void search(factoring *state, int place, int rest) {
    int left = state->count - place;
    if (!left) {
        consider(state);
        return;
    }
    for (int index = 0; index < state->divisor_count; index++) {
        int factor = state->divisors[index];
        if (factor > rest || (place && factor > state->trial[place - 1]))
            return;
        if (rest % factor || !power_reaches(factor, left, rest))
            continue;
        state->trial[place] = factor;
        // To do as well, every factor from here on must be at least this.
        int least = WEFT_MAX(state->trial[0] - state->best_spread, 1);
        if (factor >= least && !power_reaches(least, left - 1, (int64_t)(rest / factor) + 1))
            search(state, place + 1, rest / factor);
    }
}

static void factor_evenly(factoring *state, int number, int count) {
    int found = 0;
    for (int divisor = 1; divisor <= number / divisor; divisor++)
        if (number % divisor == 0)
            state->divisors[found++] = divisor;
    for (int index = found - 1; index >= 0; index--)
        if (number / state->divisors[index] != state->divisors[index])
            state->divisors[found++] = number / state->divisors[index];
    state->divisor_count = found;
    state->count = WEFT_MIN(count, MOST_FACTORS);
    state->best_spread = INT32_MAX;
    search(state, 0, number);
}

static int mpi_dims_create(int nodes, int count, int *dimensions) {
    int rest = nodes, open = 0;
    if (nodes < 1)
        return weft_fail(WEFT_ERR_ARG, "the number of nodes is %d", nodes);
    for (int axis = 0; axis < count; axis++) {
        if (dimensions[axis] < 0 || (dimensions[axis] && rest % dimensions[axis]))
            return weft_fail(WEFT_ERR_DIMS, "%d nodes cannot be laid out with dims[%d] = %d", nodes,
                             axis, dimensions[axis]);
        open += !dimensions[axis];
        rest /= WEFT_MAX(dimensions[axis], 1);
    }
    if (!open)
        return WEFT_REQUIRE(rest == 1, DIMS, "the dimensions do not multiply to %d", nodes);
    factoring state;
    factor_evenly(&state, rest, open);
    for (int axis = 0, next = 0; axis < count; axis++)
        if (!dimensions[axis])
            dimensions[axis] = next < state.count ? state.best[next++] : 1;
    return WEFT_OK;
}

static int count_nodes(const weft_comm *comm, int count, const int *dimensions, int *nodes) {
    *nodes = 1;
    for (int axis = 0; axis < count; axis++) {
        if (dimensions[axis] < 1)
            return weft_fail(WEFT_ERR_DIMS, "dims[%d] is %d", axis, dimensions[axis]);
        if (dimensions[axis] > comm->size / *nodes)
            return weft_fail(WEFT_ERR_ARG, "the grid has more nodes than the %d ranks", comm->size);
        *nodes *= dimensions[axis];
    }
    return WEFT_OK;
}

static int mpi_cart_map(const weft_comm *comm, int count, const int *dimensions, int *rank) {
    int nodes;
    WEFT_TRY(count_nodes(comm, count, dimensions, &nodes));
    *rank = comm->rank < nodes ? comm->rank : MPI_UNDEFINED;
    return WEFT_OK;
}

static int wrap(int64_t coordinate, int extent) {
    return (int)((coordinate % extent + extent) % extent);
}

// The rank `steps` along `axis` from `rank`, or WEFT_PROC_NULL.
static int shifted(weft_topology *grid, int rank, int axis, int64_t steps) {
    int stride = 1, extent = grid->values[axis];
    for (int later = axis + 1; later < grid->first_count; later++)
        stride *= grid->values[later];
    int from = rank / stride % extent;
    if (!weft_second_list(grid)[axis] && (from + steps < 0 || from + steps >= extent))
        return WEFT_PROC_NULL;
    return rank + (wrap(from + steps, extent) - from) * stride;
}

static void attach_grid(weft_comm *comm, int count, const int *dimensions, const int *periods) {
    weft_topology *grid = weft_topology_attach(comm, MPI_CART, count, dimensions, count, NULL);
    for (int axis = 0; axis < count; axis++)
        weft_second_list(grid)[axis] = periods[axis] != 0;
    weft_neighbours_set(comm, 2 * count, NULL, 2 * count, NULL);
    for (int side = 0; side < 2 * count; side++)
        comm->neighbours.sources[side] = comm->neighbours.destinations[side] =
            shifted(grid, comm->rank, side / 2, side % 2 ? 1 : -1);
}

static int reorder_grid(weft_comm *comm, int nodes, int count, const int *dimensions,
                        const int *periods, weft_comm **made) {
    weft_traffic edges = {0};
    for (int axis = count, stride = 1; comm->rank < nodes && axis-- > 0;
         stride *= dimensions[axis]) {
        int length = dimensions[axis], here = comm->rank / stride % length;
        int next = comm->rank + ((here + 1) % length - here) * stride;
        if (here + 1 == length && !periods[axis])
            continue;
        WEFT_PUSH(edges.messages, (weft_demand){comm->rank, next, 1, 0});
        WEFT_PUSH(edges.messages, (weft_demand){next, comm->rank, 1, 0});
    }
    int failure = weft_comm_reordered(comm, nodes, &edges, made);
    weft_traffic_free(&edges);
    return failure;
}

static int mpi_cart_create(weft_comm *comm, int count, const int *dimensions, const int *periods,
                           bool reorder, weft_comm **made) {
    int nodes;
    WEFT_TRY(count_nodes(comm, count, dimensions, &nodes));
    WEFT_TRY(reorder ? reorder_grid(comm, nodes, count, dimensions, periods, made)
                     : weft_comm_of_first(comm, nodes, made));
    if (*made)
        attach_grid(*made, count, dimensions, periods);
    return WEFT_OK;
}

static weft_topology *grid_of(const weft_comm *comm) {
    return ((weft_owner *)comm->owner)->detail;
}

static int mpi_cart_coords(const weft_comm *comm, int rank, int room, int *coordinates) {
    const weft_topology *grid = grid_of(comm);
    if (room < grid->first_count)
        return weft_fail(WEFT_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", room,
                         grid->first_count);
    for (int axis = grid->first_count - 1; axis >= 0; rank /= grid->values[axis--])
        coordinates[axis] = rank % grid->values[axis];
    return WEFT_OK;
}

static int mpi_cart_get(const weft_comm *comm, int room, int *dimensions, int *periods,
                        int *coordinates) {
    weft_topology *grid = grid_of(comm);
    WEFT_TRY(mpi_cart_coords(comm, comm->rank, room, coordinates));
    weft_give_ints(dimensions, room, grid->values, grid->first_count);
    weft_give_ints(periods, room, weft_second_list(grid), grid->first_count);
    return WEFT_OK;
}

static int mpi_cart_rank(const weft_comm *comm, const int *coordinates, int *rank) {
    weft_topology *grid = grid_of(comm);
    *rank = 0;
    for (int axis = 0; axis < grid->first_count; axis++) {
        int extent = grid->values[axis], place = wrap(coordinates[axis], extent);
        if (place != coordinates[axis] && !weft_second_list(grid)[axis])
            return weft_fail(WEFT_ERR_ARG, "coords[%d] is %d, but that dimension runs from 0 to %d",
                             axis, coordinates[axis], extent - 1);
        *rank = *rank * extent + place;
    }
    return WEFT_OK;
}

static int mpi_cart_shift(const weft_comm *comm, int axis, int steps, int *source,
                          int *destination) {
    weft_topology *grid = grid_of(comm);
    if (axis >= grid->first_count)
        return weft_fail(WEFT_ERR_ARG, "direction is %d, but the grid has %d dimensions", axis,
                         grid->first_count);
    *source = shifted(grid, comm->rank, axis, -(int64_t)steps);
    *destination = shifted(grid, comm->rank, axis, steps);
    return WEFT_OK;
}

static int mpi_cart_sub(weft_comm *comm, const int *kept, weft_comm **made) {
    weft_topology *grid = grid_of(comm);
    int axes = grid->first_count, corner = comm->rank, count = 0;
    for (int axis = axes - 1, stride = 1; axis >= 0; stride *= grid->values[axis--])
        if (kept[axis])
            corner -= comm->rank / stride % grid->values[axis] * stride;
    WEFT_TRY(weft_comm_split(comm, corner, 0, made));
    int *dimensions = weft_resize(NULL, 2 * (size_t)axes + 1, sizeof(int));
    for (int axis = 0; axis < axes; count += kept[axis++] != 0) {
        dimensions[count] = grid->values[axis];
        dimensions[axes + count] = weft_second_list(grid)[axis];
    }
    attach_grid(*made, count, dimensions, dimensions + axes);
    free(dimensions);
    return WEFT_OK;
}

#include "api/cartesian.inc"
