// The observed values that rules see. control/choice/observe.h takes the samples.
#pragma once

#include "control/choice/record.h"
#include "control/policy/rule.h"
#include "engine/core/progress.h"

// The value for a channel or, with NULL, the process; NAN until there is one. Asking starts the
// measuring.
double weft_observed(weft_channel_record *record, weft_fact fact);

// Takes a sample, and says whether the value has moved.
bool weft_observation_add(weft_observation *observation, weft_fact fact, double sample);

extern weft_observation weft_own_depth;
extern bool weft_own_depth_wanted;

// The poller that takes samples for as long as any are wanted.
extern weft_poller *weft_sampler;
