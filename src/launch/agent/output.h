// Sends what the ranks of this host write to mpiexec, as it comes. Only so much may be on its way,
// so a reader who stops reading holds up the ranks that write, and no agent's memory fills.
#pragma once

#include "launch/agent/tree/message.h"

enum { WEFT_EVERY_RANK = -1 };

int weft_output_prepare(void);

// Takes over the reading end of the pipe for the rank's standard output or error.
void weft_output_add(int source, int rank, int stream);

void weft_output_take_credit(const weft_tree_message *order);

// These also take WEFT_EVERY_RANK. The first sends all that has been written, with or without
// credit.
void weft_output_drain(int rank);
bool weft_output_is_open(int rank);
