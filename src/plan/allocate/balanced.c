// The default policy. It weighs the length of a job's routes, the load on their links, and what is
// left for later jobs. It starts from the best of a few compact and scattered sets, and swaps hosts
// for free ones while that lowers the cost. Costs are shares of the job's own time.
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "base/random.h"
#include "fabric/route.h"
#include "plan/allocate.h"
#include "plan/allocate/forecast.h"
#include "plan/allocate/state.h"

// In links that are followed.
enum { SENSITIVE_WORK = 100000, INSENSITIVE_WORK = 10000, ROUTING_WORK = 50000000 };

// What it costs to part a host from the free ones round it. Hosts on neighbouring switches make a
// good set in a grid; elsewhere their routes crowd on the few links between them.
static const double same_leaf = 0.3, next_in_grid = 1, next_elsewhere = 0.02;

// A job may wait if it would run this much longer than usual, and so lose this share of the wait.
static const double least_excess = 0.05, least_loss = 0.3;

typedef struct {
    weft_allocator *allocator;
    weft_forecast *forecast;
    int count;
    int *best;      // the hosts, in rising order
    double least;   // their cost
    double slowing; // the forecast's part of that
} search;

// The cost of a host on this leaf, by the share of those round it that stay free. `slots` holds the
// hosts taken from each leaf.
static double cost_of_parting(const weft_allocator *allocator, int leaf) {
    const weft_buckets *peers = &allocator->wave.peers;
    int hosts = 0, left = 0;
    for (int i = peers->first[leaf]; i < peers->first[leaf + 1]; i++) {
        int peer = peers->items[i];
        hosts += allocator->switches[peer].hosts;
        left += allocator->room[peer] - allocator->slots[peer];
    }
    int left_here = allocator->room[leaf] - allocator->slots[leaf];
    double next = allocator->fabric->shape.dimensions ? next_in_grid : next_elsewhere;
    return same_leaf * left_here / allocator->switches[leaf].hosts +
           next * left / WEFT_MAX(hosts, 1);
}

static double mean_cost_of_parting(weft_allocator *allocator, const int *hosts, int count) {
    for (int i = 0; i < count; i++)
        allocator->slots[allocator->home[hosts[i]]]++;
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += cost_of_parting(allocator, allocator->home[hosts[i]]);
    for (int i = 0; i < count; i++)
        allocator->slots[allocator->home[hosts[i]]] = 0;
    return sum / count;
}

static bool choose_within_a_leaf(weft_allocator *allocator) {
    int best = -1, count = allocator->lacking;
    double least = INFINITY;
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i];
        if (allocator->room[leaf] < count)
            continue;
        allocator->slots[leaf] = count;
        double cost = cost_of_parting(allocator, leaf);
        allocator->slots[leaf] = 0;
        if (cost < least) {
            least = cost;
            best = leaf;
        }
    }
    if (best >= 0)
        weft_pick_hosts(allocator, best, count);
    return best >= 0;
}

static bool keep_if_best(search *state, double forecast) {
    const int *hosts = weft_forecast_hosts(state->forecast);
    double cost = forecast + mean_cost_of_parting(state->allocator, hosts, state->count);
    if (cost > state->least - 1e-7) // equal, but for rounding
        return false;
    state->least = cost;
    state->slowing = forecast;
    memcpy(state->best, hosts, state->count * sizeof *hosts);
    return true;
}

static void try_policy(search *state, weft_host_chooser *choose) {
    if (weft_choose_by(state->allocator, choose))
        keep_if_best(state, weft_forecast_place(state->forecast, state->allocator->chosen));
}

// Takes hosts from the leaves in proportion to their room. Jobs that are spread thinly share all
// the links, and each has them to itself while the others compute.
static bool choose_spread(weft_allocator *allocator) {
    long room = 0, passed = 0, count = allocator->lacking;
    for (size_t i = 0; i < allocator->leaves.count; i++)
        room += allocator->room[allocator->leaves.items[i]];
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i];
        long before = passed * count / room;
        passed += allocator->room[leaf];
        weft_pick_hosts(allocator, leaf, (int)(passed * count / room - before));
    }
    return true;
}

// Single swaps cannot take a job off a busy leaf, so `group` supplies a set without any.
static bool choose_by_class(weft_allocator *allocator) {
    size_t switches = allocator->fabric->switches;
    int *all_room = allocator->room;
    WEFT_SCOPED int *room = WEFT_NEW(int, switches);
    allocator->room = memcpy(room, all_room, switches * sizeof *room);
    bool found = weft_choose_group(allocator);
    allocator->room = all_room;
    return found;
}

