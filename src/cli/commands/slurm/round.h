// One round of `weft enforce`: reads Slurm's queue, books hosts for the jobs at its front, and
// changes those whose pins differ from that.
#pragma once

#include "cli/commands/slurm/cluster.h"
#include "plan/allocate.h"
#include "plan/calendar.h"

typedef struct {
    const weft_fabric *fabric;
    weft_calendar *calendar;
    bool separates;         // as the policy says
    weft_class usual_class; // of a job that gives none
    double patience;        // seconds for which Slurm may leave a job waiting on idle hosts
    json_t *stalled;        // by id of such a job: when that runs out
    json_t *refused;        // has the id of each waiting job whose pin Slurm would not have
    long changes;           // made to jobs so far
} weft_enforcer;

// Fails with WEFT_ERR_PENDING if the queue changed under it; the next round will then do.
int weft_enforce_round(weft_enforcer *enforcer);
