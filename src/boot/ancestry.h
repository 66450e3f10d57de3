// A rank among its relatives: the wrappers above it, and the programs that it starts.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// In the environment of a rank's descendants. A launcher that is among them removes it.
#define WEFT_RANK_MARK "WEFT_RANK_PROCESS"

void weft_mark_as_rank(void);

// Whether this process comes from a rank, with no launcher in between. It is then a world of one,
// though it has all of the rank's variables.
bool weft_descends_from_rank(void);

// Whether a PMIx launcher has come between this process and a rank, whose PMI_FD it still has.
bool weft_is_under_inner_pmix(void);

// Where Yama lets only its ancestors read a process, this admits all that descends from the
// launcher, whatever wrappers the ranks have. `lifeline` is that of weft_boot.
void weft_admit_fellow_ranks(int lifeline);
