// Turning a process into a rank of one of the job's programs.
#pragma once

#include "cli/mpiexec/options.h"

// Gives this process the environment that `program` is to see, with its MPI libraries redirected.
// Each call starts afresh from the environment that the first one found.
int weft_program_environment(const weft_launch *launch, const weft_program *program);

// Where to look for the program, in order.
weft_words weft_program_places(const weft_program *program);

// Enters the program's folder and executes it. Returns only on failure, with errno set, and says
// whether it was the folder that failed. Allocates nothing, so that it can follow vfork.
bool weft_program_execute(const weft_program *program, const weft_words *places);

// The error for such a failure.
int weft_program_fail(const weft_program *program, bool in_folder, int error);

void weft_set_number(const char *variable, int value);
