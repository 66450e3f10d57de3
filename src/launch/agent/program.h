// Turns a process into a rank of one of the job's programs.
#pragma once

#include "launch/options/options.h"

// Gives this process the environment that `program` is to see, with its MPI libraries redirected.
// Each call starts afresh from the environment that the first one found.
int weft_program_environment(const weft_program *program);
void weft_program_restore_environment(void);

// Enters the program's folder and executes it. Allocates nothing, so that it can follow vfork.
int weft_program_execute(const weft_program *program);
