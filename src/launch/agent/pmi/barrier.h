// PMI's barrier. Each agent counts the ranks of its branch in, and tells its parent once.
#pragma once

#include "launch/agent/ranks.h"

// So many more ranks run at or below this agent.
void weft_barrier_expect(int ranks);

// For a rank of this host, and for those that a child has counted.
void weft_barrier_enter(weft_rank *rank);
void weft_barrier_add(int ranks);

void weft_barrier_release(void);

// A rank of the job has gone, so whoever waits here from now on is reported as stuck.
void weft_barrier_break(void);
