// Starting another job from a rank. Under every launcher the rank runs Weft's own mpiexec, whose
// standard input is then a socket to the rank: mpiexec ends the job if it hangs up, and writes the
// job's exit status to it as one byte.
#pragma once

#include <sys/types.h>

#include "base/words.h"

// The first word of such an mpiexec's command line.
#define WEFT_SPAWNED "--weft-spawned"

// Comes between the programs in a command line that Weft writes, where `:` may be an argument.
#define WEFT_NEXT_PROGRAM "--weft-next-program"

typedef struct {
    pid_t launcher;
    int socket; // readable once the job has ended
} weft_spawned_job;

// `programs` is a command line for mpiexec. Its ranks find `parent` in WEFT_PARENT.
int weft_boot_spawn(const weft_words *programs, const char *parent, weft_spawned_job *job);

// Waits for the job to end, closes the socket, and returns the exit status.
int weft_spawned_job_wait(const weft_spawned_job *job);

// Or else keeps it, to be reaped once it has ended. Neither of these blocks.
void weft_spawned_job_keep(const weft_spawned_job *job);
void weft_spawned_jobs_reap(void);

// Makes this process wait for the jobs that it has kept when it exits, rather than end them.
void weft_spawned_jobs_wait_at_exit(void);
