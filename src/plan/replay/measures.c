#include <math.h>

#include "base/base.h"
#include "plan/allocate.h"
#include "plan/replay/behaviour.h"
#include "plan/replay/replay.h"
#include "plan/replay/trace.h"

enum { SHORT_JOB_SECONDS = 10 }; // the usual bound of bounded slowdown

weft_measures weft_replay_measures(const weft_replay *replay) {
    weft_measures out = {0};
    double held = 0, count = (double)replay->trace->jobs.count;
    double excesses = 0, squares = 0, sensitive_excesses = 0; // of the stretch over 1
    double interference = 0;
    int parallel = 0, sensitive = 0;
    for (size_t i = 0; i < replay->trace->jobs.count; i++) {
        const weft_job *job = &replay->trace->jobs.items[i];
        weft_job_times times = replay->times[i];
        double wait = times.start - job->submit, turnaround = times.end - job->submit;
        out.makespan = fmax(out.makespan, times.end);
        out.max_wait = fmax(out.max_wait, wait);
        out.mean_wait += wait;
        out.mean_turnaround += turnaround;
        out.bounded_slowdown += fmax(turnaround / fmax(job->run, SHORT_JOB_SECONDS), 1);
        held += (times.end - times.start) * weft_job_size(replay->trace, job);
        double excess = job->hosts > 1 ? weft_replay_stretch(replay, (int)i) - 1 : 0;
        bool minds = weft_job_behaviour(&replay->mix, job).class == WEFT_SENSITIVE;
        parallel += job->hosts > 1;
        sensitive += minds;
        excesses += excess;
        squares += excess * excess;
        sensitive_excesses += minds ? excess : 0;
        interference += minds ? (1 + excess) / times.alone - 1 : 0;
    }
    out.mean_wait /= count;
    out.mean_turnaround /= count;
    out.bounded_slowdown /= count;
    double capacity = out.makespan * (double)replay->hosts.count;
    out.utilization = held / capacity;
    out.useful_utilization = weft_trace_host_seconds(replay->trace) / capacity;
    out.fragmentation = replay->refused / capacity;
    parallel = WEFT_MAX(parallel, 1);
    double mean = excesses / parallel;
    out.mean_hops = replay->hops / parallel;
    out.stretch = 1 + mean;
    out.sensitive_stretch = 1 + sensitive_excesses / WEFT_MAX(sensitive, 1);
    out.sensitive_interference = 1 + interference / WEFT_MAX(sensitive, 1);
    out.variability = sqrt(fmax(squares / parallel - mean * mean, 0)) / out.stretch;
    return out;
}
