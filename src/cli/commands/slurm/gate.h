// How `weft enforce` steers Slurm's jobs, with nothing of its own to remember.
//
// Slurm's job_submit plug-in gives each new job the licence `weft`. Weft reserves all of those, so
// the job waits at a *gate*. The reservation is a *lease* of a few minutes, which Weft renews; if
// it does not, the gate opens by itself. To let a job through, Weft takes that licence off it, and
// *pins* it to hosts. The licence `weft_pin` marks such a job, so that the pin can be undone.
#pragma once

#include "base/array.h"
#include "cli/commands/slurm/listing.h"

// In the order of the number of weft_pin licences.
typedef enum {
    WEFT_PIN_NONE,      // the job is at the gate, or was never Weft's
    WEFT_PIN_EXCLUDED,  // its ExcNodeList is Weft's, and names all the other nodes
    WEFT_PIN_REQUIRED,  // its ReqNodeList is Weft's, since it excludes nodes of its own
    WEFT_PIN_UNTOUCHED, // it is through the gate, and both lists are its own
} weft_pin;

typedef struct {
    const json_t *row; // from squeue
    char id[48];       // for scontrol
    bool pending, gated;
    bool one_host;  // it cannot have more, or has never met the gate and needs no more
    bool exclusive; // it was submitted as sensitive, and so has its hosts to itself
    weft_pin pin;
    const char *pinned;              // the host list that Weft has set, or ""
    const char *required, *excluded; // the job's own host lists
} weft_slurm_job;

typedef struct {
    json_t *rows;
    WEFT_ARRAY(weft_slurm_job) jobs; // an array's waiting tasks are one job
} weft_slurm_queue;

// Free the queue whether this succeeds or not.
int weft_slurm_queue_read(weft_slurm_queue *queue);
void weft_slurm_queue_free(weft_slurm_queue *queue);

// Both fail if the job has started meanwhile. `list` is the value that the pin gives its host list.
int weft_gate_close(const weft_slurm_job *job);
int weft_gate_open(const weft_slurm_job *job, weft_pin pin, const char *list);

// Puts jobs of one host at the gate, or lets them through with no pin. A job that this fails for is
// met again in the next round.
void weft_gate_set_small(const weft_slurm_job *const *jobs, size_t count, bool closed);

// Undoes the pins of all waiting jobs, and counts those undone and those that are left.
int weft_gate_unpin_all(long *undone, long *left);

// Checks Slurm's configuration, and makes sure that no other `weft enforce` runs.
int weft_lease_prepare(void);

// Begins or renews the lease, and has Slurm undo the pins if it should run out.
int weft_lease_renew(int seconds);

int weft_lease_is_live(bool *live);
int weft_lease_end(void);
int weft_lease_clear_triggers(void);
