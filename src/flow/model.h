// The congestion model: flows share links max-min fairly, from the time each is ready until its
// bytes are through. It knows nothing of losses, headers or slow start.
#pragma once

#include "flow/batch.h"

// Returns the time at which the last flow ends, and writes each flow's to `finish` if that is not
// NULL. A tolerance of 0 is exact. Any other merges the events within steps of 0.8 of that share of
// the batch's time, which keeps the batch's time within about the tolerance.
double weft_simulate(const weft_batch *batch, double tolerance, double *finish);

// By link, an estimate of the most bytes that would wait in the switch that feeds it, if every flow
// began by sending `burst` bytes at the speed of its wires. The caller frees them.
double *weft_backlogs(const weft_batch *batch, const double *finish, double burst);
