#include "plan/replay/queue.h"

#include <math.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/order.h"

weft_job_queue weft_job_queue_make(const weft_trace *trace, const weft_job_mix *mix) {
    int jobs = (int)trace->jobs.count;
    weft_job_queue queue = {.group = WEFT_NEW(int, jobs), .place = WEFT_NEW(int, jobs)};
    WEFT_SCOPED double *kinds = WEFT_NEW(double, jobs);
    for (int i = 0; i < jobs; i++) {
        const weft_job *job = &trace->jobs.items[i];
        double size = (double)job->hosts * (double)trace->cores_per_host + job->cores;
        kinds[i] = 2 * size + weft_job_behaviour(mix, job).class;
    }
    queue.by_kind = weft_order_by(kinds, jobs);
    for (int first = 0, count; first < jobs; first += count) {
        int *alike = queue.by_kind + first;
        for (count = 1; first + count < jobs && kinds[alike[count]] == kinds[*alike];)
            count++;
        const weft_job *job = &trace->jobs.items[*alike];
        weft_job_group group = {job->hosts, job->cores, .jobs = alike, .leaves = 1};
        while (group.leaves < count)
            group.leaves *= 2;
        group.least = WEFT_NEW(double, 2 * group.leaves);
        for (int i = 0; i < 2 * group.leaves; i++)
            group.least[i] = INFINITY;
        for (int i = 0; i < count; i++) {
            queue.group[group.jobs[i]] = (int)queue.groups.count;
            queue.place[group.jobs[i]] = group.leaves + i;
        }
        WEFT_PUSH(queue.groups, group);
    }
    return queue;
}

void weft_job_queue_free(weft_job_queue *queue) {
    for (size_t i = 0; i < queue->groups.count; i++)
        free(queue->groups.items[i].least);
    free(queue->groups.items);
    free(queue->group);
    free(queue->place);
    free(queue->by_kind);
}

void weft_job_queue_set(weft_job_queue *queue, int job, double estimate) {
    double *least = queue->groups.items[queue->group[job]].least;
    least[queue->place[job]] = estimate;
    for (int at = queue->place[job] / 2; at; at /= 2)
        least[at] = WEFT_MIN(least[2 * at], least[2 * at + 1]);
}

int weft_job_queue_first(const weft_job_queue *queue, int group, double longest) {
    const weft_job_group *tree = &queue->groups.items[group];
    if (tree->least[1] > longest)
        return -1;
    int at = 1;
    while (at < tree->leaves)
        at = 2 * at + (tree->least[2 * at] > longest);
    return tree->jobs[at - tree->leaves];
}
