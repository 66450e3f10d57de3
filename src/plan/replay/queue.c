#include "plan/replay/queue.h"

// Numbers the kinds of request that occur.
static void group_jobs(weft_queue *queue, const weft_trace *trace, const weft_job_mix *mix) {
    int kinds = 2 * (trace->hosts + 1), *number = WEFT_NEW(int, kinds);
    for (size_t i = 0; i < trace->jobs.count; i++) {
        const weft_job *job = &trace->jobs.items[i];
        queue->group[i] = 2 * job->hosts + (weft_job_behaviour(mix, job).class == WEFT_SENSITIVE);
        number[queue->group[i]] = 1;
    }
    for (int kind = 0; kind < kinds; kind++)
        number[kind] = number[kind] ? queue->groups++ : -1;
    for (size_t i = 0; i < trace->jobs.count; i++)
        queue->group[i] = number[queue->group[i]];
    free(number);
}

weft_queue weft_queue_make(const weft_trace *trace, const weft_job_mix *mix) {
    int jobs = (int)trace->jobs.count;
    weft_queue queue = {.group = WEFT_NEW(int, jobs), .place = WEFT_NEW(int, jobs)};
    group_jobs(&queue, trace, mix);
    queue.members = weft_buckets_make(queue.group, jobs, queue.groups);
    queue.trees = WEFT_NEW(struct weft_queue_tree, queue.groups);
    for (int group = 0; group < queue.groups; group++) {
        const int *members = queue.members.items + queue.members.first[group];
        int count = queue.members.first[group + 1] - queue.members.first[group], leaves = 1;
        while (leaves < count)
            leaves *= 2;
        double *least = WEFT_NEW(double, 2 * leaves);
        for (int i = 0; i < 2 * leaves; i++)
            least[i] = INFINITY;
        for (int i = 0; i < count; i++)
            queue.place[members[i]] = leaves + i;
        queue.trees[group] =
            (struct weft_queue_tree){trace->jobs.items[members[0]].hosts, leaves, least};
    }
    return queue;
}

void weft_queue_free(weft_queue *queue) {
    for (int group = 0; group < queue->groups; group++)
        free(queue->trees[group].least);
    free(queue->trees);
    free(queue->group);
    free(queue->place);
    weft_buckets_free(&queue->members);
}

void weft_queue_set(weft_queue *queue, int job, double estimate) {
    double *least = queue->trees[queue->group[job]].least;
    least[queue->place[job]] = estimate;
    for (int at = queue->place[job] / 2; at; at /= 2)
        least[at] = WEFT_MIN(least[2 * at], least[2 * at + 1]);
}

int weft_queue_first(const weft_queue *queue, int group, double longest) {
    const struct weft_queue_tree *tree = &queue->trees[group];
    if (tree->least[1] > longest)
        return -1;
    int at = 1;
    while (at < tree->leaves)
        at = 2 * at + (tree->least[2 * at] > longest);
    return queue->members.items[queue->members.first[group] + at - tree->leaves];
}
