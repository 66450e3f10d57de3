// Makes sure that a job leaves no process behind, whoever is killed and however.
//
// mpiexec is two processes. The one that the user started, the guard, only passes on signals and a
// terminal's input. Its child, the supervisor, runs the job. Each adopts the orphans beneath it and
// watches the other, so that the survivor can end every descendant.
#pragma once

#include <sys/types.h>

#include "base/error.h"

typedef struct {
    int signals; // a signalfd with SIGCHLD and the signals to pass on to the ranks
    int guard;   // hangs up when the guard dies
    int input;   // standard input, for the rank that reads it
    pid_t guard_process;
} weft_supervision;

// Returns in the supervisor alone. The guard exits with the supervisor's status. If the job is
// `spawned`, the guard also keeps in touch with the spawner, as boot/spawn.h describes.
int weft_guard_start(bool spawned, weft_supervision *supervision);

// Every signal that mpiexec sends goes through here. It sends none, and returns false, unless the
// kernel confirms that `child` is a child of this process. The group is the one that `child` leads.
bool weft_signal_child(pid_t child, bool with_group, int signal);

// Kills and reaps this process's descendants, if they are all the job's.
void weft_kill_descendants(void);
