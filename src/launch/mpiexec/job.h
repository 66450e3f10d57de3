// A job on this host. It leaves no process behind, whoever is killed and however.
//
// mpiexec is two processes. The one that the user started, the guard, only passes on signals and a
// terminal's input. Its child, the supervisor, runs the job. Each adopts the orphans beneath it and
// watches the other, so that the survivor can end every descendant.
#pragma once

#include <sys/types.h>

#include "base/base.h"
#include "base/names.h"
#include "base/processors.h"
#include "base/words.h"
#include "boot/wire.h"
#include "launch/map/map.h"
#include "launch/mpiexec/launch.h"

typedef struct {
    int number, program;
    pid_t process; // 0 unless it is running
    bool initialized, in_barrier, finalized;
    weft_pmi_stream stream; // its descriptor is -1 once closed
} weft_rank;

// As the supervisor sees it.
extern struct weft_run {
    pid_t guard;
    int signals; // a signalfd with SIGCHLD and the signals to pass on to the ranks
    int input;   // standard input, for the rank that reads it
    int events;  // an epoll set, in which each rank's socket points to the rank

    weft_job_map map;
    weft_rank *ranks;
    int started, running, in_barrier; // how many ranks
    const weft_rank *absent;          // one that has ended, so that no barrier can be passed
    weft_names keys;                  // that the ranks have put
    weft_words values;                // for each

    bool ending;        // the ranks have been told to stop
    uint64_t deadline;  // when whatever still runs is killed; 0 for never
    int status;         // for mpiexec to exit with
    char message[1024]; // why the job ended early
} weft_run;

// Returns in the supervisor alone. The guard exits with the supervisor's status. If the job is
// `spawned`, the guard also keeps in touch with the spawner, as boot/spawn.h describes.
int weft_guard_start(bool spawned);

// Has this process killed when its parent dies, or ends it if that has happened already.
void weft_die_with(pid_t parent);

// Every signal that mpiexec sends goes through here. It sends none, and returns false, unless the
// kernel confirms that `child` is a child of this process. The group is the one that `child` leads.
bool weft_signal_child(pid_t child, bool with_group, int signal);

// Kills and reaps this process's descendants, if they are all the job's.
void weft_kill_descendants(void);

// Runs the job to its end. Fails only if it cannot begin.
int weft_supervise(void);

// Ends the job, unless it is ending already.
WEFT_PRINTF(2) void weft_run_end(int status, const char *format, ...);

// After a failure, some of the ranks may be running.
int weft_ranks_start(void);

// Answers whatever PMI requests the rank has sent.
void weft_serve(weft_rank *rank);

// Ends the job if ranks wait at a barrier for one that has gone.
void weft_check_barrier(void);

// Starts to copy the ranks' output to mpiexec's own.
int weft_relay_start(void);

// Takes over the reading end of a pipe. Its lines go to `target` (1 or 2), after the number `label`
// unless that is negative.
void weft_relay_add(int source, int target, int label);

// Returns when everything written so far has been copied. Fails if some could not be.
int weft_relay_finish(void);
