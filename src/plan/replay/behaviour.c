#include "plan/replay/behaviour.h"

#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "base/random.h"
#include "fabric/fabric.h"

enum { SAMPLED_PEERS = 16, SHORTEST_ROUTE = 2 };

static const double least_sensitive_share = 0.1; // of a recording

const char *const weft_job_patterns[] = {"alltoall", "stencil3d", "stencil2d", "ring"};

static const weft_traffic *find_recording(const weft_job_mix *mix, const weft_job *job) {
    for (size_t i = 0; i < mix->recordings.count; i++) {
        if (mix->recordings.items[i].application == job->application)
            return &mix->recordings.items[i].traffic;
    }
    return NULL;
}

weft_behaviour weft_job_behaviour(const weft_job_mix *mix, const weft_job *job) {
    uint64_t seed = weft_mix(mix->seed) ^ weft_mix(job->application);
    bool sensitive = weft_random_unit(&seed) < mix->sensitive && job->hosts > 1;
    int drawn = (sensitive ? WEFT_JOB_ALLTOALL : WEFT_JOB_STENCIL2D) + weft_random_below(&seed, 2);
    weft_behaviour behaviour = {
        .pattern = mix->pattern < 0 ? drawn : mix->pattern,
        .share = sensitive ? mix->share : mix->share / 10,
        .small = mix->small < 0 ? weft_random_unit(&seed) : mix->small,
        .latency = mix->latency,
        .recorded = find_recording(mix, job),
    };
    if (behaviour.recorded) {
        behaviour.share = behaviour.recorded->has_share ? behaviour.recorded->share : mix->share;
        sensitive = behaviour.share >= least_sensitive_share && job->hosts > 1;
    }
    behaviour.class = sensitive ? WEFT_SENSITIVE : WEFT_INSENSITIVE;
    return behaviour;
}

const char *weft_behaviour_name(weft_behaviour behaviour) {
    return behaviour.recorded ? "recorded" : weft_job_patterns[behaviour.pattern];
}

// An all-to-all is the sum of all shifts. One from each of a few equal ranges stands for them, and
// like the whole loads every adapter equally.
static int sample_alltoall(int ranks, weft_traffic *traffic) {
    uint64_t seed = ranks;
    long others = ranks - 1, ranges = WEFT_MIN(others, SAMPLED_PEERS);
    int shifts[SAMPLED_PEERS];
    for (long i = 0; i < ranges; i++) {
        int from = (int)(i * others / ranges), to = (int)((i + 1) * others / ranges);
        shifts[i] = 1 + from + weft_random_below(&seed, to - from);
    }
    for (int rank = 0; rank < ranks; rank++) {
        for (int i = 0; i < ranges; i++)
            WEFT_TRY(weft_traffic_add(
                traffic, (weft_demand){(rank + ranks - shifts[i]) % ranks, rank, 1, 0}));
    }
    return WEFT_OK;
}

// With fewer hosts than ranks, each host has a block of ranks, and the messages of a pair of hosts
// become one.
static int fold_ranks(const weft_traffic *recorded, int hosts, weft_traffic *traffic) {
    size_t pairs = (size_t)hosts * hosts;
    bool dense = recorded->messages.count > pairs;
    WEFT_SCOPED double *sums = dense ? WEFT_NEW(double, pairs) : NULL;
    for (size_t i = 0; i < recorded->messages.count; i++) {
        weft_demand message = recorded->messages.items[i];
        int from = (int)((long)message.source * hosts / recorded->ranks);
        int to = (int)((long)message.destination * hosts / recorded->ranks);
        if (dense)
            sums[(size_t)to * hosts + from] += message.bytes;
        else
            WEFT_TRY(weft_traffic_add(traffic, (weft_demand){from, to, message.bytes, 0}));
    }
    for (size_t i = 0; dense && i < pairs; i++)
        WEFT_TRY(weft_traffic_add(traffic,
                                  (weft_demand){(int)(i % hosts), (int)(i / hosts), sums[i], 0}));
    return WEFT_OK;
}

// With more hosts than ranks, each rank becomes a block of hosts, which talk to their counterparts.
static int spread_ranks(const weft_traffic *recorded, int hosts, weft_traffic *traffic) {
    long ranks = recorded->ranks;
    for (size_t i = 0; i < recorded->messages.count; i++) {
        weft_demand message = recorded->messages.items[i];
        int from = (int)((long)message.source * hosts / ranks);
        int to = (int)((long)message.destination * hosts / ranks);
        int senders = (int)((message.source + 1L) * hosts / ranks) - from;
        int receivers = (int)((message.destination + 1L) * hosts / ranks) - to;
        for (int j = 0; message.source != message.destination && j < senders; j++)
            WEFT_TRY(weft_traffic_add(
                traffic, (weft_demand){from + j, to + j % receivers, message.bytes, 0}));
    }
    return WEFT_OK;
}

