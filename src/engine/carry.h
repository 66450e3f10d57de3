// A rank that moves takes with it what it keeps in its host's shared memory: its windows, their
// locks, and what MPI_Alloc_mem has given. All of it keeps its address.
//
// For the journey it becomes private and read-only. Another thread of the program that writes to
// it meanwhile is held, in a handler of SIGSEGV, until it is shared again.
#pragma once

#include "base/error.h"

// All the movers finish each of these before any begins the next.
void weft_carry_protect(void);
void weft_carry_out(void);
int weft_carry_in(void);    // after weft_host_join
int weft_carry_share(void); // after weft_host_survey: shared windows, from their first ranks
