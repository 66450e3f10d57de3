// The hosts of least diameter or average distance: greedy growth from several leaves of the best
// neighbourhood, each followed by moving hosts from leaf to leaf while that shortens the paths.
// Leaves are numbered here by their place in the neighbourhood.

#include <limits.h>

#include "base/array.h"
#include "base/base.h"
#include "plan/allocate.h"
#include "plan/allocate/state.h"

enum { MOST_LEAVES = 4096, MOST_SWEEPS = 6, SEARCH_WORK = 30000 };

typedef struct {
    int room, taken;
    int conflicts; // leaves in use that are further from it than the limit
    long cost;     // the sum of its distances to the hosts taken
} candidate;

typedef struct {
    int diameter;
    long sum; // over the ordered pairs of hosts
} score;

typedef struct {
    weft_allocator *allocator;
    bool closed;
    int count, limit;
    const int *leaves;
    uint16_t *distances;
    candidate *candidates;
    int *open, opened; // the leaves that could take more hosts, in rising order
    score best;        // of the hosts that are chosen
    long work;
} search;

static const uint16_t *distances_from(const search *state, int leaf) {
    return state->distances + (size_t)leaf * state->count;
}

static void add_hosts(search *state, int leaf, int change) {
    candidate *all = state->candidates;
    const uint16_t *row = distances_from(state, leaf);
    int used = (all[leaf].taken + change > 0) - (all[leaf].taken > 0);
    all[leaf].taken += change;
    for (int i = 0, count = state->count, limit = state->limit; i < count; i++) {
        all[i].cost += (long)change * row[i];
        all[i].conflicts += row[i] > limit ? used : 0;
    }
    state->work += state->count;
}

// Marks the leaves that a path from this one reaches without crossing another.
static void mark_adjacent(weft_allocator *allocator, int leaf) {
    allocator->queue[0] = leaf;
    for (int count = 1; count;)
        count = weft_visit_peers(allocator, allocator->queue[count - 1], WEFT_NO_LEAF, count - 1);
}

// Among equally near leaves: the tightest that holds the rest of the job, or else the roomiest.
static bool is_better_next(const candidate *one, const candidate *other, int rest) {
    if (one->cost != other->cost)
        return one->cost < other->cost;
    return one->room >= rest && other->room >= rest ? one->room < other->room
                                                    : one->room > other->room;
}

static bool may_add(const search *state, int leaf) {
    const weft_allocator *allocator = state->allocator;
    return !state->candidates[leaf].taken && !state->candidates[leaf].conflicts &&
           (!state->closed || allocator->marks[state->leaves[leaf]] == allocator->visit);
}

static void list_open(search *state) {
    int opened = 0;
    for (int i = 0, count = state->count; i < count; i++) {
        state->open[opened] = i;
        opened += state->candidates[i].taken < state->candidates[i].room;
    }
    state->opened = opened;
}

// Returns -1 if no leaf may be added. While a set grows, a leaf once barred stays so, and is
// dropped.
static int best_next(search *state, int rest) {
    const candidate *all = state->candidates;
    long least = LONG_MAX;
    int best = -1, kept = 0, *open = state->open;
    for (int at = 0, end = state->opened; at < end; at++) {
        int i = open[kept] = open[at];
        kept += !(all[i].taken | all[i].conflicts);
        if (all[i].cost <= least && may_add(state, i) &&
            (best < 0 || is_better_next(&all[i], &all[best], rest)))
            least = all[best = i].cost;
    }
    state->opened = kept;
    return best;
}

// Starts from the leaf `next`, and takes the leaf `soon` as soon as it may.
static bool grow(search *state, int next, int soon) {
    weft_allocator *allocator = state->allocator;
    candidate *all = state->candidates;
    for (int i = 0; i < state->count; i++)
        all[i] = (candidate){.room = allocator->room[state->leaves[i]]};
    list_open(state);
    allocator->visit++;
    for (int rest = allocator->request.count; next >= 0;) {
        add_hosts(state, next, WEFT_MIN(rest, all[next].room));
        if (!(rest -= all[next].taken))
            return true;
        if (state->closed)
            mark_adjacent(allocator, state->leaves[next]);
        next = may_add(state, soon) ? soon : best_next(state, rest);
    }
    return false;
}

