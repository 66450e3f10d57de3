// Works out from a log how many cores a host has, and which jobs leave some of them to others.

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "fabric/text.h"
#include "plan/replay/formats.h"
#include "plan/replay/trace.h"

// Jobs also seem to overlap on a host when one is suspended, or the clocks go back. So what holds
// for less than this share of the hosts' busy time is ignored.
#define RARE 0.01

enum { MOST_CORES = 1 << 16 };

typedef struct {
    int jobs, cores;
    int lone_job; // the latest that found it empty
    double since;
} host_use;

typedef struct {
    double busy, shared; // host-seconds with a job, and with several
    double *by_cores;    // host-seconds with so many cores in use
    bool *overlapped;    // by job: it ran beside another
} history;

static void pass_time(history *past, host_use *host, double now) {
    double seconds = host->jobs ? now - host->since : 0;
    past->busy += seconds;
    past->shared += host->jobs > 1 ? seconds : 0;
    past->by_cores[WEFT_MIN(host->cores, MOST_CORES)] += seconds;
    host->since = now;
}

static void follow_hosts(const weft_trace *trace, history *past) {
    int count = (int)trace->stays.count;
    WEFT_SCOPED double *times = WEFT_NEW(double, 2 * count); // ends first, so that they win ties
    for (int i = 0; i < count; i++) {
        const weft_job *job = &trace->jobs.items[trace->stays.items[i].job];
        times[count + i] = job->submit + job->wait;
        times[i] = times[count + i] + job->run;
    }
    WEFT_SCOPED int *order = weft_order_by(times, 2 * count);
    WEFT_SCOPED host_use *hosts = WEFT_NEW(host_use, trace->host_names.count);
    for (int i = 0; i < 2 * count; i++) {
        bool starts = order[i] >= count;
        weft_stay stay = trace->stays.items[starts ? order[i] - count : order[i]];
        host_use *host = &hosts[stay.host];
        pass_time(past, host, times[order[i]]);
        if (starts && host->jobs)
            past->overlapped[stay.job] = past->overlapped[host->lone_job] = true;
        else if (starts)
            host->lone_job = stay.job;
        long cores = (starts ? 1L : -1L) * trace->jobs.items[stay.job].cores + host->cores;
        host->cores = (int)WEFT_MAX(WEFT_MIN(cores, INT32_MAX), 0);
        host->jobs += starts ? 1 : -1;
    }
}

static int cores_in_use(const history *past) {
    int cores = MOST_CORES;
    for (double above = 0; cores > 1; cores--) {
        above += past->by_cores[cores];
        if (above > RARE * past->busy)
            break;
    }
    return cores;
}

void weft_trace_share_hosts(weft_trace *trace) {
    WEFT_SCOPED double *by_cores = WEFT_NEW(double, MOST_CORES + 1);
    WEFT_SCOPED bool *overlapped = WEFT_NEW(bool, trace->jobs.count);
    history past = {.by_cores = by_cores, .overlapped = overlapped};
    follow_hosts(trace, &past);
    bool told = trace->cores_per_host, placed = trace->stays.count;
    if (!told) {
        trace->cores_per_host = cores_in_use(&past);
        for (size_t i = 0; i < trace->jobs.count; i++)
            trace->cores_per_host = WEFT_MAX(trace->cores_per_host, trace->jobs.items[i].cores);
    }
    bool shares = !trace->whole_hosts && (told || !placed || past.shared > RARE * past.busy);
    for (size_t i = 0; i < trace->jobs.count; i++) {
        weft_job *job = &trace->jobs.items[i];
        bool may_share = job->hosts == 1 || (placed ? overlapped[i] : told);
        if (!shares || !may_share || job->cores >= trace->cores_per_host)
            job->cores = 0;
        trace->sharing_jobs += job->cores > 0;
    }
    if (trace->sharing_jobs && !told)
        weft_assume(&trace->assumptions,
                    "jobs share hosts of %ld cores, the most that the log shows in use on one; "
                    "--cores-per-host or --whole-hosts says otherwise",
                    trace->cores_per_host);
}
