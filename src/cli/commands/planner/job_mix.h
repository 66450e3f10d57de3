// The options that say how the jobs of a replay communicate.
#pragma once

#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "plan/replay/behaviour.h"
#include "plan/replay/trace.h"

// clang-format off
#define WEFT_JOB_MIX_OPTIONS                                                                       \
    {"share", "SHARE", "of its time that a sensitive job communicates; 0 for none (0.3)"},         \
    {"sensitive", "SHARE", "of the applications that are sensitive (0.5)"},                        \
    {"pattern", "NAME", "alltoall, stencil3d, stencil2d or ring for every job (a mixture)"},       \
    {"small", "SHARE", "of communication that waits for small messages (drawn from 0 to 1)"},      \
    {"traffic", "APP=FILE,...", "recorded traffic for applications, in place of a pattern"}
// clang-format on

// Reads those options but `traffic`, and `latency`. It leaves the seed alone.
int weft_read_job_mix(const weft_arguments *arguments, weft_job_mix *mix);

// Reads `traffic`, once the trace is open. A file that names hosts names those of `fabric`.
int weft_read_recordings(const weft_arguments *arguments, const weft_trace *trace,
                         const weft_fabric *fabric, weft_job_mix *mix, json_t *result);
