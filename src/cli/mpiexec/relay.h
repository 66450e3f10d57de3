// Copies the ranks' output to mpiexec's own, in whole lines. It has a thread to itself, so that a
// reader who stops reading holds up the ranks that write, but never the job's supervision.
//
// An unfinished line, such as a prompt, is shown after a moment. The other ranks' output then waits
// for the end of that line, for a few seconds at most.
#pragma once

#include "base/error.h"

int weft_relay_start(void);

// Takes over the reading end of a pipe. Its lines go to `target` (1 or 2), after the number `label`
// unless that is negative.
void weft_relay_add(int source, int target, int label);

// Returns when everything written so far has been copied. Fails if some could not be.
int weft_relay_finish(void);
