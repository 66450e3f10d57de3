// What the sources of jobs share.
#pragma once

#include "fabric/text.h"
#include "plan/replay/trace.h"

// A job as a log gives it. What the log does not know is negative.
typedef struct {
    const char *id;
    double submit, wait, run, estimate, hosts, cores;
    const char *name;      // or NULL
    const char *host_list; // where it ran, or NULL
    const char *cluster;   // or NULL
    uint64_t application;  // for a job with no name; 0 if unknown
    bool cancelled;
} weft_job_record;

// Each record goes to one of these two.
int weft_trace_add(weft_trace *trace, const weft_job_record *record);
int weft_trace_skip(weft_trace *trace, weft_skip reason);

// Whether the log has had this run of a job already. Logs joined from several queries repeat jobs;
// a job that was requeued has another start.
bool weft_trace_repeats(weft_trace *trace, const weft_job_record *record);

// Once all jobs are read: settles cores_per_host, and leaves `cores` only in those that share.
void weft_trace_share_hosts(weft_trace *trace);

int weft_not_a_job(const char *id); // fails

// Reads a log of any format.
int weft_log_read(weft_trace *trace, weft_text *text);

// Their messages name the file.
int weft_sacct_json_read(weft_trace *trace, weft_text *text);
int weft_sacct_yaml_read(weft_trace *trace, weft_text *text);

// Each reads `line`, which has just been taken from the text, and all that follows it.
int weft_swf_read(weft_trace *trace, weft_text *text, char *line);
int weft_pbs_read(weft_trace *trace, weft_text *text, char *line);
int weft_sacct_read(weft_trace *trace, weft_text *text, char *line);

// How to read dates such as 01/02/2025, by the first in `text` that has only one reading; or NULL.
const char *weft_find_date_order(const char *text);

// Reads a date and time as seconds since 1970, by UTC's clock unless it names another. Returns
// NULL, or what is wrong with it.
const char *weft_scan_moment(const char *text, const char *order, double *seconds);

// If the line is a header of sacct, the first heading in it that matters; or else NULL.
const char *weft_find_sacct_header(const char *line);
bool weft_is_pbs_record(const char *line);

static inline bool weft_is_unfinished(const char *slurm_state) {
    return weft_word_among(slurm_state, "PENDING|RUNNING|SUSPENDED");
}

// Whether a line holds nothing but a spreadsheet's separators or Markdown's fence.
bool weft_is_empty_row(const char *line);

int weft_workload_generate(weft_trace *trace, const char *source);
