// What Weft observes of its own traffic. Nothing is measured until a rule asks for it, and nothing
// on the path of a short message: counters are read every few milliseconds, inside progress.
#pragma once

#include "control/record.h"

void weft_observe_start(void);

// The value that rules see, for a channel or, with NULL, the process; NAN until there is one.
// Asking starts the measuring.
double weft_observed(weft_channel_record *record, weft_fact fact);

// Takes a sample, and says whether the value has moved.
bool weft_observation_add(weft_observation *observation, weft_fact fact, double sample);

// Settles which of a channel's messages control has to see before they are sent.
void weft_observe_plan(weft_channel *channel);

// How many entries a queue of the engine has, counting no further than `most`.
uint64_t weft_queue_length(const weft_match_queue *queue, uint64_t most);
