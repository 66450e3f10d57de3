// A job on this host, as its supervisor sees it.
#pragma once

#include "boot/wire.h"
#include "cli/mpiexec/guard.h"
#include "cli/mpiexec/options.h"

typedef struct {
    int number, program;
    pid_t process; // 0 unless it is running
    bool initialized, in_barrier, finalized;
    weft_pmi_stream stream; // its descriptor is -1 once closed
} weft_rank;

typedef struct {
    const weft_launch *launch;
    weft_supervision supervision;
    int events; // an epoll set, in which each rank's socket points to the rank

    weft_rank *ranks;
    int size, running, in_barrier; // how many ranks
    const weft_rank *absent;       // one that has ended, so that no barrier can be passed
    void *values;                  // the key-value space, a tree

    bool ending;       // the ranks have been told to stop
    uint64_t deadline; // when whatever still runs is killed; 0 for never
    int status;
    char message[1024]; // why the job ended early
} weft_job;

// Runs the job to its end, and returns mpiexec's exit status.
int weft_job_run(const weft_launch *launch, const weft_supervision *supervision);

// Ends the job, unless it is ending already.
WEFT_PRINTF(3) void weft_job_end(weft_job *job, int status, const char *format, ...);

// After a failure, some of the ranks may be running.
int weft_ranks_start(weft_job *job);

// Answers whatever PMI requests the rank has sent.
void weft_serve(weft_job *job, weft_rank *rank);

// Ends the job if ranks wait at a barrier for one that has gone.
void weft_check_barrier(weft_job *job);
