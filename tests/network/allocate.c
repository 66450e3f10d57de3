// The allocation policies, on queues of random jobs and against brute force.
#include "plan/allocate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/random.h"
#include "check.h"
#include "fabric/distance.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "fabric/text.h"

enum { MOST_HOSTS = 64, MOST_LINKS = 512, TURNS = 6 };

static const char *const fabrics[] = {
    "fat-tree:leaves=6,hosts=4,spines=2",
    "fat-tree:k=4",
    "torus:5x5",
    "mesh:4x3,hosts=2",
    "hypercube:5",
    "dragonfly:groups=5,routers=2,hosts=2",
    "random:switches=40,degree=3,seed=1",
    "torus:4x4,routing=hashed",
    "fat-tree:leaves=4,hosts=4,spines=2,rails=2",
};

typedef struct {
    int hosts[MOST_HOSTS], count;
    weft_class class;
} job;

static const weft_allocation_policy *policy_named(const char *name) {
    const weft_allocation_policy *policy;
    CHECK(!weft_allocation_policy_find(name, &policy));
    return policy;
}

static uint64_t leaves_of(const weft_fabric *fabric, const int *hosts, int count) {
    uint64_t leaves = 0;
    for (int i = 0; i < count; i++)
        leaves |= (uint64_t)1 << weft_adapter_switch(fabric, hosts[i]);
    return leaves;
}

// The switches that a path from `at` reaches through the given leaves and switches without hosts.
static uint64_t flood(const weft_fabric *fabric, uint64_t leaves, int at, uint64_t seen) {
    if (seen >> at & 1 || (fabric->level[fabric->adapters + at] == 1 && !(leaves >> at & 1)))
        return seen;
    seen |= (uint64_t)1 << at;
    weft_each_link (link, fabric, fabric->adapters + at) {
        if (weft_is_switch(fabric, fabric->to[link]))
            seen = flood(fabric, leaves, fabric->to[link] - fabric->adapters, seen);
    }
    return seen;
}

// Marks the links between switches that a job's messages cross.
static void mark_links(weft_router *router, const job *one, bool *crossed) {
    const weft_fabric *fabric = weft_router_fabric(router);
    int turns = fabric->routing == WEFT_ROUTING_STATIC ? weft_route_turns(fabric) : TURNS;
    CHECK(fabric->links <= MOST_LINKS);
    WEFT_SCOPED weft_ints links = {0};
    for (int pair = 0; pair < one->count * one->count; pair++) {
        weft_route_request request = {.source = one->hosts[pair / one->count],
                                      .destination = one->hosts[pair % one->count]};
        for (; request.turn < turns; request.turn++)
            CHECK(!weft_route_message(router, &request, &links));
    }
    for (size_t i = 0; i < links.count; i++)
        crossed[links.items[i]] = weft_joins_switches(fabric, links.items[i]);
}

static bool is_isolated(const weft_fabric *fabric, const job *fresh, const job *running,
                        int count) {
    weft_router *router = weft_router_make(fabric);
    bool own[MOST_LINKS] = {0}, rivals[MOST_LINKS] = {0}, shared = false;
    mark_links(router, fresh, own);
    for (int i = 0; i < count; i++) {
        if (fresh->class == WEFT_SENSITIVE || running[i].class == WEFT_SENSITIVE)
            mark_links(router, &running[i], rivals);
    }
    weft_router_free(router);
    for (int link = 0; link < fabric->links; link++)
        shared |= own[link] && rivals[link];
    return !shared;
}

// `weft enforce` asks whether a set is safe by offering no other hosts.
static void check_verdict_on_one_set(const weft_fabric *fabric, uint64_t seed) {
    int order[MOST_HOSTS] = {0};
    for (int host = 0; host < fabric->hosts; host++)
        order[host] = host;
    weft_shuffle(&seed, order, fabric->hosts);
    job jobs[2];
    for (int i = 0, next = 0; i < 2; i++) {
        jobs[i].count = 2 + weft_random_below(&seed, 3);
        jobs[i].class = weft_random_below(&seed, 2);
        for (int j = 0; j < jobs[i].count; j++)
            jobs[i].hosts[j] = order[next++];
    }
    weft_allocator *allocator = weft_allocator_make(fabric);
    weft_allocator_take(allocator, jobs[0].hosts, jobs[0].count, jobs[0].class);
    weft_allocator_keep_to(allocator, jobs[1].hosts, jobs[1].count, false);
    weft_host_request request = {.count = jobs[1].count, .class = jobs[1].class};
    bool accepted = weft_allocate(allocator, policy_named("isolate"), request, order);
    bool safe = is_isolated(fabric, &jobs[1], jobs, 1);
    bool sampled = fabric->routing != WEFT_ROUTING_STATIC; // so `safe` may have missed a route
    CHECK(accepted == safe || (sampled && safe));
    weft_allocator_free(allocator);
}

