// An agent leaves no process behind, whoever is killed and however.
//
// It is two processes. The one that was started, the guard, only passes on signals and a terminal's
// input. Its child, the supervisor, does the work. Each adopts the orphans beneath it and watches
// the other, so that the survivor can end every descendant.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// As the supervisor sees it.
extern struct weft_guard {
    pid_t process;
    int signals; // a signalfd with SIGCHLD, which also comes if the guard dies, and those to pass
                 // on
    int input;   // standard input, for the rank that reads it
} weft_guard;

// Returns in the supervisor alone. The guard exits with the supervisor's status. If the job is
// `spawned`, the guard also keeps in touch with the spawner, as boot/spawn.h describes.
int weft_guard_start(bool spawned);

// Has this process killed when its parent dies, or ends it if that has happened already.
void weft_die_with(pid_t parent);

// Every signal that an agent sends goes through these. They send none, and return false, unless the
// kernel confirms that the process, or one in the group, is a child of this one.
bool weft_signal_child(pid_t child, int signal);
bool weft_signal_group(pid_t group, int signal);
bool weft_has_child_in_group(pid_t group);

// Whether a signal came from the process that runs a step of Slurm's.
bool weft_is_slurm(pid_t sender);

// Kills and reaps this process's descendants, if they are all the job's. `is_spared` may be NULL.
void weft_kill_descendants(bool (*is_spared)(pid_t child));

// Has a thread copy from one descriptor to the other, and close that at the end. Once a process.
void weft_copy_input(int source, int sink);
