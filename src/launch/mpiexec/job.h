// mpiexec decides all that concerns the job as a whole, from what its agents report (launch/agent).
//
//   job.c     judges how each rank ends, and ends the job
//   agents.c  gets an agent onto each host and into the tree, and has them start the ranks
//   moves.c   gets shims started for ranks that move
//   relay.c   writes the ranks' output
#pragma once

#include "base/base.h"
#include "launch/map/map.h"

// Its hosts are chosen before the job runs, and its ranks placed once all the agents are ready.
extern weft_job_map weft_job;

// The number by which messages call rank 0, which is another only under a stand-in.
extern int weft_first_rank;

typedef struct {
    int status;    // for mpiexec
    int last_exit; // the weft_exit_flags of the last rank to end, or WEFT_OF_PROXY if none has
} weft_job_outcome;

// Runs the job to its end. Fails only if it cannot begin.
int weft_job_run(bool spawned, weft_job_outcome *outcome);

// Ends the job, unless it is ending already.
WEFT_PRINTF(2) void weft_job_end(int status, const char *format, ...);

// The same for an error, with its message.
void weft_job_fail(int failure);

// Adds to the message with which the job has ended.
void weft_job_explain(const char *words);

bool weft_job_is_ending(void);
