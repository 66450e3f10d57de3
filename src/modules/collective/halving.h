// A reduce-scatter by recursive halving, among the nodes of a fold. Partners are at doubling
// distances, so each element is summed in the same order as by recursive doubling.
#pragma once

#include "modules/collective/fold.h"

// The part of the vector at `base` that `node` holds after the rounds below distance `bit`.
weft_data weft_halving_part(const weft_call *call, const void *base, int node, int bit);

// Leaves this node's last part of the sum in its place in `room`, which holds a whole vector.
void weft_halve(weft_schedule *schedule, const weft_call *call, const weft_fold *fold, void *room);
