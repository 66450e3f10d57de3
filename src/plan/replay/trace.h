// The jobs to replay, from a log or a generator. Every record of a log becomes a job, or is counted
// under the reason why it does not.
#pragma once

#include "base/array.h"
#include "base/names.h"
#include "fabric/text.h"

enum { WEFT_MAX_JOBS = 10000000, WEFT_JOB_ID_BYTES = 24 };

#define WEFT_MAX_TRACE_SECONDS 1e12

typedef struct {
    double submit;        // seconds after the first job's
    double run;           // on a network that never blocks; above 0
    double estimate;      // what the queue is told; at least `run`
    double wait;          // as logged; negative if the log does not say
    uint64_t application; // the same for jobs that run the same program
    int hosts;
    int cores; // on each of its hosts, if it shares them with other jobs; or else 0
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

// What the log itself says of the jobs that are replayed. The waits are NAN if it gives none.
typedef struct {
    int hosts; // of the logged machine, or else of the replay; 0 for a generated workload
    double makespan, mean_wait, max_wait, mean_turnaround, utilization;
} weft_logged;

// A job on one of the hosts that the log names.
typedef struct {
    int job, host;
} weft_stay;

// The caller fills the first group, and leaves the rest zero.
typedef struct {
    int hosts;           // a job that needs more is skipped
    long cores_per_host; // 0 to take it from the log, or else be 1
    bool whole_hosts;    // no jobs share a host
    const char *columns; // the names of the columns of sacct output that has no header, or NULL
    uint64_t seed;       // of a generator whose recipe gives none

    const char *format;
    WEFT_ARRAY(weft_job) jobs; // in order of submission
    long records, skipped[WEFT_SKIP_REASONS];
    long sharing_jobs;
    weft_logged logged;
    weft_names applications, assumptions;

    // Only while the log is read.
    weft_names host_names, seen, clusters;
    WEFT_ARRAY(weft_stay) stays;
} weft_trace;

// `source` is a recipe such as synthetic:jobs=1000, or the name of a file, which may be gzipped.
// Free the trace whether these succeed or not. It may have no jobs.
int weft_trace_open(weft_trace *trace, const char *source);
int weft_trace_read(weft_trace *trace, weft_text *text);
void weft_trace_free(weft_trace *trace);

// Finds an application by its jobs' name, or in SWF by the executable's number.
bool weft_trace_application(const weft_trace *trace, const char *name, uint64_t *application);

// The hosts that a job takes, in which a shared one counts for the job's share of its cores.
static inline double weft_job_size(const weft_trace *trace, const weft_job *job) {
    return job->cores ? (double)job->hosts * job->cores / (double)trace->cores_per_host
                      : job->hosts;
}

double weft_trace_host_seconds(const weft_trace *trace);

// The jobs' work over what the hosts could do from the first submission to the last; 0 if all the
// jobs come at once.
double weft_trace_load(const weft_trace *trace);

// Stretches or squeezes the times of submission, to whole seconds, so that the load is as given.
void weft_trace_set_load(weft_trace *trace, double load);
