#include "plan/classify.h"

#include "base/random.h"
#include "flow/model.h"

enum { MOST_DRAWS = 256, WORK_IN_ALL_DRAWS = 100000 };

typedef struct {
    weft_router *router;
    const weft_traffic *traffic;
    double latency, tolerance;
} trial;

typedef struct {
    double whole, halved; // seconds, by the speed of the links between switches
} timing;

static int add_timing(const trial *setting, const int *hosts, timing *sum) {
    const weft_fabric *fabric = weft_router_fabric(setting->router);
    weft_batch batch;
    int failure =
        weft_batch_route(&batch, setting->router, setting->traffic, hosts, setting->latency);
    if (!failure) {
        for (int i = 0; i < batch.count; i++)
            batch.flows[i].start = 0;
        sum->whole += weft_simulate(&batch, setting->tolerance, NULL);
        for (int link = 0; link < batch.links; link++)
            batch.capacity[link] /= weft_joins_switches(fabric, batch.fabric_links[link]) ? 2 : 1;
        sum->halved += weft_simulate(&batch, setting->tolerance, NULL);
    }
    weft_batch_free(&batch);
    return failure;
}

// Ranks that share a host go on doing so.
static void scatter(const weft_fabric *fabric, const int *hosts, int ranks, uint64_t seed,
                    int *scattered) {
    weft_buckets parts = weft_buckets_make(fabric->component, fabric->hosts, fabric->components);
    int *replacement = WEFT_NEW(int, fabric->hosts);
    for (int part = 0; part < fabric->components; part++)
        weft_shuffle(&seed, parts.items + parts.first[part],
                     parts.first[part + 1] - parts.first[part]);
    for (int host = 0; host < fabric->hosts; host++)
        replacement[host] = parts.items[parts.first[fabric->component[host]]++];
    for (int rank = 0; rank < ranks; rank++)
        scattered[rank] = replacement[hosts[rank]];
    free(replacement);
    weft_buckets_free(&parts);
}

static double slowdown(double share, double seconds, double usual) {
    return usual > 0 ? 1 + share * fmax(seconds / usual - 1, 0) : 1;
}

int weft_classify(weft_router *router, const weft_traffic *traffic, const int *hosts, double share,
                  double latency, double tolerance, weft_sensitivity *result) {
    trial setting = {router, traffic, latency, tolerance};
    timing given = {0}, drawn = {0};
    int failure = add_timing(&setting, hosts, &given), *scattered = WEFT_NEW(int, traffic->ranks);
    const weft_fabric *fabric = weft_router_fabric(router);
    int work = (int)traffic->messages.count + fabric->links / 32 + 1;
    int draws = WEFT_MIN(MOST_DRAWS, 1 + WORK_IN_ALL_DRAWS / work);
    for (int draw = 0; draw < draws && !failure; draw++) {
        scatter(fabric, hosts, traffic->ranks, draw, scattered);
        failure = add_timing(&setting, scattered, &drawn);
    }
    free(scattered);
    *result = (weft_sensitivity){slowdown(share, given.halved, given.whole),
                                 slowdown(share, drawn.whole / draws, given.whole),
                                 slowdown(share, drawn.halved / draws, given.whole), given.whole};
    return failure;
}
