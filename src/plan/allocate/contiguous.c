// A regular shape of wholly free leaves: a box in a grid, and elsewhere a run of consecutive ones.

#include <limits.h>
#include <math.h>

#include "base/array.h"
#include "base/base.h"
#include "fabric/fabric.h"
#include "plan/allocate.h"
#include "plan/allocate/state.h"

static bool is_whole(const weft_allocator *allocator, int leaf) {
    const weft_switch_use *use = &allocator->switches[leaf];
    return allocator->room[leaf] == use->hosts - use->left_out;
}

// Of the runs, the first whose ends have the lowest switch in common.
static bool choose_run(weft_allocator *allocator, int count) {
    const int *leaves = allocator->leaves.items;
    int best = -1, lowest = INT_MAX;
    for (int first = 0, last = 0, held = 0; last < (int)allocator->leaves.count; last++) {
        held += allocator->room[leaves[last]];
        while (held - allocator->room[leaves[first]] >= count)
            held -= allocator->room[leaves[first++]];
        int height = weft_tree_distance(allocator, leaves[first], leaves[last]);
        if (held >= count && height < lowest) {
            best = first;
            lowest = height;
        }
        if (!is_whole(allocator, leaves[last])) {
            first = last + 1;
            held = 0;
        }
    }
    for (int i = best; best >= 0 && allocator->lacking; i++)
        weft_pick_hosts(allocator, leaves[i], allocator->lacking);
    return best >= 0;
}

typedef struct {
    int corner, span; // the span is the sum of the sides, each less one
    int sides[WEFT_MAX_DIMENSIONS];
} box;

typedef struct {
    const weft_shape *shape;
    int switches;
    box trial, best;
} box_search;

// By switch: how many in a row, from it along a dimension, have a value of at least `least`.
static int *measure_rows(const box_search *search, const int *values, int least, int size,
                         int stride) {
    int *rows = WEFT_NEW(int, search->switches);
    for (int block = 0; block < search->switches; block += size * stride) {
        for (int start = block; start < block + stride; start++) {
            int row = 0;
            while (search->shape->wraps && row < size && values[start + row * stride] >= least)
                row++;
            for (int at = start + (size - 1) * stride; at >= start; at -= stride)
                rows[at] = row = values[at] >= least ? WEFT_MIN(row + 1, size) : 0;
        }
    }
    return rows;
}

// No box of that volume has a smaller span.
static int least_span(int volume, int dimensions) {
    if (volume == 1)
        return 0;
    return (int)ceil(fmax(log2(volume), dimensions * (pow(volume, 1.0 / dimensions) - 1)) - 1e-9);
}

// Tries each side for one dimension. The sides before it fit at the switches whose value is at
// least `least`, and `wanted` such slices are needed.
static void try_sides(box_search *search, int dimension, int stride, const int *values, int least,
                      int wanted, int span) {
    int fitting = 0, first = 0;
    for (int at = search->switches - 1; at >= 0; at--) {
        fitting += values[at] >= least;
        first = values[at] >= least ? at : first;
    }
    if (fitting < wanted)
        return;
    if (wanted == 1) {
        search->best = search->trial;
        search->best.corner = first;
        search->best.span = span;
        for (int i = dimension; i < search->shape->dimensions; i++)
            search->best.sides[i] = 1;
        return;
    }
    int size = search->shape->sizes[dimension], later = search->shape->dimensions - dimension - 1;
    WEFT_SCOPED int *rows = measure_rows(search, values, least, size, stride);
    for (int side = WEFT_MIN(size, wanted); side >= 1; side--) {
        int rest = (wanted + side - 1) / side;
        side = (wanted + rest - 1) / rest; // the shortest that leaves the same to do
        if (rest > search->switches / stride / size)
            break;
        search->trial.sides[dimension] = side;
        if (span + side - 1 + least_span(rest, later) < search->best.span)
            try_sides(search, dimension + 1, stride * size, rows, side, rest, span + side - 1);
    }
}

static int switch_in_box(const weft_shape *shape, const box *found, int index) {
    int at = 0;
    for (int i = 0, stride = 1; i < shape->dimensions; stride *= shape->sizes[i++]) {
        at += (found->corner / stride + index % found->sides[i]) % shape->sizes[i] * stride;
        index /= found->sides[i];
    }
    return at;
}

// Of the boxes, the first with the least span. What the job leaves of its last layer stays free.
static bool choose_box(weft_allocator *allocator, int count) {
    const weft_fabric *fabric = allocator->fabric;
    box_search search = {&fabric->shape, fabric->switches, .best.span = INT_MAX};
    int each = allocator->switches[0].hosts;
    try_sides(&search, 0, 1, allocator->room, each, (count + each - 1) / each, 0);
    for (int i = 0; search.best.span < INT_MAX && allocator->lacking; i++)
        weft_pick_hosts(allocator, switch_in_box(search.shape, &search.best, i),
                        allocator->lacking);
    return !allocator->lacking;
}

bool weft_choose_contiguous(weft_allocator *allocator) {
    if (weft_choose_one_leaf(allocator))
        return true;
    bool is_grid = allocator->fabric->shape.dimensions;
    if (is_grid)
        return choose_box(allocator, allocator->lacking);
    return choose_run(allocator, allocator->lacking);
}
