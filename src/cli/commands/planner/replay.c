#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/processors.h"
#include "base/word.h"
#include "cli/command.h"
#include "cli/commands/planner/job_mix.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/page.h"
#include "cli/commands/planner/replaying.h"
#include "fabric/text.h"
#include "plan/allocate.h"
#include "plan/replay/behaviour.h"
#include "plan/replay/replay.h"
#include "plan/replay/trace.h"

static WEFT_ARRAY(const weft_allocation_policy *) policies;
static weft_trace trace;
static weft_replay common = {.trace = &trace};
static WEFT_ARRAY(weft_replay) replays; // by seed, then by fabric, then by policy
static size_t rows;                     // the replays of one seed
static size_t kept;                     // the first replays, whose jobs' times are wanted
static weft_measures *measures;         // by row, then by seed
static atomic_size_t taken; // replays, by threads; joining the threads orders their results

static int read_policies(const char *given) {
    if (weft_word_same(given, "all")) {
        for (int i = 0; weft_allocation_policies[i].name; i++)
            WEFT_PUSH(policies, &weft_allocation_policies[i]);
        return WEFT_OK;
    }
    WEFT_SCOPED char *list = weft_copy_text(given);
    for (char *rest = list; rest;) {
        const weft_allocation_policy *policy;
        WEFT_TRY(weft_allocation_policy_find(weft_trim(strsep(&rest, ",")), &policy));
        for (size_t i = 0; i < policies.count; i++) {
            if (policies.items[i] == policy)
                return weft_fail(WEFT_ERR_INPUT, "--policy: %s is given twice", policy->name);
        }
        WEFT_PUSH(policies, policy);
    }
    return WEFT_OK;
}

static int read_options(const weft_arguments *arguments) {
    static const char *const queues[] = {"fcfs", "easy"};
    int queue = weft_word_find(weft_option_text(arguments, "queue", "easy"), "queue", queues, 2);
    weft_job_mix *mix = &common.mix;
    if (queue < 0)
        return WEFT_ERR_INPUT;
    common.backfill = queue;
    common.charted = weft_option_given(arguments, "html");
    long seed = 1;
    WEFT_TRY(weft_option_integer(arguments, "seed", 0, INT64_MAX, &seed));
    WEFT_TRY(weft_read_job_mix(arguments, mix));
    WEFT_TRY(weft_option_integer(arguments, "cores-per-host", 1, 1 << 20, &trace.cores_per_host));
    trace.seed = mix->seed = seed;
    trace.whole_hosts = weft_option_given(arguments, "whole-hosts");
    trace.columns = weft_option_text(arguments, "columns", NULL);
    return read_policies(weft_option_text(arguments, "policy", "first-fit,slurm-tree"));
}

// Every fabric gets the same jobs: those that fit the smallest.
static int add_replays(const weft_arguments *arguments, const char *source, json_t *result) {
    weft_fabric *fabric;
    WEFT_TRY(weft_open_any_fabric(arguments, source, &fabric));
    weft_put_assumptions(result, fabric);
    common.fabric = fabric;
    common.hosts = (weft_ints){0};
    WEFT_TRY(weft_option_hosts(arguments, "hosts", fabric, false, &common.hosts));
    weft_keep_connected(fabric, &common.hosts);
    int hosts = (int)common.hosts.count;
    if (!hosts)
        return weft_fail(WEFT_ERR_INPUT, "%s has no hosts to use", source);
    if (fabric->components > 1)
        fprintf(stderr, "weft: %s is in %d parts; the replay uses one, with %d hosts\n", source,
                fabric->components, hosts);
    trace.hosts = replays.count ? WEFT_MIN(trace.hosts, hosts) : hosts;
    for (size_t i = 0; i < policies.count; i++) {
        common.policy = policies.items[i];
        WEFT_PUSH(replays, common);
    }
    return WEFT_OK;
}

static int read_trace(const weft_arguments *arguments, weft_trace *jobs) {
    double load = 0;
    WEFT_TRY(weft_option_number(arguments, "load", 0.01, 1000, &load));
    WEFT_TRY(weft_trace_open(jobs, arguments->operands[arguments->count - 1]));
    if (load > 0)
        weft_trace_set_load(jobs, load);
    return WEFT_OK;
}

