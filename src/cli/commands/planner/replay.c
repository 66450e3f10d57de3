#include "base/processors.h"
#include "base/word.h"
#include "cli/commands/planner/page.h"

typedef struct {
    weft_comparison all;
    weft_fabric **fabrics;
    weft_ints *hosts; // by fabric
    WEFT_ARRAY(const weft_allocation_policy *) policies;
    weft_trace trace;
    weft_job_mix mix;
    bool backfill;
    int count;       // of replays
    atomic_int next; // the first that no thread has taken; joining the threads orders the rest
    char **errors;   // by replay
} study;

static int add_policy(study *work, const weft_allocation_policy *policy) {
    for (size_t i = 0; i < work->policies.count; i++) {
        if (work->policies.items[i] == policy)
            return weft_fail(WEFT_ERR_INPUT, "--policy: %s is given twice", policy->name);
    }
    WEFT_PUSH(work->policies, policy);
    return WEFT_OK;
}

static int read_policies(study *work, char *list) {
    const weft_allocation_policy *policy = weft_allocation_policies;
    if (weft_word_same(list, "all")) {
        for (; policy->name; policy++)
            WEFT_TRY(add_policy(work, policy));
        return WEFT_OK;
    }
    for (char *name; (name = strsep(&list, ","));) {
        WEFT_TRY(weft_allocation_policy_find(weft_trim(name), &policy));
        WEFT_TRY(add_policy(work, policy));
    }
    return WEFT_OK;
}

static int read_options(const weft_arguments *arguments, study *work) {
    static const char *const queues[] = {"fcfs", "easy"};
    const char *pattern = weft_option_text(arguments, "pattern", NULL);
    int queue = weft_word_find(weft_option_text(arguments, "queue", "easy"), "queue", queues, 2);
    if (queue < 0)
        return WEFT_ERR_INPUT;
    work->backfill = queue;
    work->mix = (weft_job_mix){.sensitive = 0.5, .share = 0.3, .pattern = -1};
    if (pattern) {
        work->mix.pattern =
            weft_word_find(pattern, "pattern", weft_job_patterns, WEFT_JOB_PATTERNS);
        if (work->mix.pattern < 0)
            return WEFT_ERR_INPUT;
    }
    long seed = 1;
    WEFT_TRY(weft_option_integer(arguments, "seed", 0, INT64_MAX, &seed));
    WEFT_TRY(weft_option_number(arguments, "share", 0, 1, &work->mix.share));
    WEFT_TRY(weft_option_number(arguments, "sensitive", 0, 1, &work->mix.sensitive));
    WEFT_TRY(
        weft_option_integer(arguments, "cores-per-host", 1, 1 << 20, &work->trace.cores_per_host));
    work->trace.seed = work->mix.seed = seed;
    work->trace.columns = weft_option_text(arguments, "columns", NULL);
    char *list = weft_copy_text(weft_option_text(arguments, "policy", "first-fit,slurm-tree"));
    int failure = read_policies(work, list);
    free(list);
    return failure;
}

// A file's name need not be UTF-8, which JSON must be.
static json_t *fabric_name(const study *work, int fabric) {
    json_t *name = json_string(work->all.arguments->operands[fabric]);
    return name ? name : json_sprintf("fabric %d", fabric + 1);
}

// Every fabric gets the same jobs: those that fit the smallest.
static int open_fabrics(const weft_arguments *arguments, study *work) {
    work->trace.hosts = INT32_MAX;
    for (int i = 0; i < work->all.fabrics; i++) {
        WEFT_TRY(weft_open_fabric(arguments, arguments->operands[i], &work->fabrics[i]));
        WEFT_TRY(weft_option_hosts(arguments, "hosts", work->fabrics[i], &work->hosts[i]));
        weft_keep_connected(work->fabrics[i], &work->hosts[i]);
        if (!work->hosts[i].count)
            return weft_fail(WEFT_ERR_INPUT, "%s has no hosts to use", arguments->operands[i]);
        if (work->fabrics[i]->components > 1)
            fprintf(stderr, "weft: %s is in %d parts; the replay uses one, with %zu hosts\n",
                    arguments->operands[i], work->fabrics[i]->components, work->hosts[i].count);
        work->trace.hosts = WEFT_MIN(work->trace.hosts, (int)work->hosts[i].count);
    }
    return WEFT_OK;
}

