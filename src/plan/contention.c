#include "plan/contention.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "fabric/route.h"

static const double noticeable = 1 + 1e-9; // a slowdown that is more than rounding

// How many times longer the job's slowest link needs for an exchange than its adapters do.
static double stretch_alone(const weft_job_footprint *footprint) {
    double stretch = 1;
    for (int i = 0; i < footprint->count; i++)
        stretch = fmax(stretch, footprint->links[i].load);
    return stretch;
}

// The job's slowdown if others keep one of its links busy for that share of the time.
static double slowdown_on(const weft_contender *job, double usual, double load, double others) {
    return 1 + job->footprint.share * fmax(load * (1 + others) - usual, 0) / job->alone;
}

static double busy_with_others(const weft_contention *study, const weft_contender *job,
                               weft_link_load use) {
    return study->busy[use.link] - job->footprint.duty * use.load;
}

static void list_users(weft_contention *study, int links) {
    WEFT_SCOPED weft_ints keys = {0};
    WEFT_SCOPED WEFT_ARRAY(weft_link_user) uses = {0};
    for (size_t job = 0; job < study->jobs.count; job++) {
        const weft_job_footprint *footprint = &study->jobs.items[job].footprint;
        for (int i = 0; i < footprint->count; i++) {
            WEFT_PUSH(keys, footprint->links[i].link);
            WEFT_PUSH(uses, (weft_link_user){(int)job, footprint->links[i].load});
        }
    }
    weft_buckets by_link = weft_buckets_make(keys.items, (int)keys.count, links);
    study->first = by_link.first;
    study->users = WEFT_NEW(weft_link_user, uses.count);
    for (size_t i = 0; i < uses.count; i++)
        study->users[i] = uses.items[by_link.items[i]];
    free(by_link.items);
}

static void find_slowdown(weft_contention *study, weft_contender *job) {
    double usual = stretch_alone(&job->footprint);
    job->slowdown = 1;
    job->worst_link = -1;
    for (int i = 0; i < job->footprint.count; i++) {
        weft_link_load use = job->footprint.links[i];
        double slowdown = slowdown_on(job, usual, use.load, busy_with_others(study, job, use));
        if (slowdown > noticeable)
            study->worst[use.link] = fmax(study->worst[use.link], slowdown);
        if (slowdown > job->slowdown * noticeable) {
            job->slowdown = slowdown;
            job->worst_link = use.link;
        }
    }
}

int weft_contention_study(weft_contention *study, const weft_fabric *fabric) {
    study->busy = WEFT_NEW(double, fabric->links);
    study->worst = WEFT_NEW(double, fabric->links);
    WEFT_SCOPED double *scratch = WEFT_NEW(double, fabric->links);
    weft_router *router = weft_router_make(fabric);
    int failure = WEFT_OK;
    for (size_t i = 0; !failure && i < study->jobs.count; i++) {
        weft_contender *job = &study->jobs.items[i];
        failure = weft_job_footprint_make(router, job->behaviour, job->hosts->items,
                                          (int)job->hosts->count, scratch, &job->footprint);
        job->alone = 1 + job->footprint.share * (stretch_alone(&job->footprint) - 1);
        weft_job_footprint_add(&job->footprint, job->footprint.duty, study->busy);
    }
    weft_router_free(router);
    WEFT_TRY(failure);
    list_users(study, fabric->links);
    for (size_t i = 0; i < study->jobs.count; i++)
        find_slowdown(study, &study->jobs.items[i]);
    return WEFT_OK;
}

static int compare_rivals(const void *one, const void *other) {
    const weft_rival *first = one, *second = other;
    if (first->slowdown != second->slowdown)
        return first->slowdown > second->slowdown ? -1 : 1;
    return first->links != second->links ? second->links - first->links : first->job - second->job;
}

weft_rivals weft_contention_rivals(const weft_contention *study, int victim) {
    const weft_contender *job = &study->jobs.items[victim];
    double usual = stretch_alone(&job->footprint);
    WEFT_SCOPED weft_rival *by_job = WEFT_NEW(weft_rival, study->jobs.count);
    for (int i = 0; i < job->footprint.count; i++) {
        weft_link_load use = job->footprint.links[i];
        if (slowdown_on(job, usual, use.load, busy_with_others(study, job, use)) <= noticeable)
            continue;
        for (int at = study->first[use.link]; at < study->first[use.link + 1]; at++) {
            weft_link_user user = study->users[at];
            weft_rival *rival = &by_job[user.job];
            double busy = study->jobs.items[user.job].footprint.duty * user.load;
            double slowdown = slowdown_on(job, usual, use.load, busy);
            if (slowdown > rival->slowdown * noticeable)
                *rival = (weft_rival){user.job, rival->links, use.link, slowdown};
            rival->links++;
        }
    }
    weft_rivals rivals = {0};
    for (int other = 0; other < (int)study->jobs.count; other++) {
        if (by_job[other].links && other != victim)
            WEFT_PUSH(rivals, by_job[other]);
    }
    if (rivals.count)
        qsort(rivals.items, rivals.count, sizeof *rivals.items, compare_rivals);
    return rivals;
}
