// mpiexec's part in moving ranks: it gets a shim started on the new host, by that host's agent, and
// knows where each rank runs. A host that is not yet the job's gets an agent for as long as it has
// a shim.
#pragma once

#include "launch/agent/tree/message.h"

void weft_moves_hear(const weft_tree_message *report);

// An agent that was summoned is ready; or it will never be, or is no longer.
void weft_moves_welcome(int agent);
void weft_moves_give_up(int agent, const char *reason);

// Whether a rank that has moved runs on that agent's host.
bool weft_moves_depend_on(int agent);