// One exchange, with a rank on each host. Messages to one rank come together where that is easy, so
// that the router's distances to it stay in the cache.
static int make_exchange(weft_behaviour behaviour, int hosts, weft_traffic *traffic) {
    if (behaviour.recorded && behaviour.recorded->ranks >= hosts)
        return fold_ranks(behaviour.recorded, hosts, traffic);
    if (behaviour.recorded)
        return spread_ranks(behaviour.recorded, hosts, traffic);
    if (behaviour.pattern == WEFT_JOB_ALLTOALL)
        return sample_alltoall(hosts, traffic);
    WEFT_SCOPED char *recipe = weft_format("%s:1", weft_job_patterns[behaviour.pattern]);
    WEFT_TRY(weft_traffic_generate(recipe, hosts, traffic));
    bool symmetric = behaviour.pattern != WEFT_JOB_RING;
    for (size_t i = 0; symmetric && i < traffic->messages.count; i++) {
        weft_demand *message = &traffic->messages.items[i];
        *message = (weft_demand){message->destination, message->source, message->bytes, 0};
    }
    return WEFT_OK;
}

// An exchange laid on the network. A weft_batch would keep every path, and take time in proportion
// to the network for each job.
typedef struct {
    double *bytes; // by link
    weft_ints used;
    long routes, hops, longest;
} layout;

static int lay_exchange(weft_router *router, weft_behaviour behaviour, const int *hosts, int count,
                        layout *laid) {
    WEFT_FREED_BY(weft_traffic_free) weft_traffic traffic = {0};
    WEFT_TRY(make_exchange(behaviour, count, &traffic));
    int turns = weft_route_turns(weft_router_fabric(router));
    WEFT_SCOPED weft_ints path = {0};
    for (size_t i = 0; i < traffic.messages.count; i++) {
        weft_demand message = traffic.messages.items[i];
        weft_route_request request = {hosts[message.source], hosts[message.destination],
                                      .bytes = message.bytes / turns, .carried = laid->bytes};
        if (request.source == request.destination || request.bytes <= 0)
            continue;
        for (; request.turn < turns; request.turn++) {
            path.count = 0;
            WEFT_TRY(weft_route_message(router, &request, &path));
            for (size_t hop = 0; hop < path.count; hop++) {
                if (laid->bytes[path.items[hop]] == 0)
                    WEFT_PUSH(laid->used, path.items[hop]);
                laid->bytes[path.items[hop]] += request.bytes;
            }
            laid->routes++;
            laid->hops += (long)path.count;
            laid->longest = WEFT_MAX(laid->longest, (long)path.count);
        }
    }
    return WEFT_OK;
}

// A chain of messages takes the mean route's time at each step, and a step that all must finish
// takes the longest's. Programs have both, so each counts for half.
static double delay_of(weft_behaviour behaviour, const layout *laid) {
    if (!laid->routes)
        return 0;
    double hops = ((double)laid->hops / (double)laid->routes + (double)laid->longest) / 2;
    double nearest = WEFT_HOST_LATENCY + SHORTEST_ROUTE * behaviour.latency;
    return behaviour.small * (hops - SHORTEST_ROUTE) * behaviour.latency / nearest;
}

int weft_job_footprint_make(weft_router *router, weft_behaviour behaviour, const int *hosts,
                            int count, double *bytes, weft_job_footprint *footprint) {
    const weft_fabric *fabric = weft_router_fabric(router);
    layout laid = {.bytes = bytes};
    int failure = lay_exchange(router, behaviour, hosts, count, &laid);
    *footprint =
        (weft_job_footprint){WEFT_NEW(weft_link_load, laid.used.count), .share = behaviour.share,
                             .delay = delay_of(behaviour, &laid)};
    double adapter_seconds = 0, stretch = 1;
    for (size_t i = 0; i < laid.used.count; i++) {
        int link = laid.used.items[i];
        double seconds = bytes[link] / fabric->rate[link];
        bytes[link] = 0;
        if (weft_joins_switches(fabric, link))
            footprint->links[footprint->count++] = (weft_link_load){link, seconds};
        else
            adapter_seconds = WEFT_MAX(adapter_seconds, seconds);
    }
    free(laid.used.items);
    for (int i = 0; i < footprint->count; i++) {
        footprint->links[i].load /= adapter_seconds;
        stretch = WEFT_MAX(stretch, footprint->links[i].load);
    }
    footprint->alone = 1 + behaviour.share * (stretch - 1 + footprint->delay);
    footprint->duty = behaviour.share / footprint->alone;
    return failure;
}

void weft_job_footprint_add(const weft_job_footprint *footprint, double weight, double *by_link) {
    for (int i = 0; i < footprint->count; i++)
        by_link[footprint->links[i].link] += weight * footprint->links[i].load;
}

double weft_slowdown(const weft_job_footprint *footprint, const double *busy) {
    double stretch = 1;
    for (int i = 0; i < footprint->count; i++) {
        weft_link_load use = footprint->links[i];
        double others = busy[use.link] - footprint->duty * use.load;
        stretch = WEFT_MAX(stretch, use.load * (1 + others));
    }
    return 1 + footprint->share * (stretch - 1 + footprint->delay);
}
