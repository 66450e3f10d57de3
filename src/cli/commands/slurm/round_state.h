// What the steps of a round share.
#pragma once

#include "base/array.h"
#include "cli/commands/slurm/cluster.h"
#include "cli/commands/slurm/gate.h"
#include "cli/commands/slurm/listing.h"
#include "cli/commands/slurm/round.h"
#include "plan/allocate.h"

typedef struct {
    weft_slurm_job job;
    bool eligible; // only the gate or the lack of nodes holds it back
    bool limited;  // an account's or QOS's limit does, which Slurm tests only past the gate
    bool reserved; // it runs in a reservation
    bool behind;   // it has one host, and could delay a job before it that has no pin
    long tier, priority, number, order;
    weft_pin pin; // that it should have; none keeps it at the gate
    bool due;     // its hosts are free now
    char *list;   // for that pin
    char *hosts;  // for the log
} candidate;

typedef struct {
    weft_enforcer *enforcer;
    weft_slurm_queue queue;
    weft_cluster cluster;
    WEFT_ARRAY(candidate) candidates;
    weft_job_fit fit;
    int booked_ahead;
    double *deadlines; // by partition: when the first job in it that has no pin should start
} round_state;

static inline bool is_heterogeneous(const weft_slurm_job *job) {
    return *weft_field(job->row, "HetJobID");
}

// The parts of a heterogeneous job start together, so they could not be kept apart.
static inline weft_class class_of(const round_state *round, const weft_slurm_job *job) {
    if (is_heterogeneous(job))
        return WEFT_INSENSITIVE;
    if (job->exclusive)
        return WEFT_SENSITIVE;
    return weft_comment_class(weft_field(job->row, "Comment"), round->enforcer->usual_class);
}

static inline bool asks_for(const round_state *round, const weft_slurm_job *job, size_t partition) {
    return weft_list_has(weft_field(job->row, "Partition"),
                         round->cluster.partition_names.items[partition]);
}

// Lists the waiting jobs; and once the cluster has been read, sorts them as Slurm would.
void weft_list_candidates(round_state *round);
void weft_sort_candidates(round_state *round);

// Changes the jobs that differ from the plan.
int weft_apply_plan(round_state *round);

// Gives up pinning the jobs that Slurm has long failed to start on idle hosts.
void weft_find_stalled(round_state *round);
