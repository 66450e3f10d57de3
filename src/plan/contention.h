// Which of some running jobs slow each other, and on which links, by the model of a replay.
#pragma once

#include "base/array.h"
#include "plan/replay/behaviour.h"

typedef struct {
    const weft_ints *hosts;
    weft_behaviour behaviour;

    weft_job_footprint footprint;
    double alone;    // its run time on these hosts, over that on a network that never blocks
    double slowdown; // its run time beside the others, over that alone
    int worst_link;  // on which they slow it most, or -1
} weft_contender;

typedef struct {
    int job;
    double load;
} weft_link_user;

// The caller fills `jobs`, and of each the first group.
typedef struct {
    WEFT_ARRAY(weft_contender) jobs;

    double *busy;  // by link: the sum of the shares of time for which each job alone would use it
    double *worst; // by link: the greatest slowdown that it gives any job, or 0
    int *first;    // by link, and one more: where its users begin
    weft_link_user *users;
} weft_contention;

int weft_contention_study(weft_contention *study, const weft_fabric *fabric);

// Another job on the links that slow one down.
typedef struct {
    int job, links, worst_link;
    double slowdown; // if it were the only other job
} weft_rival;

typedef WEFT_ARRAY(weft_rival) weft_rivals;

// The worst come first. The caller frees them.
weft_rivals weft_contention_rivals(const weft_contention *study, int victim);