static int open_trace(const weft_arguments *arguments, weft_trace *trace, json_t *result) {
    const char *source = arguments->operands[arguments->count - 1];
    double load = 0;
    WEFT_TRY(weft_option_number(arguments, "load", 0.01, 1000, &load));
    WEFT_TRY(weft_trace_open(trace, source));
    if (load > 0)
        weft_trace_set_load(trace, load);
    json_t *skipped = json_object();
    for (int reason = 0; reason < WEFT_SKIP_REASONS; reason++) {
        if (trace->skipped[reason])
            weft_put_whole(skipped, weft_skip_names[reason], trace->skipped[reason]);
    }
    weft_put_text(result, "format", trace->format);
    weft_put_whole(result, "records", trace->records);
    weft_put_whole(result, "jobs", (long)trace->jobs.count);
    json_object_set_new(result, "skipped", skipped);
    if (!trace->jobs.count)
        return weft_fail(WEFT_ERR_INPUT, "%s has no job that can be replayed on %d hosts", source,
                         trace->hosts);
    weft_put_whole(result, "cores_per_host", trace->cores_per_host);
    weft_put_real(result, "host_seconds", weft_trace_host_seconds(trace));
    weft_put_real(result, "load", weft_trace_load(trace));
    return WEFT_OK;
}

static void *run_replays(void *context) {
    study *work = context;
    for (int i; (i = atomic_fetch_add(&work->next, 1)) < work->count;) {
        if (weft_replay_run(&work->all.replays[i]))
            work->errors[i] = weft_copy_text(weft_error_text());
    }
    return NULL;
}

static void print_progress(const study *work, char ending) {
    double ended = 0;
    for (int i = 0; i < work->count; i++)
        ended += atomic_load_explicit(&work->all.replays[i].ended, memory_order_relaxed);
    fprintf(stderr, "weft: replayed %3.0f%%%c",
            100 * ended / work->count / (double)work->trace.jobs.count, ending);
}

// A terminal gets a line that is redrawn, and a log a new line now and then.
static void wait_for(const study *work, pthread_t thread, bool terminal) {
    for (;;) {
        if (terminal)
            print_progress(work, '\r');
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += terminal ? 1 : 10;
        if (!pthread_timedjoin_np(thread, NULL, &limit))
            return;
        if (!terminal)
            print_progress(work, '\n');
    }
}

static int run_on_threads(study *work, long wanted) {
    pthread_t *threads = WEFT_NEW(pthread_t, work->count);
    int started = 0;
    while (started < WEFT_MIN(wanted, work->count) &&
           !pthread_create(&threads[started], NULL, run_replays, work))
        started++;
    bool terminal = isatty(STDERR_FILENO);
    for (int i = 0; i < started; i++)
        wait_for(work, threads[i], terminal);
    fputs(terminal ? "\033[K" : "", stderr);
    free(threads);
    if (!started)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start a thread");
    for (int i = 0; i < work->count; i++) {
        if (work->errors[i])
            return weft_fail(WEFT_ERR_INPUT, "%s: %s",
                             work->all.arguments->operands[i / work->all.policies],
                             work->errors[i]);
    }
    return WEFT_OK;
}

static void report(const study *work, json_t *result) {
    json_t *fabrics = json_array(), *runs = json_array();
    for (int i = 0; i < work->all.fabrics; i++)
        json_array_append_new(fabrics, json_pack("{so si}", "name", fabric_name(work, i), "hosts",
                                                 (int)work->hosts[i].count));
    for (int i = 0; i < work->count; i++) {
        weft_measures measures = weft_replay_measures(&work->all.replays[i]);
        json_t *row = json_pack("{ss so si}", "name", work->all.replays[i].policy->name, "fabric",
                                fabric_name(work, i / work->all.policies), "jobs",
                                (int)work->trace.jobs.count);
#define X(name) weft_put_real(row, #name, measures.name);
        WEFT_MEASURES(X)
#undef X
        json_array_append_new(runs, row);
    }
    weft_put_text(result, "queue", work->backfill ? "easy" : "fcfs");
    weft_put_real(result, "share", work->mix.share);
    weft_put_real(result, "sensitive", work->mix.sensitive);
    weft_put_whole(result, "seed", (long)work->mix.seed);
    json_object_set_new(result, "fabrics", fabrics);
    json_object_set_new(result, "policies", runs);
}

static void write_jobs(const void *subject, FILE *stream) {
    const study *work = subject;
    fputs("fabric,policy,job,hosts,class,pattern,submit,run,estimate,start,end\n", stream);
    for (int i = 0; i < work->count; i++) {
        const weft_replay *replay = &work->all.replays[i];
        for (size_t j = 0; j < work->trace.jobs.count; j++) {
            const weft_job *job = &work->trace.jobs.items[j];
            weft_behaviour behaviour = weft_job_behaviour(&work->mix, job);
            fprintf(stream, "%d,%s,%s,%d,%s,%s,%.15g,%.15g,%.15g,%.15g,%.15g\n",
                    i / work->all.policies + 1, replay->policy->name, job->id, job->hosts,
                    weft_class_names[behaviour.class], weft_job_patterns[behaviour.pattern],
                    job->submit, job->run, job->estimate, replay->times[j].start,
                    replay->times[j].end);
        }
    }
}