static int open_trace(const weft_arguments *arguments, json_t *result) {
    const char *source = arguments->operands[arguments->count - 1];
    WEFT_TRY(read_trace(arguments, &trace));
    for (int i = 0; i < trace.assumptions.count; i++)
        weft_put_assumption(result, trace.assumptions.items[i]);
    json_t *skipped = json_object();
    for (int reason = 0; reason < WEFT_SKIP_REASONS; reason++) {
        if (trace.skipped[reason])
            weft_put_whole(skipped, weft_skip_names[reason], trace.skipped[reason]);
    }
    weft_put_text(result, "format", trace.format);
    weft_put_whole(result, "records", trace.records);
    weft_put_whole(result, "jobs", (long)trace.jobs.count);
    json_object_set_new(result, "skipped", skipped);
    if (!trace.jobs.count)
        return weft_fail(WEFT_ERR_INPUT, "%s has no job that can be replayed on %d hosts", source,
                         trace.hosts);
    weft_put_whole(result, "cores_per_host", trace.cores_per_host);
    weft_put_whole(result, "sharing_jobs", trace.sharing_jobs);
    weft_put_real(result, "host_seconds", weft_trace_host_seconds(&trace));
    weft_put_real(result, "load", weft_trace_load(&trace));
    return WEFT_OK;
}

static int attach_recordings(const weft_arguments *arguments, json_t *result) {
    WEFT_TRY(weft_read_recordings(arguments, &trace, replays.items[0].fabric, &common.mix, result));
    for (size_t i = 0; i < replays.count; i++)
        replays.items[i].mix = common.mix;
    return WEFT_OK;
}

// Unless the user says how many, a short log has as many seeds as a long one's time allows.
static int add_seeds(const weft_arguments *arguments) {
    enum { USUAL_SEEDS = 5, MOST_SEEDS = 1000, JOBS_OVER_ALL_SEEDS = 100000 };
    long seeds = WEFT_MIN(WEFT_MAX(JOBS_OVER_ALL_SEEDS / (long)trace.jobs.count, 1), USUAL_SEEDS);
    if (weft_option_given(arguments, "seed"))
        seeds = 1;
    WEFT_TRY(weft_option_integer(arguments, "seeds", 1, MOST_SEEDS, &seeds));
    rows = replays.count;
    for (long later = 1; later < seeds; later++) {
        weft_trace *jobs = &trace;
        if (!strcmp(trace.format, "synthetic")) {
            jobs = WEFT_NEW(weft_trace, 1);
            *jobs = (weft_trace){.hosts = trace.hosts, .seed = trace.seed + later};
            WEFT_TRY(read_trace(arguments, jobs));
        }
        for (size_t row = 0; row < rows; row++) {
            weft_replay replay = replays.items[row];
            replay.trace = jobs;
            replay.mix.seed += later;
            replay.charted = false;
            WEFT_PUSH(replays, replay);
        }
    }
    bool all_written = weft_option_given(arguments, "seeds") && weft_option_given(arguments, "csv");
    kept = all_written ? replays.count : rows;
    measures = WEFT_NEW(weft_measures, replays.count);
    return WEFT_OK;
}

static size_t seed_count(void) {
    return replays.count / rows;
}

static void *run_replays(void *errors) {
    for (size_t i; (i = atomic_fetch_add(&taken, 1)) < replays.count;) {
        if (weft_replay_run(&replays.items[i]))
            ((char **)errors)[i] = weft_copy_text(weft_error_text());
        else
            measures[i % rows * seed_count() + i / rows] = weft_replay_measures(&replays.items[i]);
        if (i >= kept)
            weft_replay_free(&replays.items[i]);
    }
    return NULL;
}

static void print_progress(char ending) {
    double ended = 0;
    for (size_t i = 0; i < replays.count; i++)
        ended += atomic_load_explicit(&replays.items[i].ended, memory_order_relaxed);
    fprintf(stderr, "weft: replayed %3.0f%%%c", 100 * ended / replays.count / trace.jobs.count,
            ending);
}

// A terminal gets a line that is redrawn, and a log a new line now and then.
static void wait_for(pthread_t thread, bool terminal) {
    if (terminal)
        print_progress('\r');
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    int pause = terminal ? 1 : 10;
    for (limit.tv_sec += pause; pthread_timedjoin_np(thread, NULL, &limit); limit.tv_sec += pause)
        print_progress(terminal ? '\r' : '\n');
}

