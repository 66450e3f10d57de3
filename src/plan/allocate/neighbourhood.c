// Where in the network to look for a compact set of hosts, and the distances there.

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "fabric/distance.h"
#include "plan/allocate.h"
#include "plan/allocate/state.h"

enum { REMEMBERED_LEAVES = 2048, SPARE_LEAVES = 24, SOURCES = 64 };

static void start_wave(weft_allocator *allocator, const int *sources, int count, bool closed) {
    weft_wave_start(&allocator->wave);
    for (size_t i = 0; closed && i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i];
        allocator->wave.seen[leaf] = allocator->slots[leaf] ? 0 : UINT64_MAX;
    }
    for (int bit = 0; bit < count; bit++)
        weft_wave_add(&allocator->wave, sources[bit], bit);
}

static void measure(weft_allocator *allocator, const int *leaves, int count, bool closed,
                    uint16_t *matrix) {
    weft_wave *wave = &allocator->wave;
    memset(matrix, 0xff, (size_t)count * count * sizeof *matrix);
    for (int i = 0; i < count; i++)
        allocator->slots[leaves[i]] = i + 1;
    for (int first = 0; first < count; first += SOURCES) {
        int sources = WEFT_MIN(SOURCES, count - first), missing = sources * count;
        start_wave(allocator, leaves + first, sources, closed);
        for (int distance = 0; wave->count && missing; distance++) {
            if (distance)
                weft_wave_step(wave);
            for (int i = 0; i < wave->count; i++) {
                int at = wave->frontier[i], row = allocator->slots[at] - 1;
                for (uint64_t bits = row < 0 ? 0 : wave->fresh[at]; bits; bits &= bits - 1) {
                    matrix[row * count + first + __builtin_ctzll(bits)] =
                        WEFT_MIN(distance, WEFT_NO_WAY - 1);
                    missing--;
                }
            }
        }
    }
    for (int i = 0; i < count; i++)
        allocator->slots[leaves[i]] = 0;
}

void weft_leaf_distances(weft_allocator *allocator, const int *leaves, int count, bool closed,
                         uint16_t *matrix) {
    size_t all = allocator->leaves.count;
    if (closed || all > REMEMBERED_LEAVES) {
        measure(allocator, leaves, count, closed, matrix);
        return;
    }
    if (!allocator->distances) {
        allocator->distances = WEFT_NEW(uint16_t, all * all);
        measure(allocator, allocator->leaves.items, (int)all, false, allocator->distances);
    }
    int *numbers = allocator->queue;
    for (int i = 0; i < count; i++)
        numbers[i] = allocator->switches[leaves[i]].number;
    for (int i = 0; i < count; i++) {
        const uint16_t *row = allocator->distances + numbers[i] * all;
        for (int j = 0; j < count; j++)
            *matrix++ = row[numbers[j]];
    }
}

// A breadth-first search. The allocator's queue holds the latest ring from `first` up to `end`.
typedef struct {
    weft_allocator *allocator;
    int first, end;
    long work;
} ball;

static void start_ball(ball *state, int centre) {
    state->allocator->visit++;
    weft_first_visit(state->allocator, state->allocator->queue[0] = centre);
    state->first = 0;
    state->end = 1;
}

static void widen_ball(ball *state) {
    weft_allocator *allocator = state->allocator;
    weft_passage way = allocator->policy->closed ? WEFT_LEAVES_WITH_ROOM : WEFT_ANY_LEAF;
    int end = state->end;
    for (int index = state->first, last = end; index < last; index++) {
        int at = allocator->queue[index];
        state->work += allocator->wave.peers.first[at + 1] - allocator->wave.peers.first[at] + 2;
        end = weft_visit_peers(allocator, at, way, end);
    }
    state->first = state->end;
    state->end = end;
}

// The sum of the distances to the nearest `count` hosts, or LONG_MAX if there are not that many.
// The search stops once the sum is sure to reach `bound`.
static long reach(ball *state, int centre, int count, long bound) {
    long sum = 0;
    for (start_ball(state, centre); state->first < state->end; widen_ball(state)) {
        for (int i = state->first; i < state->end; i++)
            count -= state->allocator->room[state->allocator->queue[i]];
        if (count <= 0 || (sum += count) >= bound)
            return sum;
    }
    return LONG_MAX;
}

// Tries the roomiest leaf, then others in an order that spreads them evenly, while the work allows.
static int find_centre(ball *state, int count) {
    const weft_allocator *allocator = state->allocator;
    const int *leaves = allocator->leaves.items, *room = allocator->room;
    long all = (long)allocator->leaves.count, hosts = allocator->fabric->hosts, best = LONG_MAX;
    long budget = 20000 + hosts * WEFT_MIN(hosts / 64, 64), index = 0;
    long stride = 2654435761 % all; // a prime above every count of leaves, so each has its turn
    for (int i = 1; i < all; i++)
        index = room[leaves[i]] > room[leaves[index]] ? i : index;
    uint64_t start = allocator->visit;
    int centre = -1;
    for (int i = 0; i < all && (centre < 0 || state->work < budget); i++) {
        int leaf = leaves[index];
        index += index + stride < all ? stride : stride - all;
        if (!room[leaf] || (centre < 0 && allocator->marks[leaf] > start)) // in a region too small
            continue;
        long sum = reach(state, leaf, count, best);
        centre = sum < best ? leaf : centre;
        best = WEFT_MIN(best, sum);
    }
    return centre;
}

static int roomier_first(const void *one, const void *other, void *context) {
    const int *room = context;
    int a = *(const int *)one, b = *(const int *)other;
    return room[a] != room[b] ? room[b] - room[a] : a - b;
}

weft_ints weft_best_neighbourhood(weft_allocator *allocator) {
    ball state = {.allocator = allocator};
    weft_ints leaves = {0};
    int centre = find_centre(&state, allocator->lacking), wanted = 2 * allocator->lacking,
        spare = SPARE_LEAVES;
    if (centre < 0)
        return leaves;
    for (start_ball(&state, centre); state.first < state.end && spare; widen_ball(&state)) {
        size_t ring = leaves.count;
        for (int i = state.first; i < state.end; i++) {
            if (allocator->room[allocator->queue[i]])
                WEFT_PUSH(leaves, allocator->queue[i]);
        }
        if (leaves.count > ring)
            qsort_r(leaves.items + ring, leaves.count - ring, sizeof(int), roomier_first,
                    allocator->room);
        for (; ring < leaves.count && spare; ring++) {
            spare -= wanted <= 0;
            wanted -= allocator->room[leaves.items[ring]];
        }
        leaves.count = ring;
    }
    return leaves;
}
