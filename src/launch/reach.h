// Programs that redirection cannot reach. Left alone, each of their ranks would find no launcher
// that it knows, and run as a world of one.
#pragma once

#include <stdbool.h>

// Sets this process's environment so that Open MPI itself refuses to start under it, and says why.
void weft_bar_openmpi(void);

// Fails if the program, which is found as from `folder` (or NULL) by PATH, has an MPI linked into
// it statically that cannot join its job. One that can, by the PMI that is offered, gets a warning.
int weft_check_reach(const char *program, const char *folder, bool offers_pmi);
