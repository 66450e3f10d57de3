// PMI's key space. A value that is put goes up to the root. One that is asked for comes down from
// the nearest agent that has it, and each agent on the way asks once and keeps a copy. So a host
// holds only what its own branch has put or wanted.
#pragma once

#include "launch/agent/ranks.h"
#include "launch/agent/tree/message.h"

void weft_keys_put(const char *key, const char *value);

// Calls weft_server_answer, now or later.
void weft_keys_get(const char *key, weft_rank *rank);

// Takes a PUT or GET from a child, or a VALUE from the parent.
void weft_keys_hear(const weft_tree_message *message);

// After a barrier, keys may have new values.
void weft_keys_distrust_copies(void);
