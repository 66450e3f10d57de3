// Standard input. A rank on mpiexec's host reads it directly. To one elsewhere it goes a piece at a
// time, the next when the rank's pipe has taken the last.
#pragma once

#include "launch/agent/tree/message.h"

// On the host of the rank that reads: the descriptor to give it, or -1 and errno.
int weft_input_open(void);
void weft_input_feed(const weft_tree_message *order);

// In the root, if that host is another.
int weft_input_send_to(int agent);
void weft_input_send_more(void);
