// The socket at which the job's processes on this host call their agent (boot/agent.h).
#pragma once

#include "launch/agent/tree/message.h"

int weft_callers_listen(void);

// Passes on mpiexec's answer, unless the caller has hung up.
void weft_callers_answer(const weft_tree_message *order);
