#include "cli/commands/planner/job_mix.h"

#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/word.h"
#include "cli/command.h"
#include "fabric/text.h"
#include "flow/traffic.h"
#include "plan/replay/trace.h"

int weft_read_job_mix(const weft_arguments *arguments, weft_job_mix *mix) {
    *mix = (weft_job_mix){.seed = mix->seed,
                          .sensitive = 0.5,
                          .share = 0.3,
                          .pattern = -1,
                          .small = -1,
                          .latency = WEFT_LINK_LATENCY};
    const char *pattern = weft_option_text(arguments, "pattern", NULL);
    if (pattern) {
        mix->pattern = weft_word_find(pattern, "pattern", weft_job_patterns, WEFT_JOB_PATTERNS);
        if (mix->pattern < 0)
            return WEFT_ERR_INPUT;
    }
    WEFT_TRY(weft_option_number(arguments, "share", 0, 1, &mix->share));
    WEFT_TRY(weft_option_number(arguments, "sensitive", 0, 1, &mix->sensitive));
    WEFT_TRY(weft_option_number(arguments, "small", 0, 1, &mix->small));
    return weft_option_duration(arguments, "latency", &mix->latency);
}

// Makes ranks of the hosts that take part, in their order.
static void number_hosts(weft_traffic *traffic) {
    WEFT_SCOPED int *ranks = WEFT_NEW(int, traffic->ranks);
    weft_demand *first = traffic->messages.items, *end = first + traffic->messages.count;
    for (const weft_demand *message = first; message < end; message++)
        ranks[message->source] = ranks[message->destination] = 1;
    int count = 0;
    for (int host = 0; host < traffic->ranks; host++)
        ranks[host] = ranks[host] ? count++ : 0;
    for (weft_demand *message = first; message < end; message++) {
        message->source = ranks[message->source];
        message->destination = ranks[message->destination];
    }
    traffic->ranks = count;
}

static int add_recording(char *item, const weft_trace *trace, const weft_fabric *fabric,
                         weft_job_mix *mix) {
    const char *name = weft_trim(strsep(&item, "="));
    if (!item)
        return weft_fail(WEFT_ERR_INPUT, "--traffic: '%.60s' is not APP=FILE", name);
    uint64_t application;
    if (!weft_trace_application(trace, name, &application))
        return weft_fail(WEFT_ERR_INPUT,
                         "--traffic: no job has '%.60s' as its name, or in SWF as its executable",
                         name);
    for (size_t i = 0; i < mix->recordings.count; i++) {
        if (mix->recordings.items[i].application == application)
            return weft_fail(WEFT_ERR_INPUT, "--traffic: '%.60s' is given twice", name);
    }
    WEFT_PUSH(mix->recordings, (weft_application_traffic){.application = application});
    weft_traffic *traffic = &mix->recordings.items[mix->recordings.count - 1].traffic;
    WEFT_TRY(weft_open_traffic(weft_trim(item), fabric, traffic));
    if (traffic->by_host && traffic->messages.count)
        number_hosts(traffic);
    return WEFT_OK;
}

int weft_read_recordings(const weft_arguments *arguments, const weft_trace *trace,
                         const weft_fabric *fabric, weft_job_mix *mix, json_t *result) {
    const char *given = weft_option_text(arguments, "traffic", NULL);
    WEFT_SCOPED char *list = given ? weft_copy_text(given) : NULL;
    for (char *rest = list; rest;) {
        WEFT_TRY(add_recording(strsep(&rest, ","), trace, fabric, mix));
        const weft_traffic *traffic = &mix->recordings.items[mix->recordings.count - 1].traffic;
        for (int i = 0; i < traffic->assumptions.count; i++)
            weft_put_assumption(result, traffic->assumptions.items[i]);
    }
    return WEFT_OK;
}
