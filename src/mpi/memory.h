// What MPI_Alloc_mem shares with the calls that allocate windows.
#pragma once

#include "mpi/info.h"

// The hint mpi_minimum_memory_alignment: a power of two, or zero if it is not given.
int weft_take_alignment(const weft_info *info, size_t *alignment);
