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

// Those to one rank come together, so that the router's distances to it stay in the cache.
int weft_job_traffic(int pattern, int ranks, weft_traffic *traffic) {
    traffic->messages.count = traffic->ranks = 0;
    if (pattern == WEFT_ALLTOALL)
        return sample_alltoall(ranks, traffic);
    char recipe[32];
    snprintf(recipe, sizeof recipe, "%s:1", weft_job_patterns[pattern]);
    WEFT_TRY(weft_traffic_generate(recipe, ranks, traffic));
    for (size_t i = 0; pattern != WEFT_RING && i < traffic->messages.count; i++) {
        weft_demand *message = &traffic->messages.items[i]; // a stencil is the same reversed
        *message = (weft_demand){message->destination, message->source, message->bytes, 0};
    }
    return WEFT_OK;
}
