// How jobs communicate, which no log says. It is drawn for each application from the seed, so a job
// behaves alike under every policy and on every network.
#pragma once

#include "flow/traffic.h"
#include "plan/allocate.h"
#include "plan/replay/trace.h"

enum { WEFT_ALLTOALL, WEFT_STENCIL3D, WEFT_STENCIL2D, WEFT_RING, WEFT_JOB_PATTERNS };

extern const char *const weft_job_patterns[WEFT_JOB_PATTERNS];

typedef struct {
    uint64_t seed;
    double sensitive; // the share of the applications that are
    double share; // of their time that those spend communicating; the others spend a tenth of it
    int pattern;  // of every job, or -1 for a mixture
} weft_job_mix;

typedef struct {
    weft_class class;
    int pattern;
    double share;
} weft_behaviour;

weft_behaviour weft_job_behaviour(const weft_job_mix *mix, const weft_job *job);

// Replaces the messages of `traffic` with one exchange of the pattern.
int weft_job_traffic(int pattern, int ranks, weft_traffic *traffic);
