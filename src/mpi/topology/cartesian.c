// Cartesian topologies. Ranks are in row-major order: the last coordinate varies fastest.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "engine/core/identity.h"
#include "flow/traffic.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/topology/topology.h"

enum {
    MOST_FACTORS = 31,    // that an int can have
    MOST_DIVISORS = 1600, // likewise
};

// The search for the factors whose greatest and least are closest.
typedef struct {
    int divisors[MOST_DIVISORS], divisor_count; // ascending
    int count, trial[MOST_FACTORS], best[MOST_FACTORS], best_spread;
} factoring;

// A tie goes to the greater small factors, as in MPICH, so that both cut a domain up alike.
static void consider(factoring *state) {
    int last = state->count - 1;
    int spread = state->trial[0] - state->trial[last];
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
        if (rest % factor || pow(factor, left) < rest)
            continue;
        state->trial[place] = factor;
        // To do as well, every factor from here on must be at least this.
        int least = WEFT_MAX(state->trial[0] - state->best_spread, 1);
        if (factor >= least && pow(least, left - 1) * factor <= rest)
            search(state, place + 1, rest / factor);
    }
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
        return WEFT_DEMAND(rest == 1, DIMS, "the dimensions do not multiply to %d", nodes);
    factoring state = {.count = WEFT_MIN(open, MOST_FACTORS), .best_spread = INT32_MAX};
    for (int divisor = 1; divisor <= rest / divisor; divisor++) {
        if (rest % divisor == 0)
            state.divisors[state.divisor_count++] = divisor;
        if (rest % divisor == 0 && divisor < rest / divisor)
            state.divisors[state.divisor_count++] = rest / divisor;
    }
    qsort(state.divisors, state.divisor_count, sizeof(int), weft_compare_ints);
    search(&state, 0, rest);
    for (int axis = 0, next = 0; axis < count; axis++)
        if (!dimensions[axis])
            dimensions[axis] = next < state.count ? state.best[next++] : 1;
    return WEFT_OK;
}

