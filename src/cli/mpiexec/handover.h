// Jobs on other hosts. Weft has no cluster launcher: it has srun or Hydra start this same program
// once for each rank, with the job's programs on its command line, and each copy then becomes its
// rank.
#pragma once

#include "cli/mpiexec/options.h"

// The first word of such a copy's command line.
#define WEFT_AS_RANK "--weft-as-rank"

// Gives a number of ranks to each program that states none.
int weft_settle_sizes(weft_launch *launch);

bool weft_needs_handover(const weft_launch *launch);

// These return only on failure.
int weft_hand_over(const weft_launch *launch);
int weft_become_rank(const weft_launch *launch);
