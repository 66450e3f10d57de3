// What `weft replay` reports: each measure with its spread over the seeds, and each job's times.

#include <math.h>
#include <stdio.h>

#include "base/base.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/replaying.h"
#include "plan/allocate.h"
#include "plan/replay/behaviour.h"
#include "plan/replay/replay.h"
#include "plan/replay/trace.h"

static double measure_at(const weft_measures *measures, size_t offset) {
    return *(const double *)((const char *)measures + offset);
}

// `own` and `baseline` are by seed. A change sets two replays of one seed against each other.
static json_t *spread_of(const weft_measures *own, const weft_measures *baseline, size_t seeds,
                         size_t offset) {
    double sum = 0, baseline_sum = 0;
    double least = NAN, greatest = NAN, least_change = NAN, greatest_change = NAN;
    for (size_t seed = 0; seed < seeds; seed++) {
        double value = measure_at(&own[seed], offset), base = measure_at(&baseline[seed], offset);
        double change = value == base ? 0 : value / base - 1;
        sum += value;
        baseline_sum += base;
        least = fmin(least, value);
        greatest = fmax(greatest, value);
        least_change = fmin(least_change, change);
        greatest_change = fmax(greatest_change, change);
    }
    json_t *spread = json_object();
    weft_put_real(spread, "mean", least == greatest ? least : sum / (double)seeds);
    weft_put_real(spread, "least", least);
    weft_put_real(spread, "greatest", greatest);
    weft_put_real(spread, "change", sum == baseline_sum ? 0 : sum / baseline_sum - 1);
    weft_put_real(spread, "least_change", least_change);
    weft_put_real(spread, "greatest_change", greatest_change);
    return spread;
}

