// Schedules for a whole batch. `paced` and `local` set each flow's limit, and weft_simulate then
// predicts their time; `rounds` divides the flows into groups that share no link. All give the same
// result in every process.
#pragma once

#include "base/array.h"
#include "flow/batch.h"
#include "flow/traffic.h"

// Paces every flow to last as long as the busiest link on its path needs, times 1 + `headroom`,
// which leaves room for headers. No link is then overloaded, whenever the flows start.
void weft_schedule_paced(weft_batch *batch, double headroom);

// Paces every flow by its two adapters alone, so that a rank needs only its own messages and one
// number from each receiver. No adapter is then overloaded; links between switches share what
// reaches them as they would without a schedule. Returns the most messages that any one adapter
// sends, or receives.
int weft_schedule_local(weft_batch *batch, double headroom);

// Part of a flow, sent in one round.
typedef struct {
    int flow, round;
    double bytes;
} weft_slice;

typedef struct {
    WEFT_ARRAY(weft_slice) pieces; // those of a flow are together, in the order of their rounds
    int rounds;
    double *starts; // by round: when it begins, which is once all of the round before has arrived
    double seconds;
} weft_rounds;

// `pause` is the seconds lost between rounds, as to a barrier. `traffic` is the batch's own. Rounds
// last longer by the factor 1 + `headroom`.
weft_rounds weft_schedule_rounds(const weft_batch *batch, const weft_traffic *traffic, double pause,
                                 double headroom);

// One of the ways that it tries. It gives no times, and its work grows as the square of the flows.
weft_rounds weft_rounds_by_load(const weft_batch *batch);

// Puts the pieces in the order of their flows.
void weft_rounds_sort(weft_rounds *rounds);
void weft_rounds_free(weft_rounds *rounds);
