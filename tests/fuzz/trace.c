// Logs of jobs, and the replay of whatever they accept.
// link: weft_plan
#include <math.h>
#include <stdlib.h>

#include "fuzz.h"
#include "plan/replay/replay.h"

static void exercise(const weft_fabric *fabric, const weft_trace *trace, size_t choice) {
    weft_ints hosts = {0};
    for (int host = 0; host < fabric->hosts; host++)
        WEFT_PUSH(hosts, host);
    size_t policies = 1;
    while (weft_allocation_policies[policies].name)
        policies++;
    weft_replay replay = {.fabric = fabric,
                          .hosts = hosts,
                          .trace = trace,
                          .policy = &weft_allocation_policies[choice / 2 % policies],
                          .mix = {.sensitive = 0.5, .share = 0.3, .pattern = -1},
                          .backfill = choice % 2};
    CHECK(!weft_replay_run(&replay));
    for (size_t i = 0; i < trace->jobs.count; i++)
        CHECK(replay.times[i].start >= trace->jobs.items[i].submit && replay.times[i].end > 0);
    weft_measures measures = weft_replay_measures(&replay);
#define X(name) CHECK(isfinite(measures.name) && measures.name >= 0);
    WEFT_MEASURES(X)
#undef X
    CHECK(measures.utilization <= 1 + 1e-6);
    weft_replay_free(&replay);
    free(hosts.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static weft_fabric *fabric;
    if (!fabric)
        CHECK(!weft_fabric_open("torus:4x3,hosts=2", &(weft_fabric_options){0}, &fabric));
    char *content = fuzz_text(data, size);
    weft_trace trace = {.hosts = fabric->hosts,
                        .cores_per_host = size % 3 ? 0 : 4,
                        .columns = size % 8 ? NULL : "JobID,JobName,Submit,Elapsed,NNodes"};
    if (!weft_trace_read(&trace, &(weft_text){"trace", .rest = content})) {
        long counted = (long)trace.jobs.count;
        for (int reason = 0; reason < WEFT_SKIP_REASONS; reason++)
            counted += trace.skipped[reason];
        CHECK(counted == trace.records);
        if (trace.jobs.count)
            exercise(fabric, &trace, size);
    }
    weft_trace_free(&trace);
    free(content);
    return 0;
}
