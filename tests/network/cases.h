// Small networks of every family, and random traffic on them.
#pragma once

#include <math.h>

#include "check.h"
#include "flow/batch.h"

static const char *const small_fabrics[] = {
    "fat-tree:leaves=3,hosts=4,spines=2",
    "fat-tree:k=4",
    "torus:4x3",
    "mesh:3x2x2,hosts=2",
    "hypercube:4",
    "dragonfly:groups=5,routers=3",
    "random:switches=14,degree=3",
};

static inline weft_fabric *open_fabric(const char *source) {
    weft_fabric *fabric;
    CHECK_EQ(weft_fabric_open(source, &(weft_fabric_options){.bandwidth = 1e6}, &fabric), WEFT_OK);
    return fabric;
}

static inline bool near(double actual, double expected, double tolerance) {
    return fabs(actual - expected) <= tolerance * fabs(expected);
}

typedef struct {
    weft_fabric *fabric;
    weft_traffic traffic;
    weft_batch batch;
} test_case;

// Sizes are multiples of 1,000 bytes, so that ties are common. A third of the cases have links of
// several speeds.
static inline test_case make_case(uint64_t seed, int flows, bool staggered) {
    test_case made = {.fabric = open_fabric(small_fabrics[seed % WEFT_COUNT(small_fabrics)])};
    bool uneven = seed % 3 == 0;
    for (int link = 0; uneven && link < made.fabric->links; link++)
        made.fabric->rate[link] /= (double)(1 + random_below(&seed, 3));
    for (int i = 0; i < flows; i++) {
        weft_demand message;
        message.source = (int)random_below(&seed, made.fabric->hosts);
        message.destination = (int)random_below(&seed, made.fabric->hosts);
        message.bytes = 1000.0 * (double)random_below(&seed, 1 + random_below(&seed, 40));
        message.start = staggered ? 1e-3 * (double)random_below(&seed, flows) : 0;
        CHECK_EQ(weft_traffic_add(&made.traffic, message), WEFT_OK);
    }
    weft_router *router = weft_router_make(made.fabric);
    CHECK_EQ(weft_batch_route(&made.batch, router, &made.traffic, NULL, 0), WEFT_OK);
    weft_router_free(router);
    return made;
}

static inline void free_case(test_case *made) {
    weft_batch_free(&made->batch);
    weft_traffic_free(&made->traffic);
    weft_fabric_free(made->fabric);
}