static void check_promises(const weft_fabric *fabric, const char *policy, const job *fresh,
                           const job *running, int count) {
    uint64_t own = leaves_of(fabric, fresh->hosts, fresh->count);
    if (strstr(policy, "connected"))
        CHECK((flood(fabric, own, __builtin_ctzll(own), 0) & own) == own);
    if (!strcmp(policy, "isolate"))
        CHECK(is_isolated(fabric, fresh, running, count));
    for (int i = 0; i < count; i++) {
        int sensitive = (fresh->class == WEFT_SENSITIVE) + (running[i].class == WEFT_SENSITIVE);
        if (!strcmp(policy, "group") && sensitive == 2)
            CHECK(!(own & leaves_of(fabric, running[i].hosts, running[i].count)));
    }
}

static void run_queue(const weft_fabric *fabric, const weft_allocation_policy *policy) {
    weft_allocator *allocator = weft_allocator_make(fabric);
    bool may_refuse = strstr(policy->name, "connected") ||
                      weft_word_among(policy->name, "contiguous|group|isolate");
    bool busy[MOST_HOSTS] = {0};
    job running[MOST_HOSTS + 1];
    uint64_t seed = 1;
    for (int step = 0, count = 0, idle = fabric->hosts; step < 300; step++) {
        job *next = &running[count];
        next->count = 1 + weft_random_below(&seed, step % 8 ? 7 : fabric->hosts);
        next->class = weft_random_below(&seed, 2);
        weft_host_request request = {.count = next->count, .class = next->class, .seed = seed};
        CHECK(weft_allocator_idle(allocator) == idle);
        if (weft_allocate(allocator, policy, request, next->hosts)) {
            for (int i = 0; i < next->count; i++) {
                CHECK(!busy[next->hosts[i]] && (!i || next->hosts[i - 1] < next->hosts[i]));
                busy[next->hosts[i]] = true;
            }
            check_promises(fabric, policy->name, next, running, count++);
            weft_allocator_take(allocator, next->hosts, next->count, next->class);
            idle -= next->count;
            continue;
        }
        CHECK(count && (may_refuse || idle < next->count));
        job *ending = &running[weft_random_below(&seed, count)];
        weft_allocator_release(allocator, ending->hosts, ending->count, ending->class);
        for (int i = 0; i < ending->count; i++)
            busy[ending->hosts[i]] = false;
        idle += ending->count;
        *ending = running[--count];
    }
    weft_allocator_free(allocator);
}

// The least diameter and, apart from it, the least average, over all sets of that many hosts.
static weft_distances brute_force(const weft_fabric *fabric, const int *idle, int count,
                                  int wanted) {
    int apart[MOST_HOSTS][MOST_HOSTS];
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < i; j++)
            apart[i][j] = weft_adapter_distances(fabric, (int[]){idle[i], idle[j]}, 2).diameter;
    }
    weft_distances best = {.diameter = INT32_MAX, .aspl = INFINITY};
    for (unsigned set = 0; set < 1U << count; set++) {
        if (__builtin_popcount(set) != wanted)
            continue;
        int sum = 0, diameter = 0;
        for (int i = 0; i < count; i++) {
            for (int j = 0; set >> i & 1 && j < i; j++) {
                int distance = set >> j & 1 ? apart[i][j] : 0;
                sum += distance;
                diameter = WEFT_MAX(diameter, distance);
            }
        }
        best.diameter = WEFT_MIN(best.diameter, diameter);
        best.aspl = fmin(best.aspl, 2.0 * sum / wanted / (wanted - 1));
    }
    return best;
}

static void compare_with_brute_force(const weft_fabric *fabric, uint64_t seed) {
    int order[MOST_HOSTS] = {0}, hosts[MOST_HOSTS], idle = 14;
    for (int host = 0; host < fabric->hosts; host++)
        order[host] = host;
    weft_shuffle(&seed, order, fabric->hosts);
    weft_allocator *allocator = weft_allocator_make(fabric);
    weft_allocator_keep_to(allocator, order, idle, false);
    weft_host_request request = {.count = 2 + weft_random_below(&seed, idle - 3)};
    weft_distances best = brute_force(fabric, order, idle, request.count);
    CHECK(weft_allocate(allocator, policy_named("min-aspl"), request, hosts));
    CHECK(weft_adapter_distances(fabric, hosts, request.count).aspl <= 1.02 * best.aspl);
    CHECK(weft_allocate(allocator, policy_named("min-diameter"), request, hosts));
    CHECK(weft_adapter_distances(fabric, hosts, request.count).diameter == best.diameter);
    weft_allocator_free(allocator);
}

int main(void) {
    for (size_t i = 0; i < WEFT_COUNT(fabrics); i++) {
        weft_fabric *fabric;
        CHECK(!weft_fabric_open(fabrics[i], &(weft_fabric_options){0}, &fabric));
        for (int policy = 0; weft_allocation_policies[policy].name; policy++)
            run_queue(fabric, &weft_allocation_policies[policy]);
        for (int seed = 0; seed < 100; seed++) {
            compare_with_brute_force(fabric, seed);
            check_verdict_on_one_set(fabric, seed);
        }
        weft_fabric_free(fabric);
    }
    return 0;
}
