// A generated workload: sizes and run times spread evenly over their logarithms, most sizes powers
// of two, and arrivals from a Poisson process.

#include <math.h>
#include <stdio.h>

#include "base/base.h"
#include "base/error.h"
#include "base/random.h"
#include "fabric/spec.h"
#include "plan/replay/formats.h"
#include "plan/replay/trace.h"

static double log_uniform(uint64_t *seed, double least, double most) {
    return least * pow(most / least, weft_random_unit(seed));
}

int weft_workload_generate(weft_trace *trace, const char *source) {
    weft_spec spec;
    long jobs = 1000, largest = WEFT_MAX(trace->hosts / 4, 1), given_seed = (long)trace->seed;
    double load = 0.8, clock = 0;
    WEFT_TRY(weft_spec_read(&spec, source));
    WEFT_TRY(weft_spec_whole(&spec, "jobs", 1, WEFT_MAX_JOBS, &jobs));
    WEFT_TRY(weft_spec_whole(&spec, "largest", 1, trace->hosts, &largest));
    WEFT_TRY(weft_spec_whole(&spec, "seed", 0, INT64_MAX, &given_seed));
    WEFT_TRY(weft_spec_number(&spec, "load", 0.01, 1000, &load));
    WEFT_TRY(weft_spec_finish(&spec));

    uint64_t seed = given_seed;
    trace->format = "synthetic";
    trace->cores_per_host = 1;
    for (long i = 0; i < jobs; i++) {
        char id[WEFT_JOB_ID_BYTES];
        snprintf(id, sizeof id, "%ld", i + 1);
        double hosts = floor(log_uniform(&seed, 1, (double)largest + 1));
        if (weft_random_unit(&seed) < 0.75)
            hosts = exp2(round(log2(hosts)));
        weft_job_record record = {
            .id = id, .submit = clock, .wait = -1, .hosts = fmin(hosts, (double)largest)};
        record.run = round(log_uniform(&seed, 60, 36000));
        record.estimate = round(record.run * (1 + 2 * weft_random_unit(&seed)));
        WEFT_TRY(weft_trace_add(trace, &record));
        clock -= log(1 - weft_random_unit(&seed));
    }
    weft_trace_set_load(trace, load);
    return WEFT_OK;
}