static int compare(const weft_arguments *arguments, study *work, json_t *result) {
    long threads = weft_processor_count();
    WEFT_TRY(weft_option_integer(arguments, "threads", 1, WEFT_MOST_PROCESSORS, &threads));
    WEFT_TRY(read_options(arguments, work));
    WEFT_TRY(open_fabrics(arguments, work));
    WEFT_TRY(open_trace(arguments, &work->trace, result));
    int policies = work->all.policies = (int)work->policies.count;
    work->count = work->all.fabrics * policies;
    work->all.replays = WEFT_NEW(weft_replay, work->count);
    work->errors = WEFT_NEW(char *, work->count);
    for (int i = 0; i < work->count; i++)
        work->all.replays[i] = (weft_replay){.fabric = work->fabrics[i / policies],
                                             .hosts = &work->hosts[i / policies],
                                             .trace = &work->trace,
                                             .policy = work->policies.items[i % policies],
                                             .mix = work->mix,
                                             .backfill = work->backfill};
    WEFT_TRY(run_on_threads(work, threads));
    report(work, result);
    WEFT_TRY(weft_option_write(arguments, "csv", write_jobs, work));
    return weft_option_write(arguments, "html", weft_write_replay_page, &work->all);
}

static int run(const weft_arguments *arguments, json_t *result) {
    int fabrics = arguments->count - 1;
    study work = {.all = {.arguments = arguments, .result = result, .fabrics = fabrics},
                  .fabrics = WEFT_NEW(weft_fabric *, fabrics),
                  .hosts = WEFT_NEW(weft_ints, fabrics)};
    int failure = compare(arguments, &work, result);
    for (int i = 0; i < work.count; i++) {
        weft_replay_free(&work.all.replays[i]);
        free(work.errors[i]);
    }
    for (int i = 0; i < fabrics; i++) {
        weft_fabric_free(work.fabrics[i]);
        free(work.hosts[i].items);
    }
    weft_trace_free(&work.trace);
    free(work.all.replays);
    free(work.errors);
    free(work.fabrics);
    free(work.hosts);
    free(work.policies.items);
    return failure;
}

static void show(const json_t *result) {
    json_t *rest = json_copy((json_t *)result), *fabric;
    json_object_del(rest, "fabrics");
    weft_show_without(rest, "policies");
    json_decref(rest);
    size_t index;
    json_array_foreach (json_object_get(result, "fabrics"), index, fabric) {
        json_t *rows = weft_measures_by_policy(result, index);
        char *name = weft_describe(json_object_get(fabric, "name"));
        printf("\n%s (%d hosts)\n", name,
               (int)json_integer_value(json_object_get(fabric, "hosts")));
        weft_show_table(rows);
        json_decref(rows);
        free(name);
    }
}

const weft_command weft_command_replay = {
    .name = "replay",
    .operands = "FABRIC... TRACE",
    .summary = "Compare allocation policies and networks on a log of jobs",
    .details = WEFT_FABRIC_HELP
    "\n\n"
    "TRACE is a log in SWF or the output of sacct, gzipped or not, or a recipe such as\n"
    "  synthetic:jobs=1000,load=0.8,largest=64,seed=1\n"
    "Times in the result are in seconds.",
    .options =
        (const weft_option[]){
            {"policy", "P,Q", "allocation policies, or all (first-fit,slurm-tree)"},
            {"queue", "NAME", "fcfs, or easy for backfill (easy)"},
            {"share", "SHARE", "of its time that a sensitive job communicates; 0 for none (0.3)"},
            {"sensitive", "SHARE", "of the applications that are sensitive (0.5)"},
            {"pattern", "NAME", "alltoall, stencil3d, stencil2d or ring for every job (a mixture)"},
            {"seed", "N", "of everything that is drawn at random (1)"},
            {"load", "LOAD", "move the submissions so that they offer this load (as in TRACE)"},
            {"cores-per-host", "N", "for a log that counts processors (from its header, or 1)"},
            {"columns", "A,B", "the columns of sacct's output, if it has no header"},
            {"hosts", "HOSTLIST", "the hosts that run jobs, or a file of them (all)"},
            {"threads", "N", "replays to run at once (one for each processor)"},
            {"csv", "FILE", "write each job's start and end there"},
            WEFT_PAGE_OPTION,
            WEFT_FABRIC_OPTIONS,
            {0},
        },
    .run = run,
    .show = show,
};
