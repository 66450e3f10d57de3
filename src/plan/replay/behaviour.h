// How jobs communicate, which no log says. It is drawn for each application from the seed, so a job
// behaves alike under every policy and on every network.
//
// A job computes, then exchanges its traffic, over and over. An exchange lasts as long as its
// slowest link needs. A link that other jobs keep busy for a share u of the time needs 1 + u times
// as long. Only the share of time spent communicating is stretched.
#pragma once

#include "fabric/route.h"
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
    double share; // of its time spent communicating, if only its adapters held it back
} weft_behaviour;

weft_behaviour weft_job_behaviour(const weft_job_mix *mix, const weft_job *job);

typedef struct {
    int link;
    double load; // the time that it needs for an exchange, over that of the job's busiest adapter
} weft_link_load;

// A placed job. All zeros is one that does not communicate.
typedef struct {
    weft_link_load *links; // those between switches that it uses; the caller frees them
    int count;
    double share;
    double duty; // the share of time for which the job, when alone, keeps a link of load 1 busy
} weft_job_footprint;

// Rank r is on hosts[r]. `bytes` is room to work in: a zero for each link, before and after.
int weft_job_footprint_make(weft_router *router, weft_behaviour behaviour, const int *hosts,
                            int count, double *bytes, weft_job_footprint *footprint);

// Adds the job's loads, times `weight`, to an array by link.
void weft_job_footprint_add(const weft_job_footprint *footprint, double weight, double *by_link);

// A job's run time over its time alone on a network that never blocks. `busy` holds the loads of
// all the jobs, this one among them, each times its duty.
double weft_slowdown(const weft_job_footprint *footprint, const double *busy);
