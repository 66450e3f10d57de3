// The jobs that wait, in groups that ask the allocator for the same thing. Backfill finds a group's
// first job that is short enough in logarithmic time, however long the queue has grown.
#pragma once

#include "base/array.h"
#include "plan/replay/behaviour.h"
#include "plan/replay/trace.h"

typedef struct {
    int hosts, cores; // that each job asks for
    int refused_at;   // one more than the jobs that had ended when the policy last refused it
    int *jobs, leaves;
    double *least; // a binary tree from [1] of the least estimate; INFINITY where none waits
} weft_job_group;

typedef struct {
    WEFT_ARRAY(weft_job_group) groups; // in order of rising size
    int *group, *place;                // by job
    int *by_kind;                      // the jobs, by size and class
} weft_job_queue;

weft_job_queue weft_job_queue_make(const weft_trace *trace, const weft_job_mix *mix);
void weft_job_queue_free(weft_job_queue *queue);

// An estimate of INFINITY takes the job out.
void weft_job_queue_set(weft_job_queue *queue, int job, double estimate);

// The group's first job whose estimate is at most `longest`, which is finite; or -1.
int weft_job_queue_first(const weft_job_queue *queue, int group, double longest);
