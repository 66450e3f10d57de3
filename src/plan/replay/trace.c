#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/order.h"
#include "fabric/hostlist.h"
#include "fabric/spec.h"
#include "fabric/text.h"
#include "plan/replay/formats.h"
#include "plan/replay/gunzip.h"
#include "plan/replay/trace.h"

const char *const weft_skip_names[] = {"cancelled",      "too_large",  "no_run_time", "no_size",
                                       "no_submit_time", "unfinished", "duplicate",   "step"};

int weft_trace_skip(weft_trace *trace, weft_skip reason) {
    trace->records++;
    trace->skipped[reason]++;
    return WEFT_OK;
}

int weft_not_a_job(const char *id) {
    return weft_fail(WEFT_ERR_INPUT, "'%.40s' is not the number of a job", id);
}

bool weft_trace_repeats(weft_trace *trace, const weft_job_record *record) {
    WEFT_SCOPED char *key = weft_format("%s %.0f %.0f", record->id, record->submit, record->wait);
    int known = trace->seen.count;
    return weft_names_add(&trace->seen, key) < known;
}

// Notes where the latest job ran. A list that is cut short or makes no sense says nothing.
static void note_stays(weft_trace *trace, const char *host_list) {
    enum { WIDEST_SHARING_JOB = 64, MOST_STAYS = 1 << 25 };
    int index = (int)trace->jobs.count - 1, count = 0;
    const weft_job *job = &trace->jobs.items[index];
    bool wanted = job->cores && job->wait >= 0 && job->hosts <= WIDEST_SHARING_JOB;
    WEFT_SCOPED weft_chars names = {0};
    if (!wanted || trace->stays.count > MOST_STAYS || weft_hostlist_read(host_list, &names))
        return;
    weft_each_name (name, names)
        count++;
    if (count != job->hosts)
        return;
    weft_each_name (name, names)
        WEFT_PUSH(trace->stays, (weft_stay){index, weft_names_add(&trace->host_names, name)});
}

static double hosts_needed(const weft_trace *trace, const weft_job_record *record) {
    if (record->hosts > 0)
        return ceil(record->hosts);
    double listed = 0;
    WEFT_SCOPED weft_chars names = {0};
    if (record->host_list && !weft_hostlist_read(record->host_list, &names)) {
        weft_each_name (name, names)
            listed++;
    }
    return listed > 0 ? listed : ceil(record->cores / (double)WEFT_MAX(trace->cores_per_host, 1));
}

// A job that is known only by its cores fills its hosts, unless it needs less than one.
static int cores_on_each_host(const weft_job_record *record, double hosts) {
    bool known = record->cores > 0 && (record->hosts > 0 || record->host_list || hosts == 1);
    return known ? (int)fmin(ceil(record->cores / hosts), 1 << 20) : 0;
}

static uint64_t application_of(weft_trace *trace, const weft_job_record *record) {
    if (record->name && *record->name)
        return weft_names_add(&trace->applications, record->name) + 1;
    return record->application ? record->application : ~trace->jobs.count;
}

bool weft_trace_application(const weft_trace *trace, const char *name, uint64_t *application) {
    long number = weft_names_find(&trace->applications, name) + 1;
    if (!trace->applications.count && !weft_scan_whole(name, &number))
        return false;
    *application = number;
    for (size_t i = 0; i < trace->jobs.count; i++) {
        if (trace->jobs.items[i].application == *application)
            return true;
    }
    return false;
}

int weft_trace_add(weft_trace *trace, const weft_job_record *record) {
    double hosts = hosts_needed(trace, record);
    bool only_cores = record->cores > 1 && record->hosts <= 0 && !record->host_list;
    if (only_cores && record->run > 0 && !trace->cores_per_host && strcmp(trace->format, "swf"))
        weft_assume(&trace->assumptions, "a job that gives only its cores takes a host for each; "
                                         "see --cores-per-host");
    if (record->cluster && *record->cluster &&
        weft_names_add(&trace->clusters, record->cluster) > 0)
        weft_assume(&trace->assumptions,
                    "the log names several clusters, whose jobs are replayed as "
                    "one; give sacct -M to choose one");
    if (record->run <= 0)
        return weft_trace_skip(trace,
                               record->cancelled ? WEFT_SKIP_CANCELLED : WEFT_SKIP_NO_RUN_TIME);
    if (hosts < 1)
        return weft_trace_skip(trace, WEFT_SKIP_NO_SIZE);
    if (hosts > trace->hosts)
        return weft_trace_skip(trace, WEFT_SKIP_TOO_LARGE);
    if (record->submit < 0)
        return weft_trace_skip(trace, WEFT_SKIP_NO_SUBMIT_TIME);

    size_t length = strspn(record->id, "0123456789_+");
    if (!isdigit((unsigned char)*record->id) || record->id[length] || length >= WEFT_JOB_ID_BYTES)
        return weft_not_a_job(record->id);
    double longest = fmax(fmax(record->submit, record->wait), record->run);
    if (longest > WEFT_MAX_TRACE_SECONDS || record->run < 1e-3)
        return weft_fail(WEFT_ERR_INPUT, "a time is outside the limits of 0.001 to %g seconds",
                         WEFT_MAX_TRACE_SECONDS);
    if (trace->jobs.count == WEFT_MAX_JOBS)
        return weft_fail(WEFT_ERR_INPUT, "this is over the limit of %d jobs", WEFT_MAX_JOBS);
    weft_job job = {
        .submit = record->submit,
        .run = record->run,
        .estimate = fmin(fmax(record->estimate, record->run), WEFT_MAX_TRACE_SECONDS),
        .wait = record->wait,
        .application = application_of(trace, record),
        .hosts = (int)hosts,
        .cores = cores_on_each_host(record, hosts),
    };
    memcpy(job.id, record->id, length);
    WEFT_PUSH(trace->jobs, job);
    if (record->host_list)
        note_stays(trace, record->host_list);
    trace->records++;
    return WEFT_OK;
}

