#include "plan/replay/behaviour.h"

#include "base/random.h"

enum { SAMPLED_PEERS = 16 };

const char *const weft_job_patterns[] = {"alltoall", "stencil3d", "stencil2d", "ring"};

weft_behaviour weft_job_behaviour(const weft_job_mix *mix, const weft_job *job) {
    uint64_t seed = weft_mix(mix->seed) ^ weft_mix(job->application);
    bool sensitive = weft_random_unit(&seed) < mix->sensitive && job->hosts > 1;
    int drawn = (sensitive ? WEFT_ALLTOALL : WEFT_STENCIL2D) + weft_random_below(&seed, 2);
    return (weft_behaviour){
        .class = sensitive ? WEFT_SENSITIVE : WEFT_INSENSITIVE,
        .pattern = mix->pattern < 0 ? drawn : mix->pattern,
        .share = sensitive ? mix->share : mix->share / 10,
    };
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

// A weft_batch would keep every path, and take time in proportion to the network for each job.
// Messages to one rank come together, so that the router's distances to it stay in the cache.
static int lay_exchange(weft_router *router, int pattern, const int *hosts, int count,
                        double *bytes, weft_ints *used) {
    WEFT_FREED_BY(weft_traffic_free) weft_traffic traffic = {0};
    WEFT_SCOPED char *recipe = weft_format("%s:1", weft_job_patterns[pattern]);
    WEFT_TRY(pattern == WEFT_ALLTOALL ? sample_alltoall(count, &traffic)
                                      : weft_traffic_generate(recipe, count, &traffic));
    bool reversed = pattern == WEFT_STENCIL2D || pattern == WEFT_STENCIL3D; // and still the same
    WEFT_SCOPED weft_ints path = {0};
    for (size_t i = 0; i < traffic.messages.count; i++) {
        int from = hosts[traffic.messages.items[i].source];
        int to = hosts[traffic.messages.items[i].destination];
        path.count = 0;
        WEFT_TRY(weft_find_route(router, reversed ? to : from, reversed ? from : to, &path));
        for (size_t hop = 0; hop < path.count; hop++) {
            if (bytes[path.items[hop]]++ == 0)
                WEFT_PUSH(*used, path.items[hop]);
        }
    }
    return WEFT_OK;
}

int weft_job_footprint_make(weft_router *router, weft_behaviour behaviour, const int *hosts,
                            int count, double *bytes, weft_job_footprint *footprint) {
    const weft_fabric *fabric = weft_router_fabric(router);
    WEFT_SCOPED weft_ints used = {0};
    int failure = lay_exchange(router, behaviour.pattern, hosts, count, bytes, &used);
    *footprint =
        (weft_job_footprint){WEFT_NEW(weft_link_load, used.count), .share = behaviour.share};
    double adapter_seconds = 0, stretch = 1;
    for (size_t i = 0; i < used.count; i++) {
        int link = used.items[i];
        double seconds = bytes[link] / fabric->rate[link];
        bytes[link] = 0;
        if (weft_joins_switches(fabric, link))
            footprint->links[footprint->count++] = (weft_link_load){link, seconds};
        else
            adapter_seconds = WEFT_MAX(adapter_seconds, seconds);
    }
    for (int i = 0; i < footprint->count; i++) {
        footprint->links[i].load /= adapter_seconds;
        stretch = WEFT_MAX(stretch, footprint->links[i].load);
    }
    footprint->duty = behaviour.share / (1 + behaviour.share * (stretch - 1));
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
    return 1 + footprint->share * (stretch - 1);
}