static int run_on_threads(char *const *fabrics, size_t wanted) {
    static char **errors; // by replay
    errors = WEFT_NEW(char *, replays.count);
    WEFT_SCOPED pthread_t *threads = WEFT_NEW(pthread_t, replays.count);
    size_t started = 0;
    while (started < WEFT_MIN(wanted, replays.count) &&
           !pthread_create(&threads[started], NULL, run_replays, errors))
        started++;
    if (!started)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start a thread");
    bool terminal = isatty(STDERR_FILENO);
    for (size_t i = 0; i < started; i++)
        wait_for(threads[i], terminal);
    fputs(terminal ? "\033[K" : "", stderr);
    for (size_t i = 0; i < replays.count; i++) {
        if (errors[i])
            return weft_fail(WEFT_ERR_INPUT, "%s: %s", fabrics[i % rows / policies.count],
                             errors[i]);
    }
    return WEFT_OK;
}

static void report(char *const *sources, json_t *result) {
    json_t *fabrics = json_array(), *runs = json_array();
    for (size_t i = 0; i < rows; i++) {
        const weft_replay *replay = &replays.items[i];
        size_t fabric = i / policies.count; // a file's name need not be UTF-8, which JSON must be
        json_t *name = json_string(sources[fabric]) ?: json_sprintf("fabric %zu", fabric + 1);
        if (i % policies.count == 0)
            json_array_append_new(
                fabrics, json_pack("{sO si}", "name", name, "hosts", (int)replay->hosts.count));
        json_t *row = json_pack("{ss so si}", "name", replay->policy->name, "fabric", name, "jobs",
                                (int)trace.jobs.count);
        weft_put_measures(row, measures + i * seed_count(), measures, seed_count());
        json_array_append_new(runs, row);
    }
    weft_put_text(result, "queue", common.backfill ? "easy" : "fcfs");
    weft_put_real(result, "share", common.mix.share);
    weft_put_real(result, "sensitive", common.mix.sensitive);
    weft_put_real(result, "latency", common.mix.latency);
    weft_put_whole(result, "seed", (long)common.mix.seed);
    weft_put_whole(result, "seeds", (long)seed_count());
    weft_put_logged(result, &trace);
    json_object_set_new(result, "fabrics", fabrics);
    json_object_set_new(result, "policies", runs);
}

static void write_jobs(FILE *stream) {
    weft_write_jobs_heading(stream);
    for (size_t i = 0; i < kept; i++)
        weft_write_jobs(stream, i % rows / policies.count, &replays.items[i]);
}

static void write_page(FILE *page, const json_t *result, char *const *fabrics, int count) {
    weft_page_comparison(page, result, policies.count);
    for (int i = 0; i < count; i++) {
        weft_page_text(page, "h2", "%s", fabrics[i]);
        weft_page_replays(page, replays.items + i * policies.count, (int)policies.count);
    }
    fputs(WEFT_PAGE_END, page);
}

static int run(const weft_arguments *arguments, json_t *result) {
    long threads = weft_processor_count();
    WEFT_TRY(weft_option_integer(arguments, "threads", 1, WEFT_MOST_PROCESSORS, &threads));
    WEFT_TRY(read_options(arguments));
    for (int i = 0; i < arguments->count - 1; i++)
        WEFT_TRY(add_replays(arguments, arguments->operands[i], result));
    WEFT_TRY(open_trace(arguments, result));
    WEFT_TRY(attach_recordings(arguments, result));
    WEFT_TRY(add_seeds(arguments));
    WEFT_TRY(run_on_threads(arguments->operands, threads));
    report(arguments->operands, result);
    FILE *jobs = weft_option_output(arguments, "csv");
    if (jobs)
        write_jobs(jobs);
    FILE *page = weft_page_begin(arguments, result);
    if (page)
        write_page(page, result, arguments->operands, arguments->count - 1);
    return WEFT_OK;
}

const weft_command weft_command_replay = {
    .name = "replay",
    .operands = "FABRIC... TRACE",
    .summary = "Compare allocation policies and networks on a log of jobs",
    .details = WEFT_FABRIC_HELP
    "\n\n"
    "TRACE is a log from sacct or PBS, or in SWF, gzipped or not, or a recipe such as\n"
    "  synthetic:jobs=1000,load=0.8,largest=64,seed=1\n"
    "Times in the result are in seconds.",
    .options =
        (const weft_option[]){
            {"policy", "P,Q", "allocation policies, or all (first-fit,slurm-tree)"},
            WEFT_REPLAY_OPTIONS,
            {"csv", "FILE", "write each job's start and end there"},
            WEFT_PAGE_OPTION,
            {0},
        },
    .run = run,
    .withheld = "fabrics|policies|logged",
    .show = weft_show_replays,
};
