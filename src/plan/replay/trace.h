// The jobs to replay, from a log or a generator. Every record of a log becomes a job, or is counted
// under the reason why it does not.
#pragma once

#include "base/array.h"
#include "fabric/text.h"

enum { WEFT_MAX_JOBS = 10000000, WEFT_JOB_ID_BYTES = 24 };

#define WEFT_MAX_TRACE_SECONDS 1e12

typedef struct {
    double submit;        // seconds after the first job's
    double run;           // on a network that never blocks; above 0
    double estimate;      // what the queue is told; at least `run`
    uint64_t application; // the same for jobs that run the same program
    int hosts;
    char id[WEFT_JOB_ID_BYTES]; // a digit, then digits, '_' and '+'
} weft_job;

typedef enum {
    WEFT_SKIP_CANCELLED,
    WEFT_SKIP_TOO_LARGE,
    WEFT_SKIP_NO_RUN_TIME,
    WEFT_SKIP_NO_SIZE,
    WEFT_SKIP_NO_SUBMIT_TIME,
    WEFT_SKIP_UNFINISHED,
    WEFT_SKIP_DUPLICATE,
    WEFT_SKIP_STEP,
    WEFT_SKIP_REASONS
} weft_skip;

extern const char *const weft_skip_names[WEFT_SKIP_REASONS];

// The caller fills the first group, and leaves the rest zero.
typedef struct {
    int hosts;           // a job that needs more is skipped
    long cores_per_host; // 0 to take it from the log, or else be 1
    const char *columns; // the names of the columns of sacct output that has no header, or NULL
    uint64_t seed;       // of a generator whose recipe gives none

    const char *format;
    WEFT_ARRAY(weft_job) jobs; // in order of submission
    long records, skipped[WEFT_SKIP_REASONS];
} weft_trace;

// `source` is a recipe such as synthetic:jobs=1000, or the name of a file, which may be gzipped.
// Free the trace whether these succeed or not. It may have no jobs.
int weft_trace_open(weft_trace *trace, const char *source);
int weft_trace_read(weft_trace *trace, weft_text *text);
void weft_trace_free(weft_trace *trace);

double weft_trace_host_seconds(const weft_trace *trace);

// The jobs' work over what the hosts could do from the first submission to the last; 0 if all the
// jobs come at once.
double weft_trace_load(const weft_trace *trace);

// Stretches or squeezes the times of submission, to whole seconds, so that the load is as given.
void weft_trace_set_load(weft_trace *trace, double load);
