// Files and patterns of traffic, and the model and schedules on whatever they accept.
// link: weft_flow_files
#include <math.h>
#include <stdlib.h>

#include "flow/model.h"
#include "flow/schedule.h"
#include "fuzz.h"

static void exercise(const weft_fabric *fabric, const weft_traffic *traffic) {
    weft_router *router = weft_router_make(fabric);
    weft_batch batch;
    CHECK(!weft_batch_route(&batch, router, traffic, NULL, 1e-6));
    double least = weft_batch_bound(&batch) * (1 - 1e-6), exact = weft_simulate(&batch, 0, NULL);
    CHECK(isfinite(exact) && exact >= least);
    CHECK(weft_simulate(&batch, 0.1, NULL) >= least);
    weft_rounds rounds = weft_schedule_rounds(&batch, traffic, 0, 0);
    CHECK(rounds.seconds >= least);
    weft_rounds_free(&rounds);
    weft_schedule_local(&batch, 0);
    CHECK(isfinite(weft_simulate(&batch, 0, NULL)));
    weft_batch_free(&batch);
    weft_router_free(router);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static weft_fabric *fabric;
    if (!fabric)
        CHECK(!weft_fabric_open("torus:4x3", &(weft_fabric_options){0}, &fabric));
    char *content = fuzz_text(data, size);
    weft_traffic traffic = {0};
    int failure =
        weft_is_pattern(content)
            ? weft_traffic_generate(content, fabric->hosts, &traffic)
            : weft_traffic_read(&(weft_text){"traffic", .rest = content}, fabric, &traffic);
    if (!failure && traffic.ranks <= fabric->hosts)
        exercise(fabric, &traffic);
    weft_traffic_free(&traffic);
    free(content);
    return 0;
}
