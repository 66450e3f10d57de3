// What Weft observes of its own traffic. Nothing is measured until a rule asks for it, and nothing
// on the path of a short message: counters are read every few milliseconds, inside progress.
#pragma once

#include "control/choice/observation.h"
#include "engine/p2p/match.h"

// Gives the engine the functions that watch it. The job need not have started.
void weft_observe_prepare(void);

// How many entries a queue of the engine has, counting no further than `most`.
uint64_t weft_queue_length(const weft_match_queue *queue, uint64_t most);
