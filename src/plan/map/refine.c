// Local search over exchanges of two ranks. A batch lasts about as long as its busiest link, but
// most exchanges leave that link alone, so the cost is the sum of the fourth powers of all links'
// times. At first an exchange may raise the cost a little, which leads out of shallow minima.

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "base/random.h"
#include "fabric/route.h"
#include "flow/traffic.h"
#include "plan/map/steps.h"

// The search ends after so many tries, or once it has routed over so many links.
enum { TRIES_PER_RANK = 1000, HOPS_PER_RANK = 4000, FEWEST_HOPS = 20000000 };

typedef struct {
    int link;
    double load;
} former_load;

// A message's route under an exchange that is being tried.
typedef struct {
    int message, first, hops; // its links in `trial_links`
} trial_route;

typedef struct {
    weft_router *router;
    const double *rate;
    const weft_demand *messages;
    weft_buckets ends; // by rank: 2m for each message m that it sends, 2m + 1 for each to it
    int *hosts;
    double *load, cost;
    WEFT_ARRAY(former_load) undo;
    weft_ints *routes; // by message
    WEFT_ARRAY(trial_route) trials;
    weft_ints trial_links;
    long hops;
} refinement;

static double fourth_power(double value) {
    return value * value * (value * value);
}

static void add_bytes(refinement *state, const int *links, int hops, double bytes) {
    for (int hop = 0; hop < hops; hop++) {
        int link = links[hop];
        double before = state->load[link];
        WEFT_PUSH(state->undo, (former_load){link, before});
        state->load[link] += bytes / state->rate[link];
        state->cost += fourth_power(state->load[link]) - fourth_power(before);
    }
    state->hops += hops + 1;
}

// Adds a message's bytes to the route between its ranks' hosts. Fails if there is none.
static bool lay(refinement *state, int number) {
    const weft_demand *message = &state->messages[number];
    weft_route_request request = {state->hosts[message->source], state->hosts[message->destination],
                                  .turn = message->source};
    int first = (int)state->trial_links.count;
    if (weft_route_message(state->router, &request, &state->trial_links))
        return false;
    int hops = (int)state->trial_links.count - first;
    WEFT_PUSH(state->trials, (trial_route){number, first, hops});
    add_bytes(state, state->trial_links.items + first, hops, message->bytes);
    return true;
}

static void begin_trial(refinement *state) {
    state->undo.count = state->trials.count = state->trial_links.count = 0;
}

static void keep_trial(refinement *state) {
    for (size_t i = 0; i < state->trials.count; i++) {
        trial_route trial = state->trials.items[i];
        weft_ints *route = &state->routes[trial.message];
        route->count = 0;
        WEFT_EXTEND(*route, state->trial_links.items + trial.first, trial.hops);
    }
}

static int far_rank(const refinement *state, int end) {
    return end % 2 ? state->messages[end / 2].source : state->messages[end / 2].destination;
}

// Takes a rank's messages off their routes, but for those with the rank `except`.
static void lift_rank(refinement *state, int rank, int except) {
    for (int i = state->ends.first[rank]; i < state->ends.first[rank + 1]; i++) {
        int end = state->ends.items[i];
        const weft_ints *route = &state->routes[end / 2];
        if (far_rank(state, end) != except)
            add_bytes(state, route->items, (int)route->count, -state->messages[end / 2].bytes);
    }
}

// Lays a rank's messages, but for those with the rank `except`. Laying only adds to the cost, so
// this gives up once that is over `most`.
static bool lay_rank(refinement *state, int rank, int except, double most) {
    for (int i = state->ends.first[rank]; i < state->ends.first[rank + 1]; i++) {
        int end = state->ends.items[i];
        if (far_rank(state, end) != except && (!lay(state, end / 2) || state->cost > most))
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
    double before = state->cost, most = before * (1 + allowance);
    begin_trial(state);
    lift_rank(state, one, -1);
    lift_rank(state, other, one);
    exchange(state->hosts, one, other);
    if (lay_rank(state, one, -1, most) && lay_rank(state, other, one, most)) {
        keep_trial(state);
        return;
    }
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
    double progress = 0, most_hops = fmax(FEWEST_HOPS, (double)HOPS_PER_RANK * ranks);
    state->hops = 0;
    for (long tries = 0; progress < 1; tries++) {
        int one = weft_random_below(&seed, ranks), other = choose_partner(state, one, ranks, &seed);
        if (state->hosts[one] != state->hosts[other])
            try_exchange(state, one, other, WEFT_MAX(0.8 - progress, 0) / ranks);
        progress =
            WEFT_MAX((double)tries / TRIES_PER_RANK / ranks, (double)state->hops / most_hops);
    }
}

void weft_map_refine(weft_router *router, const weft_traffic *traffic, int *hosts) {
    const weft_fabric *fabric = weft_router_fabric(router);
    int count = (int)traffic->messages.count;
    WEFT_SCOPED int *ranks = WEFT_NEW(int, 2 * (size_t)count);
    refinement state = {router,
                        fabric->rate,
                        traffic->messages.items,
                        .hosts = hosts,
                        .load = WEFT_NEW(double, fabric->links),
                        .routes = WEFT_NEW(weft_ints, count),
                        .trial_links = {WEFT_NEW(int, 1), 0, 1}};
    for (int end = 0; end < 2 * count; end++)
        ranks[end] = far_rank(&state, end ^ 1);
    state.ends = weft_buckets_make(ranks, 2 * count, traffic->ranks);
    bool routed = true;
    for (int i = 0; i < count && routed; i++) {
        begin_trial(&state);
        routed = lay(&state, i);
        keep_trial(&state);
    }
    if (routed)
        search(&state, traffic->ranks);
    weft_buckets_free(&state.ends);
    free(state.load);
    free(state.undo.items);
    free(state.trials.items);
    free(state.trial_links.items);
    for (int i = 0; i < count; i++)
        free(state.routes[i].items);
    free(state.routes);
}
