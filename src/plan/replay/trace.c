#include <zlib.h>

#include "base/order.h"
#include "fabric/spec.h"
#include "plan/replay/formats.h"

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

int weft_trace_add(weft_trace *trace, const weft_job_record *record) {
    double hosts = ceil(record->hosts > 0 ? record->hosts : record->cores / trace->cores_per_host);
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
    if (WEFT_MAX(record->submit, record->run) > WEFT_MAX_TRACE_SECONDS || record->run < 1e-3)
        return weft_fail(WEFT_ERR_INPUT, "a time is outside the limits of 0.001 to %g seconds",
                         WEFT_MAX_TRACE_SECONDS);
    if (trace->jobs.count == WEFT_MAX_JOBS)
        return weft_fail(WEFT_ERR_INPUT, "this is over the limit of %d jobs", WEFT_MAX_JOBS);
    weft_job job = {
        .submit = record->submit,
        .run = record->run,
        .estimate = fmin(fmax(record->estimate, record->run), WEFT_MAX_TRACE_SECONDS),
        .application = record->application ? record->application : ~trace->jobs.count,
        .hosts = (int)hosts,
    };
    memcpy(job.id, record->id, length);
    WEFT_PUSH(trace->jobs, job);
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

bool weft_is_empty_row(const char *line) {
    return !line[strspn(line, " \t,;|\"`")];
}

// Takes the number from a comment such as "; MaxNodes: 128".
static void read_comment(const char *line, const char *label, double *value) {
    line += strspn(line, "; \t\"");
    if (!strncasecmp(line, label, strlen(label)))
        weft_scan_number(line + strlen(label), value);
}

static bool has_clock_time(const char *line) {
    const char *colon = strchr(line, ':');
    return colon && colon > line && isdigit((unsigned char)colon[-1]) &&
           isdigit((unsigned char)colon[1]);
}

// Titles and comments may come before the first line that shows the format.
int weft_trace_read(weft_trace *trace, weft_text *text) {
    double nodes = 0, processors = 0;
    for (char *line; (line = weft_text_line(text));) {
        read_comment(line, "MaxNodes:", &nodes);
        read_comment(line, "MaxProcs:", &processors);
        bool header = weft_is_sacct_header(line);
        if (!header && !isdigit((unsigned char)line[strspn(line, "\",")]))
            continue;
        if (!trace->cores_per_host) {
            bool known = nodes >= 1 && processors >= nodes && processors < 1e9;
            trace->cores_per_host = known ? (long)ceil(processors / nodes) : 1;
        }
        bool sacct = header || trace->columns || has_clock_time(line);
        trace->format = sacct ? "sacct" : "swf";
        WEFT_TEXT_TRY(text, (sacct ? weft_sacct_read : weft_swf_read)(trace, text, line));
        order_jobs(trace);
        return WEFT_OK;
    }
    return weft_fail(WEFT_ERR_INPUT, "%s has no jobs in SWF, and no header of sacct", text->name);
}

static long read_gzip(void *file, char *buffer, size_t bytes) {
    int got = gzread(file, buffer, bytes), status;
    gzerror(file, &status);
    if (status == Z_OK)
        return got;
    weft_fail(WEFT_ERR_INPUT, status == Z_ERRNO ? "%m" : "it is gzipped, and cut short or damaged");
    return -1;
}

int weft_trace_open(weft_trace *trace, const char *source) {
    if (weft_spec_is(source, "synthetic") && access(source, F_OK))
        return weft_workload_generate(trace, source);
    gzFile file = gzopen(source, "rbe");
    if (!file)
        return weft_fail(WEFT_ERR_INPUT,
                         "cannot open %s: %m; nor is it a recipe such as synthetic:jobs=1000",
                         source);
    WEFT_FREED_BY(weft_text_free) weft_text text;
    int failure = weft_text_gather(&text, source, read_gzip, file);
    gzclose(file);
    return failure ?: weft_trace_read(trace, &text);
}

void weft_trace_free(weft_trace *trace) {
    free(trace->jobs.items);
    *trace = (weft_trace){0};
}

double weft_trace_host_seconds(const weft_trace *trace) {
    double work = 0;
    for (size_t i = 0; i < trace->jobs.count; i++)
        work += trace->jobs.items[i].run * trace->jobs.items[i].hosts;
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