static void order_jobs(weft_trace *trace) {
    int count = (int)trace->jobs.count;
    WEFT_SCOPED weft_job *listed = trace->jobs.items;
    WEFT_SCOPED double *times = WEFT_NEW(double, count);
    for (int i = 0; i < count; i++)
        times[i] = listed[i].submit;
    WEFT_SCOPED int *order = weft_order_by(times, count);
    trace->jobs.items = WEFT_NEW(weft_job, count);
    trace->jobs.room = count;
    for (int i = 0; i < count; i++) {
        trace->jobs.items[i] = listed[order[i]];
        trace->jobs.items[i].submit -= times[order[0]];
    }
}

static void measure_log(weft_trace *trace) {
    weft_logged *log = &trace->logged;
    double timed = 0;
    log->hosts = log->hosts ?: trace->hosts;
    log->max_wait = NAN;
    for (size_t i = 0; i < trace->jobs.count; i++) {
        const weft_job *job = &trace->jobs.items[i];
        log->makespan = fmax(log->makespan, job->submit + fmax(job->wait, 0) + job->run);
        if (job->wait < 0)
            continue;
        timed++;
        log->max_wait = fmax(log->max_wait, job->wait);
        log->mean_wait += job->wait;
        log->mean_turnaround += job->wait + job->run;
    }
    log->mean_wait = timed ? log->mean_wait / timed : NAN;
    log->mean_turnaround = timed ? log->mean_turnaround / timed : NAN;
    log->utilization = weft_trace_host_seconds(trace) / (log->makespan * log->hosts);
    if (timed && log->utilization > 1.001)
        weft_assume(&trace->assumptions,
                    "the log comes from more than %d hosts, since it did more work than they "
                    "could; if its jobs shared hosts, give --cores-per-host",
                    log->hosts);
}

static void forget_reading(weft_trace *trace) {
    weft_names_free(&trace->host_names);
    weft_names_free(&trace->seen);
    weft_names_free(&trace->clusters);
    trace->host_names = trace->seen = trace->clusters = (weft_names){0};
    WEFT_CLEAR(trace->stays);
}

int weft_trace_read(weft_trace *trace, weft_text *text) {
    WEFT_TRY(weft_log_read(trace, text));
    weft_trace_share_hosts(trace);
    forget_reading(trace);
    order_jobs(trace);
    measure_log(trace);
    return WEFT_OK;
}

int weft_trace_open(weft_trace *trace, const char *source) {
    if (weft_spec_is(source, "synthetic") && access(source, F_OK))
        return weft_workload_generate(trace, source);
    int file = open(source, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return weft_fail(WEFT_ERR_INPUT,
                         "cannot open %s: %m; nor is it a recipe such as synthetic:jobs=1000",
                         source);
    WEFT_FREED_BY(weft_text_free) weft_text text;
    WEFT_TRY(weft_gunzip_text(&text, source, file));
    return weft_trace_read(trace, &text);
}

void weft_trace_free(weft_trace *trace) {
    free(trace->jobs.items);
    weft_names_free(&trace->applications);
    weft_names_free(&trace->assumptions);
    forget_reading(trace);
    *trace = (weft_trace){0};
}

double weft_trace_host_seconds(const weft_trace *trace) {
    double work = 0;
    for (size_t i = 0; i < trace->jobs.count; i++)
        work += trace->jobs.items[i].run * weft_job_size(trace, &trace->jobs.items[i]);
    return work;
}

double weft_trace_load(const weft_trace *trace) {
    double span = trace->jobs.count ? trace->jobs.items[trace->jobs.count - 1].submit : 0;
    return span >= 1e-3 ? weft_trace_host_seconds(trace) / (span * trace->hosts) : 0;
}

void weft_trace_set_load(weft_trace *trace, double load) {
    double factor = weft_trace_load(trace) / load;
    for (size_t i = 0; i < trace->jobs.count; i++)
        trace->jobs.items[i].submit = round(trace->jobs.items[i].submit * factor);
}