// The sum of distances is concave in the number of hosts moved, so a move takes as many as it can.
static bool move_from(search *state, int from) {
    const candidate *all = state->candidates, source = all[from];
    const uint16_t *row = distances_from(state, from);
    long best_gain = 0;
    int best = -1;
    for (int at = 0; at < state->opened; at++) {
        int to = state->open[at];
        long moved = WEFT_MIN(source.taken, all[to].room - all[to].taken);
        long gain = moved * (source.cost - all[to].cost + moved * row[to]);
        if (gain > best_gain &&
            all[to].conflicts == (moved == source.taken && row[to] > state->limit)) {
            best_gain = gain;
            best = to;
        }
    }
    state->work += state->count;
    if (best < 0)
        return false;
    int moved = WEFT_MIN(source.taken, all[best].room - all[best].taken);
    add_hosts(state, from, -moved);
    add_hosts(state, best, moved);
    list_open(state);
    return true;
}

static bool improve(search *state) {
    list_open(state);
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        bool moved = false;
        for (int from = 0; from < state->count; from++)
            moved |= state->candidates[from].taken && move_from(state, from);
        if (!moved)
            return sweep > 0;
    }
    return true;
}

static score measure(search *state) {
    WEFT_SCOPED int *used = WEFT_NEW(int, 2 * (size_t)state->count);
    int *leaves = used + state->count, count = 0;
    for (int i = 0; i < state->count; i++) {
        used[count] = i;
        leaves[count] = state->leaves[i];
        count += state->candidates[i].taken > 0;
    }
    WEFT_SCOPED uint16_t *within = state->closed ? WEFT_NEW(uint16_t, (size_t)count * count) : NULL;
    if (within) {
        long before = state->allocator->wave.work;
        weft_leaf_distances(state->allocator, leaves, count, true, within);
        state->work += state->allocator->wave.work - before + (long)state->allocator->leaves.count;
    }
    score result = {0};
    for (int i = 0; i < count; i++) {
        const uint16_t *row = distances_from(state, used[i]);
        long sum = 0;
        for (int j = 0; j < i; j++) {
            int distance = within ? within[i * count + j] : row[used[j]];
            result.diameter = WEFT_MAX(result.diameter, distance);
            sum += (long)distance * state->candidates[used[j]].taken;
        }
        result.sum += 2 * sum * state->candidates[used[i]].taken;
    }
    return result;
}

static void keep_if_best(search *state) {
    score now = measure(state), best = state->best;
    bool by_diameter = now.diameter != best.diameter &&
                       (state->allocator->policy->by_diameter || now.sum == best.sum);
    if (now.diameter == WEFT_NO_WAY ||
        (by_diameter ? now.diameter > best.diameter : now.sum >= best.sum))
        return;
    state->best = now;
    state->allocator->lacking = state->allocator->request.count;
    for (int i = 0; i < state->count; i++)
        weft_pick_hosts(state->allocator, state->leaves[i], state->candidates[i].taken);
}

// Looks for sets in which no two leaves are further apart than `limit`. Growth under a limit is
// often stuck, so it starts from each leaf and then from each pair.
static void search_within(search *state, int limit) {
    state->limit = limit;
    state->work = 0;
    int count = state->count, starts = limit < WEFT_NO_WAY - 1 ? count * (count / 2 + 1) : count;
    for (int i = 0; i < starts && state->work < SEARCH_WORK; i++) {
        int first = i % count, second = (first + i / count) % count;
        if (distances_from(state, first)[second] > limit || !grow(state, first, second))
            continue;
        if (state->closed) // moves are judged by paths through any switch, and may break the set
            keep_if_best(state);
        if (improve(state) || !state->closed)
            keep_if_best(state);
    }
}

bool weft_choose_compact(weft_allocator *allocator) {
    if (weft_choose_one_leaf(allocator))
        return true;
    WEFT_SCOPED weft_ints leaves = weft_best_neighbourhood(allocator);
    int count = (int)leaves.count;
    // With too many to compare in pairs, take those nearest to the centre.
    for (int i = 0; count > MOST_LEAVES && allocator->lacking; i++)
        weft_pick_hosts(allocator, leaves.items[i], allocator->lacking);
    if (!count || count > MOST_LEAVES)
        return count;
    WEFT_SCOPED uint16_t *distances = WEFT_NEW(uint16_t, (size_t)count * count);
    WEFT_SCOPED candidate *candidates = WEFT_NEW(candidate, count);
    WEFT_SCOPED int *open = WEFT_NEW(int, count);
    search state = {allocator, allocator->policy->closed,
                    count,     .leaves = leaves.items,
                    distances, candidates,
                    open,      .best = {WEFT_NO_WAY, LONG_MAX}};
    weft_leaf_distances(allocator, leaves.items, count, false, distances);
    search_within(&state, WEFT_NO_WAY - 1);
    while (allocator->policy->by_diameter && state.best.diameter <= state.limit)
        search_within(&state, state.best.diameter - 1);
    return true;
}