static int count_nodes(const weft_comm *comm, int count, const int *dimensions, int *nodes) {
    *nodes = 1;
    for (int axis = 0; axis < count; axis++) {
        if (dimensions[axis] < (WEFT_STRICT ? 1 : 0))
            return weft_fail(WEFT_ERR_DIMS, "dims[%d] is %d", axis, dimensions[axis]);
        if (*nodes && dimensions[axis] > comm->size / *nodes)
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
static int shifted(const weft_topology *grid, int rank, int axis, int64_t steps) {
    int stride = 1, extent = grid->dimensions.items[axis];
    for (int later = axis + 1; later < grid->dimensions.count; later++)
        stride *= grid->dimensions.items[later];
    int from = rank / stride % extent;
    bool leaves_grid = from + steps < 0 || from + steps >= extent;
    if (leaves_grid && !grid->periods.items[axis])
        return WEFT_PROC_NULL;
    return rank + (wrap(from + steps, extent) - from) * stride;
}

static void attach_grid(weft_comm *comm, weft_topology grid) {
    int sides = 2 * grid.dimensions.count;
    WEFT_SCOPED int *near = WEFT_NEW(int, sides);
    for (int side = 0; side < sides; side++)
        near[side] = shifted(&grid, comm->rank, side / 2, side % 2 ? 1 : -1);
    grid.sources = (weft_int_list){sides, near};
    grid.destinations = grid.sources;
    weft_topology_attach(comm, &grid);
}

static int mpi_cart_create(weft_comm *comm, int count, const int *dimensions, const int *periods,
                           bool reorder, weft_comm **made) {
    int nodes;
    WEFT_TRY(count_nodes(comm, count, dimensions, &nodes));
    weft_topology grid = {MPI_CART, .dimensions = {count, dimensions}, .periods = {count, periods}};
    WEFT_FREED_BY(weft_traffic_free) weft_traffic edges = {0};
    for (int axis = count - 1; reorder && comm->rank < nodes && axis >= 0; axis--) {
        int next = shifted(&grid, comm->rank, axis, 1);
        if (next != WEFT_PROC_NULL) {
            WEFT_PUSH(edges.messages, (weft_demand){comm->rank, next, 1, 0});
            WEFT_PUSH(edges.messages, (weft_demand){next, comm->rank, 1, 0});
        }
    }
    WEFT_TRY(weft_comm_of_first(comm, nodes, reorder ? &edges : NULL, NULL, made));
    if (*made)
        attach_grid(*made, grid);
    return WEFT_OK;
}

static int mpi_cart_coords(weft_comm *comm, int rank, int room, int *coordinates) {
    weft_int_list dimensions = weft_topology_of(comm)->dimensions;
    if (room < dimensions.count)
        return weft_fail(WEFT_ERR_ARG, "maxdims is %d, but the grid has %d dimensions", room,
                         dimensions.count);
    for (int axis = dimensions.count - 1; axis >= 0; axis--) {
        coordinates[axis] = rank % dimensions.items[axis];
        rank /= dimensions.items[axis];
    }
    return WEFT_OK;
}

static int mpi_cart_get(weft_comm *comm, int room, int *dimensions, int *periods,
                        int *coordinates) {
    const weft_topology *grid = weft_topology_of(comm);
    int axes = grid->dimensions.count;
    WEFT_SCOPED int *here = WEFT_NEW(int, axes);
    WEFT_TRY(mpi_cart_coords(comm, comm->rank, WEFT_STRICT ? room : axes, here));
    weft_give_ints(coordinates, room, (weft_int_list){axes, here});
    weft_give_ints(dimensions, room, grid->dimensions);
    weft_give_ints(periods, room, grid->periods);
    for (int axis = 0; WEFT_STRICT && axis < axes; axis++)
        periods[axis] = periods[axis] != 0;
    return WEFT_OK;
}

static int mpi_cart_rank(weft_comm *comm, const int *coordinates, int *rank) {
    const weft_topology *grid = weft_topology_of(comm);
    *rank = 0;
    for (int axis = 0; axis < grid->dimensions.count; axis++) {
        int extent = grid->dimensions.items[axis];
        int place = wrap(coordinates[axis], extent);
        if (place != coordinates[axis] && !grid->periods.items[axis])
            return weft_fail(WEFT_ERR_ARG, "coords[%d] is %d, but that dimension runs from 0 to %d",
                             axis, coordinates[axis], extent - 1);
        *rank = *rank * extent + place;
    }
    return WEFT_OK;
}

static int mpi_cart_shift(weft_comm *comm, int axis, int steps, int *source, int *destination) {
    const weft_topology *grid = weft_topology_of(comm);
    if (axis >= grid->dimensions.count)
        return weft_fail(WEFT_ERR_ARG, "direction is %d, but the grid has %d dimensions", axis,
                         grid->dimensions.count);
    *source = shifted(grid, comm->rank, axis, -(int64_t)steps);
    *destination = shifted(grid, comm->rank, axis, steps);
    return WEFT_OK;
}

static int mpi_cart_sub(weft_comm *comm, const int *kept, weft_comm **made) {
    const weft_topology *grid = weft_topology_of(comm);
    int axes = grid->dimensions.count, corner = comm->rank, count = 0;
    WEFT_SCOPED int *dimensions = WEFT_NEW(int, axes), *periods = WEFT_NEW(int, axes);
    WEFT_SCOPED int *here = WEFT_NEW(int, axes);
    mpi_cart_coords(comm, comm->rank, axes, here);
    for (int axis = 0; axis < axes; axis++) {
        if (!kept[axis])
            continue;
        corner = shifted(grid, corner, axis, -here[axis]);
        dimensions[count] = grid->dimensions.items[axis];
        periods[count++] = grid->periods.items[axis];
    }
    WEFT_TRY(weft_comm_split(comm, corner, 0, made));
    attach_grid(*made, (weft_topology){MPI_CART, .dimensions = {count, dimensions},
                                       .periods = {count, periods}});
    return WEFT_OK;
}

#include "api/cartesian.inc"
