// The state of MPI in this process.
#pragma once

#include "mpi/entry/handle.h"

// This process's rank in its job, or -1 before it has joined.
extern int weft_process_rank;

// Holds the attributes that MPI defines for communicators.
extern weft_owner weft_environment;

// The name of the error handler that the launcher asked for, or of the default.
const char *weft_initial_errhandler(void);

// Ends the whole job.
_Noreturn void weft_abort(int status);

// Has `hook` called, latest first, when the program has finished with MPI and before the engine
// stops. A hook that is already registered is not added again.
void weft_at_finalize(int (*hook)(void));

// Joining and leaving the job, for MPI_Init and for each session. `level` is of thread support.
int weft_process_join(int level, bool session);
int weft_process_leave(void);

// Gives an info object those keys of MPI_INFO_ENV that are known before MPI starts.
void weft_describe_launch(struct weft_info *info, int count, char *const *arguments);

const char *weft_thread_level_name(int level);

// MPI_UNIVERSE_SIZE: what the launcher says, or else the world's size.
int weft_universe_size(void);
