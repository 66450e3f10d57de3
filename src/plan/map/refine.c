// Local search over exchanges of two ranks. A batch lasts about as long as its busiest link, but
// most exchanges leave that link alone, so the cost is the sum of the fourth powers of all links'
// times. At first an exchange may raise the cost a little, which leads out of shallow minima.

#include "base/random.h"
#include "plan/map/steps.h"

enum { TRIES_PER_RANK = 1000, MOST_HOPS = 20000000 };

typedef struct {
    int link;
    double load;
} former_load;

typedef struct {
    weft_router *router;
    const double *rate;
    const weft_demand *messages;
    weft_buckets ends; // by rank: 2m for each message m that it sends, 2m + 1 for each to it
    int *hosts;
    double *load, cost;
    WEFT_ARRAY(former_load) undo;
    weft_ints path;
    long hops;
} refinement;

static double fourth_power(double value) {
    return value * value * (value * value);
}

// Adds a message's bytes to its route, or with a sign of -1 removes them. Fails if it has none.
static bool lay(refinement *state, const weft_demand *message, double sign) {
    state->path.count = 0;
    if (weft_find_route(state->router, state->hosts[message->source],
                        state->hosts[message->destination], &state->path))
        return false;
    for (size_t hop = 0; hop < state->path.count; hop++) {
        int link = state->path.items[hop];
        double before = state->load[link];
        WEFT_PUSH(state->undo, (former_load){link, before});
        state->load[link] += sign * message->bytes / state->rate[link];
        state->cost += fourth_power(state->load[link]) - fourth_power(before);
    }
    state->hops += (long)state->path.count + 1;
    return true;
}

static int far_rank(const refinement *state, int end) {
    return end % 2 ? state->messages[end / 2].source : state->messages[end / 2].destination;
}

// Lays a rank's messages, but for those with the rank `except`.
static bool lay_rank(refinement *state, int rank, int except, double sign) {
    for (int i = state->ends.first[rank]; i < state->ends.first[rank + 1]; i++) {
        int end = state->ends.items[i];
        if (far_rank(state, end) != except && !lay(state, &state->messages[end / 2], sign))
            return false;
    }
    return true;
}

static void exchange(int *hosts, int one, int other) {
    int host = hosts[one];
    hosts[one] = hosts[other];
    hosts[other] = host;
}

static void try_exchange(refinement *state, int one, int other, double allowance) {
    double before = state->cost;
    state->undo.count = 0;
    lay_rank(state, one, -1, -1);
    lay_rank(state, other, one, -1);
    exchange(state->hosts, one, other);
    if (lay_rank(state, one, -1, 1) && lay_rank(state, other, one, 1) &&
        state->cost <= before * (1 + allowance))
        return;
    exchange(state->hosts, one, other);
    state->cost = before;
    while (state->undo.count) {
        former_load former = state->undo.items[--state->undo.count];
        state->load[former.link] = former.load;
    }
}

// Any rank at all, or one that is a step or two away in the traffic.
static int choose_partner(const refinement *state, int rank, int ranks, uint64_t *seed) {
    int steps = weft_random_below(seed, 3);
    if (!steps || state->ends.first[rank] == state->ends.first[rank + 1])
        return weft_random_below(seed, ranks);
    while (steps--) {
        int first = state->ends.first[rank], count = state->ends.first[rank + 1] - first;
        rank = far_rank(state, state->ends.items[first + weft_random_below(seed, count)]);
    }
    return rank;
}

static void search(refinement *state, int ranks) {
    uint64_t seed = 1;
    double progress = 0;
    state->hops = 0;
    for (long tries = 0; progress < 1; tries++) {
        int one = weft_random_below(&seed, ranks), other = choose_partner(state, one, ranks, &seed);
        if (state->hosts[one] != state->hosts[other])
            try_exchange(state, one, other, WEFT_MAX(0.8 - progress, 0) / ranks);
        progress =
            WEFT_MAX((double)tries / TRIES_PER_RANK / ranks, (double)state->hops / MOST_HOPS);
    }
}

void weft_map_refine(weft_router *router, const weft_traffic *traffic, int *hosts) {
    const weft_fabric *fabric = weft_router_fabric(router);
    int count = (int)traffic->messages.count;
    WEFT_SCOPED int *ranks = WEFT_NEW(int, 2 * (size_t)count);
    refinement state = {router, fabric->rate, traffic->messages.items, .hosts = hosts,
                        .load = WEFT_NEW(double, fabric->links)};
    for (int end = 0; end < 2 * count; end++)
        ranks[end] = far_rank(&state, end ^ 1);
    state.ends = weft_buckets_make(ranks, 2 * count, traffic->ranks);
    bool routed = true;
    for (int i = 0; i < count && routed; i++) {
        state.undo.count = 0;
        routed = lay(&state, &state.messages[i], 1);
    }
    if (routed)
        search(&state, traffic->ranks);
    weft_buckets_free(&state.ends);
    free(state.load);
    free(state.undo.items);
    free(state.path.items);
}
