// Runs a trace on a network under an allocation policy. A job's speed is worked out afresh whenever
// a job starts or ends. The result depends only on what is given, and replays share nothing that
// changes, so each may have a thread.
#pragma once

#include <stdatomic.h>

#include "base/array.h"
#include "plan/allocate.h"
#include "plan/replay/behaviour.h"
#include "plan/replay/trace.h"

typedef struct {
    double start, end;
    double alone; // its slowdown on the same hosts, if no other job ran
} weft_job_times;

// Consecutive hosts of one job.
typedef struct {
    int job, first, count;
} weft_strip;

typedef struct {
    const weft_fabric *fabric;
    weft_ints hosts; // those that jobs may use, in rising order
    const weft_trace *trace;
    const weft_allocation_policy *policy;
    weft_job_mix mix;
    bool backfill;
    bool charted; // the strips are wanted

    atomic_int ended; // jobs so far; only a hint to other threads, so its order is relaxed
    weft_job_times *times;
    double *link_seconds; // by link between switches: how long it carried data
    double refused;       // host-seconds idle while the first job waited though enough were free
    double hops;          // the sum, over jobs, of the mean length of a route within each
    WEFT_ARRAY(weft_strip) strips; // of every job, if the replay is charted
} weft_replay;

// The caller fills the first group. Free the replay whether this succeeds or not.
int weft_replay_run(weft_replay *replay);
void weft_replay_free(weft_replay *replay);

// Leaves in `hosts`, in rising order and once each, those of them in the connected part of the
// network that has the most.
void weft_keep_connected(const weft_fabric *fabric, weft_ints *hosts);

// docs/replay.md defines them. The last five are over the jobs of more than one host.
// clang-format off
#define WEFT_MEASURES(X)                                                                           \
    X(makespan) X(mean_wait) X(max_wait) X(mean_turnaround) X(bounded_slowdown) X(utilization)     \
    X(useful_utilization) X(fragmentation) X(mean_hops) X(stretch) X(sensitive_stretch)            \
    X(sensitive_interference) X(variability)
// clang-format on

typedef struct {
#define X(name) double name;
    WEFT_MEASURES(X)
#undef X
} weft_measures;

weft_measures weft_replay_measures(const weft_replay *replay);

// A job's run time over its time in the trace.
static inline double weft_replay_stretch(const weft_replay *replay, int job) {
    return (replay->times[job].end - replay->times[job].start) / replay->trace->jobs.items[job].run;
}