void weft_put_measures(json_t *row, const weft_measures *own, const weft_measures *baseline,
                       size_t seeds) {
    json_t *spreads = json_object();
#define X(name)                                                                                    \
    weft_put_real(row, #name, own->name);                                                          \
    json_object_set_new(spreads, #name,                                                            \
                        spread_of(own, baseline, seeds, offsetof(weft_measures, name)));
    WEFT_MEASURES(X)
#undef X
    json_object_set_new(row, "over_seeds", spreads);
}

void weft_put_logged(json_t *result, const weft_trace *trace) {
    const weft_logged *log = &trace->logged;
    if (!log->hosts)
        return;
    json_t *logged = json_object();
    weft_put_whole(logged, "hosts", log->hosts);
    weft_put_real(logged, "makespan", log->makespan);
    weft_put_real(logged, "mean_wait", log->mean_wait);
    weft_put_real(logged, "max_wait", log->max_wait);
    weft_put_real(logged, "mean_turnaround", log->mean_turnaround);
    weft_put_real(logged, "utilization", log->utilization);
    json_object_set_new(result, "logged", logged);
}

void weft_write_jobs_heading(FILE *stream) {
    fputs("fabric,policy,job,hosts,class,pattern,submit,run,estimate,start,end,seed,shared_cores,"
          "logged_wait\n",
          stream);
}

void weft_write_jobs(FILE *stream, size_t fabric, const weft_replay *replay) {
    for (size_t i = 0; i < replay->trace->jobs.count; i++) {
        const weft_job *job = &replay->trace->jobs.items[i];
        weft_behaviour behaviour = weft_job_behaviour(&replay->mix, job);
        fprintf(stream, "%zu,%s,%s,%d,%s,%s,%.15g,%.15g,%.15g,%.15g,%.15g,%llu,%d,", fabric + 1,
                replay->policy->name, job->id, job->hosts, weft_job_classes[behaviour.class],
                weft_behaviour_name(behaviour), job->submit, job->run, job->estimate,
                replay->times[i].start, replay->times[i].end, (unsigned long long)replay->mix.seed,
                job->cores);
        if (job->wait >= 0)
            fprintf(stream, "%.15g", job->wait);
        fputc('\n', stream);
    }
}

double weft_over_seeds(const json_t *row, const char *measure, const char *key) {
    const json_t *spread = json_object_get(json_object_get(row, "over_seeds"), measure);
    const json_t *value = json_object_get(spread, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

char *weft_describe_change(const json_t *row, const char *measure, bool with_spread) {
    double change = weft_over_seeds(row, measure, "change");
    double least = weft_over_seeds(row, measure, "least_change");
    double greatest = weft_over_seeds(row, measure, "greatest_change");
    if (isnan(change))
        return weft_copy_text("up from 0");
    if (!with_spread || isnan(least) || isnan(greatest))
        return weft_format("%+.1f%%", 100 * change);
    return weft_format("%+.1f%% (%+.1f to %+.1f)%s", 100 * change, 100 * least, 100 * greatest,
                       least < 0 && greatest > 0 ? " ~" : "");
}

static const char *text_of(const json_t *row, const char *key) {
    return json_string_value(json_object_get(row, key));
}

// The rows from `first` to `end`, turned to have a column for each policy, after the log's own.
static void show_measures(const json_t *result, size_t first, size_t end) {
    const json_t *runs = json_object_get(result, "policies");
    const json_t *logged = json_object_get(result, "logged");
    json_auto_t *rows = json_array();
    json_t *spread;
    const char *key;
    json_object_foreach (json_object_get(json_array_get(runs, 0), "over_seeds"), key, spread) {
        json_t *row = json_pack("{ss}", "measure", key), *own = json_object_get(logged, key);
        double greatest = json_real_value(own); // a row has one number of decimals
        for (size_t i = first; i < end; i++)
            greatest = fmax(greatest, weft_over_seeds(json_array_get(runs, i), key, "mean"));
        int decimals = greatest < 100 ? 3 : greatest < 1000;
        if (logged)
            json_object_set_new(row, "logged",
                                json_is_real(own)
                                    ? json_sprintf("%.*f", decimals, json_real_value(own))
                                    : json_null());
        for (size_t i = first; i < end; i++) {
            const json_t *run = json_array_get(runs, i);
            json_object_set_new(row, text_of(run, "name"),
                                json_sprintf("%.*f", decimals, weft_over_seeds(run, key, "mean")));
        }
        json_array_append_new(rows, row);
    }
    weft_show_table(rows);
}

static void show_changes(const json_t *result) {
    static const char *const measures[] = {"mean_wait", "mean_turnaround", "useful_utilization",
                                           "sensitive_stretch"};
    const json_t *runs = json_object_get(result, "policies");
    bool spread = json_integer_value(json_object_get(result, "seeds")) > 1;
    bool several_fabrics = json_array_size(json_object_get(result, "fabrics")) > 1;
    json_auto_t *rows = json_array();
    for (size_t i = 1; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        json_t *row = json_pack("{ss}", "policy", text_of(run, "name"));
        if (several_fabrics)
            json_object_set(row, "fabric", json_object_get(run, "fabric"));
        for (size_t j = 0; j < WEFT_COUNT(measures); j++) {
            WEFT_SCOPED char *change = weft_describe_change(run, measures[j], spread);
            weft_put_text(row, measures[j], change);
        }
        json_array_append_new(rows, row);
    }
    printf("\nChanges against %s%s\n", text_of(json_array_get(runs, 0), "name"),
           several_fabrics ? " on the first fabric" : "");
    weft_show_table(rows);
    puts(spread ? WEFT_SPREAD_KEY
                : "This is one seed. Give --seeds 5 to see which changes are noise.");
}

void weft_show_replays(const json_t *result) {
    const json_t *fabrics = json_object_get(result, "fabrics");
    size_t runs = json_array_size(json_object_get(result, "policies")), index;
    json_t *fabric;
    json_array_foreach (fabrics, index, fabric) {
        size_t policies = runs / json_array_size(fabrics);
        WEFT_SCOPED char *name = weft_describe(json_object_get(fabric, "name"));
        printf("\n%s (%lld hosts)\n", name, json_integer_value(json_object_get(fabric, "hosts")));
        show_measures(result, index * policies, (index + 1) * policies);
    }
    if (runs > 1)
        show_changes(result);
}
