#include "plan/classify.h"

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "base/random.h"
#include "fabric/fabric.h"
#include "flow/model.h"

enum { MOST_DRAWS = 256, WORK_IN_ALL_DRAWS = 100000 };

typedef struct {
    double whole, halved; // seconds, by the speed of the links between switches
} timing;

static void add_timing(const weft_fabric *fabric, weft_batch *batch, double tolerance,
                       timing *sum) {
    for (int i = 0; i < batch->count; i++)
        batch->flows[i].start = 0;
    sum->whole += weft_simulate(batch, tolerance, NULL);
    for (int link = 0; link < batch->links; link++)
        batch->capacity[link] /= weft_joins_switches(fabric, batch->fabric_links[link]) ? 2 : 1;
    sum->halved += weft_simulate(batch, tolerance, NULL);
}

// Ranks that share a host go on doing so.
static void scatter(const weft_fabric *fabric, const int *hosts, int ranks, uint64_t seed,
                    int *scattered) {
    weft_buckets parts = weft_buckets_make(fabric->component, fabric->hosts, fabric->components);
    WEFT_SCOPED int *replacement = WEFT_NEW(int, fabric->hosts);
    for (int part = 0; part < fabric->components; part++)
        weft_shuffle(&seed, parts.items + parts.first[part],
                     parts.first[part + 1] - parts.first[part]);
    for (int host = 0; host < fabric->hosts; host++)
        replacement[host] = parts.items[parts.first[fabric->component[host]]++];
    for (int rank = 0; rank < ranks; rank++)
        scattered[rank] = replacement[hosts[rank]];
    weft_buckets_free(&parts);
}

static double slowdown(double seconds, double usual) {
    bool slower = usual > 0 && seconds > usual * (1 + 1e-9); // by more than rounding
    return slower ? seconds / usual : 1;
}

int weft_classify(weft_router *router, const weft_traffic *traffic, const int *hosts,
                  weft_batch *batch, double tolerance, weft_sensitivity *result) {
    const weft_fabric *fabric = weft_router_fabric(router);
    timing given = {0}, drawn = {0};
    add_timing(fabric, batch, tolerance, &given);
    WEFT_SCOPED int *scattered = WEFT_NEW(int, traffic->ranks);
    int draws =
        WEFT_MIN(MOST_DRAWS, 1 + WORK_IN_ALL_DRAWS / (batch->count + fabric->links / 32 + 1));
    for (int draw = 0; draw < draws; draw++) {
        scatter(fabric, hosts, traffic->ranks, draw, scattered);
        WEFT_FREED_BY(weft_batch_free) weft_batch trial;
        WEFT_TRY(weft_batch_spread(&trial, router, traffic, scattered, batch->latency));
        add_timing(fabric, &trial, tolerance, &drawn);
    }
    *result = (weft_sensitivity){slowdown(given.halved, given.whole),
                                 slowdown(drawn.whole / draws, given.whole),
                                 slowdown(drawn.halved / draws, given.whole), given.whole};
    return WEFT_OK;
}
