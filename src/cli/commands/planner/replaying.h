// What `weft replay` shares with its page and with `weft compare`: its options and its report.
#pragma once

#include <stdio.h>

#include "cli/commands/planner/job_mix.h"
#include "cli/commands/planner/network.h"
#include "plan/replay/replay.h"
#include "plan/replay/trace.h"

// clang-format off
#define WEFT_REPLAY_OPTIONS                                                                        \
    {"queue", "NAME", "fcfs, or easy for backfill (easy)"},                                        \
    WEFT_JOB_MIX_OPTIONS,                                                                          \
    {"seed", "N", "of everything that is drawn at random (1)"},                                    \
    {"seeds", "N", "replay with N seeds, to show the noise (up to 5; 1 with --seed)"},             \
    {"load", "LOAD", "move the submissions so that they offer this load (as in TRACE)"},           \
    {"cores-per-host", "N", "jobs with fewer may share a host (from the log)"},                    \
    {"whole-hosts", NULL, "no jobs share a host"},                                                 \
    {"columns", "A,B", "the columns of sacct's output, if it has no header"},                      \
    {"hosts", "HOSTLIST", "the hosts that run jobs, or a file of them (all)"},                     \
    {"threads", "N", "replays to run at once (one for each processor)"},                           \
    WEFT_FABRIC_OPTIONS
// clang-format on

#define WEFT_SPREAD_KEY                                                                            \
    "In brackets: the least and greatest change over the seeds. ~ marks noise: the seeds "         \
    "disagree."

// Adds the first seed's measures to a row of `policies`, and `over_seeds`. The arrays are by seed.
void weft_put_measures(json_t *row, const weft_measures *own, const weft_measures *baseline,
                       size_t seeds);
void weft_put_logged(json_t *result, const weft_trace *trace);

// A figure from such a row's `over_seeds`, or NAN.
double weft_over_seeds(const json_t *row, const char *measure, const char *key);

// Such as "+2.0% (-1.1 to +4.0) ~". The caller frees it.
char *weft_describe_change(const json_t *row, const char *measure, bool with_spread);

void weft_show_replays(const json_t *result);

// The CSV file of jobs.
void weft_write_jobs_heading(FILE *stream);
void weft_write_jobs(FILE *stream, size_t fabric, const weft_replay *replay);