static weft_ints list_spare(const search *state) {
    weft_ints spare = {0};
    for (int host = 0, taken = 0; host < state->allocator->fabric->hosts; host++) {
        if (taken < state->count && state->best[taken] == host)
            taken++;
        else if (weft_may_choose(state->allocator, host))
            WEFT_PUSH(spare, host);
    }
    return spare;
}

static void swap_hosts(search *state) {
    WEFT_SCOPED weft_ints spare = list_spare(state);
    if (!spare.count)
        return;
    weft_forecast_place(state->forecast, state->best);
    bool sensitive = state->allocator->request.class == WEFT_SENSITIVE;
    long budget =
        weft_forecast_work(state->forecast) + (sensitive ? SENSITIVE_WORK : INSENSITIVE_WORK);
    long tries = 2L * state->count * (long)spare.count;
    uint64_t seed = 0;
    for (; tries && weft_forecast_work(state->forecast) < budget; tries--) {
        int leaving = state->best[weft_random_below(&seed, state->count)];
        int *joining = &spare.items[weft_random_below(&seed, (int)spare.count)];
        if (keep_if_best(state, weft_forecast_swap(state->forecast, leaving, *joining)))
            *joining = leaving;
        else
            weft_forecast_swap(state->forecast, *joining, leaving);
    }
}

// Whether there is time to find routes to that many leaves.
static bool can_route_to(const weft_fabric *fabric, long leaves) {
    return !weft_routing_searches(fabric) || leaves * fabric->links <= ROUTING_WORK;
}

static double slowdown_on_empty_network(const weft_fabric *fabric, weft_host_request request) {
    weft_allocator *empty = weft_allocator_make(fabric);
    WEFT_SCOPED int *hosts = WEFT_NEW(int, request.count);
    empty->request = request;
    weft_forecast *forecast = weft_forecast_make(empty, true);
    const weft_allocation_policy shapes[] = {{.choose = weft_choose_compact},
                                             {.choose = weft_choose_contiguous}};
    double least = INFINITY;
    for (size_t i = 0; i < WEFT_COUNT(shapes); i++) {
        if (weft_allocate(empty, &shapes[i], request, hosts))
            least = fmin(least, weft_forecast_place(forecast, hosts));
    }
    weft_forecast_free(forecast);
    weft_allocator_free(empty);
    return 1 + least;
}

// The measure is a compact set, which every job could have. The best set is often a scattered one,
// which is only that good while few others are.
static bool should_wait(const search *state) {
    weft_allocator *allocator = state->allocator;
    weft_host_request request = allocator->request;
    if (request.class != WEFT_SENSITIVE || state->slowing * request.patience <= least_loss)
        return false;
    if (!allocator->usual_slowdowns)
        allocator->usual_slowdowns = WEFT_NEW(double, allocator->fabric->hosts + 1);
    double *usual = &allocator->usual_slowdowns[request.count];
    if (*usual == 0)
        *usual = slowdown_on_empty_network(allocator->fabric, request);
    double excess = (1 + state->slowing) / *usual - 1;
    return excess > least_excess && excess * request.patience > least_loss;
}

bool weft_choose_balanced(weft_allocator *allocator) {
    if (choose_within_a_leaf(allocator))
        return true;
    int count = allocator->request.count;
    bool thorough = can_route_to(allocator->fabric, (long)allocator->leaves.count);
    if (!thorough && !can_route_to(allocator->fabric, count))
        return weft_choose_compact(allocator);
    WEFT_SCOPED int *best = WEFT_NEW(int, count);
    search state = {allocator, weft_forecast_make(allocator, !thorough), count, best, INFINITY, 0};
    try_policy(&state, weft_choose_compact);
    try_policy(&state, weft_choose_first_fit);
    if (thorough) {
        try_policy(&state, weft_choose_contiguous);
        try_policy(&state, weft_choose_slurm_tree);
        try_policy(&state, choose_spread);
        if (allocator->spanning.count && allocator->leaves.count < (size_t)allocator->fabric->hosts)
            try_policy(&state, choose_by_class);
        swap_hosts(&state);
    }
    weft_forecast_free(state.forecast);
    memcpy(allocator->chosen, best, count * sizeof *best);
    return !thorough || !should_wait(&state);
}
