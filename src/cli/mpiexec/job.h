// A job on this host, as its supervisor sees it. The job has one world of ranks to begin with, and
// gains another for each spawn.
#pragma once

#include <sys/types.h>

#include "boot/wire.h"
#include "cli/mpiexec/guard.h"
#include "cli/mpiexec/options.h"

typedef struct weft_world weft_world;

typedef struct {
    weft_world *world;
    int number, program;
    pid_t process; // 0 unless it is running
    bool initialized, in_barrier, finalized;
    weft_pmi_stream stream; // its descriptor is -1 once closed
} weft_rank;

struct weft_world {
    weft_world *next;
    int number, size;
    int in_barrier;          // how many ranks
    const weft_rank *absent; // one that has ended, so that no barrier can be passed
    void *values;            // the key-value space, a tree
    weft_rank *ranks;
};

typedef struct {
    const weft_launch *launch;
    weft_supervision supervision;
    int events;         // an epoll set, in which each rank's socket points to the rank
    weft_world *worlds; // newest first
    int running;        // how many ranks

    bool ending;       // the ranks have been told to stop
    uint64_t deadline; // when whatever still runs is killed; 0 for never
    int status;
    char *message; // why the job ended early
} weft_job;

// Runs the job to its end, and returns mpiexec's exit status.
int weft_job_run(const weft_launch *launch, const weft_supervision *supervision);

// Ends the job, unless it is ending already. The message is about `rank`, if that is not NULL.
WEFT_PRINTF(4)
void weft_job_end(weft_job *job, int status, const weft_rank *rank, const char *format, ...);

// Adds a world and starts its ranks. After a failure, some of them may be running.
int weft_world_start(weft_job *job, const weft_launch *launch);

// Answers whatever PMI requests the rank has sent.
void weft_serve(weft_job *job, weft_rank *rank);

// Answers one, given without its newline.
int weft_serve_line(weft_job *job, weft_rank *rank, const char *line);

// Ends the job if ranks wait at a barrier for one that has gone.
void weft_check_barrier(weft_job *job, const weft_world *world);
