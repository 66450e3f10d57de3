// What sacct prints under --json or --yaml. From Slurm 22.05 to 26.05 the keys used here keep their
// places, but since 23.02 some numbers are objects, and since 23.11 a state is a list.

#include <jansson.h>
#include <math.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "fabric/text.h"
#include "flow/files/listing.h"
#include "plan/replay/formats.h"
#include "plan/replay/trace.h"

static const json_t *member(const json_t *object, const char *group, const char *key) {
    return json_object_get(json_object_get(object, group), key);
}

// Values that come from YAML are all strings.
static bool is_word(const json_t *value, const char *word) {
    return json_is_string(value) && !strcmp(json_string_value(value), word);
}

// -1 if it is absent, not set or infinite.
static double number_of(const json_t *value) {
    const double no_value = UINT32_MAX - 1; // Slurm's
    if (json_is_object(value)) {
        const json_t *set = json_object_get(value, "set");
        const json_t *infinite = json_object_get(value, "infinite");
        if (json_is_false(set) || is_word(set, "false") || json_is_true(infinite) ||
            is_word(infinite, "true"))
            return -1;
        value = json_object_get(value, "number");
    }
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (json_is_string(value) && !weft_scan_number(json_string_value(value), &number))
        return -1;
    return number < no_value ? number : -1;
}

static double allocated(const json_t *job, const char *type) {
    const json_t *resources = member(job, "tres", "allocated"), *resource;
    size_t index;
    json_array_foreach (resources, index, resource) {
        if (is_word(json_object_get(resource, "type"), type))
            return number_of(json_object_get(resource, "count"));
    }
    return -1;
}

// As sacct's table has it.
static char *id_of(const json_t *job) {
    double array = number_of(member(job, "array", "job_id"));
    double task = number_of(member(job, "array", "task_id"));
    double leader = number_of(member(job, "het", "job_id"));
    double offset = number_of(member(job, "het", "job_offset"));
    if (array > 0 && task >= 0)
        return weft_format("%.0f_%.0f", array, task);
    if (leader > 0 && offset >= 0)
        return weft_format("%.0f+%.0f", leader, offset);
    return weft_format("%.0f", number_of(json_object_get(job, "job_id")));
}

// Some releases give the time of eligibility as the start, so it is worked out from the end.
static double start_of(const json_t *job, double run) {
    double end = number_of(member(job, "time", "end"));
    double suspended = fmax(number_of(member(job, "time", "suspended")), 0);
    return end > 0 ? end - run - suspended : number_of(member(job, "time", "start"));
}

static int read_job(weft_trace *trace, const json_t *job) {
    if (!member(job, "time", "submission"))
        return weft_fail(WEFT_ERR_INPUT,
                         "this job has no time.submission, so it is not from sacct");
    const json_t *current = member(job, "state", "current");
    const char *state =
        json_string_value(json_is_array(current) ? json_array_get(current, 0) : current) ?: "";
    if (weft_is_unfinished(state))
        return weft_trace_skip(trace, WEFT_SKIP_UNFINISHED);
    WEFT_SCOPED char *id = id_of(job);
    weft_job_record record = {
        .id = id,
        .submit = number_of(member(job, "time", "submission")),
        .run = number_of(member(job, "time", "elapsed")),
        .estimate = 60 * number_of(member(job, "time", "limit")),
        .hosts = allocated(job, "node"),
        .cores = allocated(job, "cpu"),
        .name = json_string_value(json_object_get(job, "name")),
        .host_list = json_string_value(json_object_get(job, "nodes")),
        .cluster = json_string_value(json_object_get(job, "cluster")),
        .cancelled = weft_begins_with(state, "CANCELLED"),
    };
    if (record.hosts <= 0)
        record.hosts = number_of(json_object_get(job, "allocation_nodes"));
    double start = start_of(job, record.run);
    record.wait = start > 0 ? fmax(start - record.submit, 0) : -1;
    if (weft_trace_repeats(trace, &record))
        return weft_trace_skip(trace, WEFT_SKIP_DUPLICATE);
    return weft_trace_add(trace, &record);
}

// A log in JSON is many times larger once parsed, so the jobs are parsed one at a time.
typedef struct {
    weft_trace *trace;
    weft_text *text;
    const char *end;
} stream;

static void advance(weft_text *text, size_t bytes) {
    for (; bytes; bytes--)
        text->line += *text->rest++ == '\n';
}

static bool take_mark(weft_text *text, char mark) {
    advance(text, strspn(text->rest, " \t\r\n"));
    bool found = *text->rest == mark;
    advance(text, found && mark);
    return found;
}

// With `is_job`, the value is read as one. Failure leaves the text at the fault, or else the job.
static int take_value(stream *in, bool is_job, json_t **value) {
    json_error_t error;
    advance(in->text, strspn(in->text->rest, " \t\r\n"));
    *value = json_loadb(in->text->rest, in->end - in->text->rest,
                        JSON_DISABLE_EOF_CHECK | JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &error);
    if (*value && is_job)
        WEFT_TRY(read_job(in->trace, *value));
    advance(in->text, error.position);
    return *value ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "bad JSON: %s", error.text);
}

static int expect_mark(weft_text *text, char mark) {
    if (take_mark(text, mark))
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT, "bad JSON: '%c' is expected%s", mark,
                     *text->rest ? "" : ", but the file is cut short");
}

static int read_jobs(stream *in) {
    WEFT_TRY(expect_mark(in->text, '['));
    if (take_mark(in->text, ']'))
        return WEFT_OK;
    do {
        json_auto_t *job = NULL;
        WEFT_TRY(take_value(in, true, &job));
    } while (take_mark(in->text, ','));
    return expect_mark(in->text, ']');
}

static int read_document(stream *in) {
    bool has_jobs = false;
    WEFT_TRY(expect_mark(in->text, '{'));
    do {
        json_auto_t *key = NULL, *other = NULL;
        WEFT_TRY(take_value(in, false, &key));
        WEFT_TRY(expect_mark(in->text, ':'));
        has_jobs |= is_word(key, "jobs");
        WEFT_TRY(is_word(key, "jobs") ? read_jobs(in) : take_value(in, false, &other));
    } while (take_mark(in->text, ','));
    WEFT_TRY(expect_mark(in->text, '}'));
    return has_jobs ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "this JSON has no list `jobs`");
}

// Several queries may be joined, and each may be just its list of jobs.
int weft_sacct_json_read(weft_trace *trace, weft_text *text) {
    stream in = {trace, text, text->rest + strlen(text->rest)};
    text->line++;
    while (!take_mark(text, 0) && *text->rest != '`')
        WEFT_TEXT_TRY(text, *text->rest == '[' ? read_jobs(&in) : read_document(&in));
    return WEFT_OK;
}

int weft_sacct_yaml_read(weft_trace *trace, weft_text *text) {
    const char *list = strstr(text->rest, "\njobs:");
    if (list && (weft_begins_with(text->rest, "jobs:") || strstr(list + 1, "\njobs:")))
        return weft_fail(WEFT_ERR_INPUT, "%s joins several queries in YAML; join them in JSON",
                         text->name);
    json_auto_t *root = NULL;
    WEFT_TRY(weft_listing_load_yaml(text, &root));
    json_t *job;
    size_t index;
    json_array_foreach (json_object_get(root, "jobs"), index, job) {
        if (read_job(trace, job))
            return weft_fail(WEFT_ERR_INPUT, "%s: entry %zu of jobs: %s", text->name, index + 1,
                             weft_error_text());
    }
    return WEFT_OK;
}
