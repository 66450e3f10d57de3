// The hints of MPI_Comm_spawn: the standard's, and those of MPICH and Open MPI.
#pragma once

#include "base/words.h"
#include "mpi/info.h"

// Adds the options of mpiexec that do what the hints ask, as words for the caller to free.
void weft_add_spawn_options(weft_words *options, const weft_info *info);
