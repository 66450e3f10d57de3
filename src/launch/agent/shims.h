// The shims that this agent starts for ranks that move here (launch/proxy/proxy.h). Their ranks
// write to this agent's pipes, and their ends are reported by it.
#pragma once

#include <sys/types.h>

#include "launch/agent/tree/message.h"

// Tells the shims that are started from now on where to keep images, which the agent then removes.
void weft_shims_prepare(void);

void weft_shims_start(const weft_tree_message *order);

// Reports the end of a shim, if the process was one.
void weft_shims_reaped(pid_t process);
