// Writes the ranks' output to mpiexec's own, in whole lines. It has a thread to itself, so that a
// reader who stops reading holds up the ranks that write, but never the job's supervision.
//
// An unfinished line, such as a prompt, is shown after a moment. The other ranks' output then waits
// for the end of that line, for a few seconds at most.
#pragma once

#include "launch/agent/tree/message.h"

// Once the ranks are placed.
int weft_relay_start(void);

// Takes a report of output, whose agent gets credit once it is dealt with, or of a rank's exit.
void weft_relay_take(const weft_tree_message *report);

// Returns when everything has been written. Fails if some could not be.
int weft_relay_finish(void);
