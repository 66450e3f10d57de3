// How jobs communicate, which no log says. It is drawn for each application from the seed, so a job
// behaves alike under every policy and on every network.
//
// A job computes, then exchanges its traffic, over and over. An exchange lasts as long as its
// slowest link needs. A link that other jobs keep busy for a share u of the time needs 1 + u times
// as long. Part of the exchange is spent waiting for small messages, and grows with the length of
// the routes too. Only the share of time spent communicating is stretched.
#pragma once

#include "base/array.h"
#include "fabric/route.h"
#include "flow/traffic.h"
#include "plan/allocate.h"
#include "plan/replay/trace.h"

enum {
    WEFT_JOB_ALLTOALL,
    WEFT_JOB_STENCIL3D,
    WEFT_JOB_STENCIL2D,
    WEFT_JOB_RING,
    WEFT_JOB_PATTERNS
};

extern const char *const weft_job_patterns[WEFT_JOB_PATTERNS];

// Seconds. A small message spends about a microsecond in the two hosts, and a switch with its cable
// adds about a tenth of that.
#define WEFT_HOST_LATENCY 1e-6
#define WEFT_LINK_LATENCY 1e-7

// The traffic that an application is known to have.
typedef struct {
    uint64_t application;
    weft_traffic traffic;
} weft_application_traffic;

typedef struct {
    uint64_t seed;
    double sensitive; // the share of the applications that are
    double share;   // of their time that those spend communicating; the others spend a tenth of it
    int pattern;    // of every job, or -1 for a mixture
    double small;   // of every job, or negative to draw it
    double latency; // of each link
    WEFT_ARRAY(weft_application_traffic) recordings;
} weft_job_mix;

typedef struct {
    weft_class class;
    int pattern;
    double share;   // of its time spent communicating, if only its adapters held it back
    double small;   // the share of that which it spends waiting for small messages
    double latency; // of each link
    const weft_traffic *recorded; // in place of the pattern, or NULL
} weft_behaviour;

weft_behaviour weft_job_behaviour(const weft_job_mix *mix, const weft_job *job);

// That of its pattern, or "recorded".
const char *weft_behaviour_name(weft_behaviour behaviour);

typedef struct {
    int link;
    double load; // the time that it needs for an exchange, over that of the job's busiest adapter
} weft_link_load;

// A placed job. All zeros is one that does not communicate.
typedef struct {
    weft_link_load *links; // those between switches that it uses; the caller frees them
    int count;
    double share;
    double duty;  // the share of time for which the job, when alone, keeps a link of load 1 busy
    double delay; // what the length of its routes adds to an exchange, in the units of a load
    double alone; // its slowdown with no other job
} weft_job_footprint;

// Rank r is on hosts[r]. `bytes` is room to work in: a zero for each link, before and after.
int weft_job_footprint_make(weft_router *router, weft_behaviour behaviour, const int *hosts,
                            int count, double *bytes, weft_job_footprint *footprint);

// Adds the job's loads, times `weight`, to an array by link.
void weft_job_footprint_add(const weft_job_footprint *footprint, double weight, double *by_link);

// A job's run time over its time alone under one switch. `busy` holds the loads of
// all the jobs, this one among them, each times its duty.
double weft_slowdown(const weft_job_footprint *footprint, const double *busy);
