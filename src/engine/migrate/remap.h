// A rank that moves takes with it what it keeps in its host's shared memory: its windows, their
// locks, and what MPI_Alloc_mem has given. All of it keeps its address.
//
// For the journey it becomes private. From weft_remap_out until weft_remap_share has returned,
// nothing else may touch it, so the program's threads are frozen; these calls do not use malloc.
#pragma once

#include "base/error.h"

// Call it before the freeze, while the rank still knows the others on its host.
void weft_remap_prepare(void);

// All the movers finish each of these before any begins the next.
void weft_remap_out(void);
int weft_remap_in(void);    // after weft_host_join
int weft_remap_share(void); // after weft_host_find_members: shared windows, from their first ranks
