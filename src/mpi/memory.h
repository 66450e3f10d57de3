// The hints about memory, which several sorts of object take or report.
#pragma once

#include "mpi/info.h"

// The hint mpi_minimum_memory_alignment: a power of two, or zero if it is not given.
int weft_take_alignment(const weft_info *info, size_t *alignment);

// Adds mpi_memory_alloc_kinds, the kinds of memory that Weft accepts.
void weft_give_memory_kinds(weft_info *info);

// Copies mpi_assert_memory_alloc_kinds to `kept`, unless it names any others.
void weft_keep_memory_kinds(const weft_info *info, weft_info *kept);
