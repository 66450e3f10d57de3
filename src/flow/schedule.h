// Schedules for a whole batch. `paced` and `local` set each flow's limit, and weft_simulate then
// predicts their time; `rounds` divides the flows into groups that share no link. All give the same
// result in every process.
#pragma once

#include "flow/batch.h"

// Paces every flow to last as long as the busiest link on its path needs, times 1 + `headroom`. No
// link is then overloaded, whenever the flows start. A flow that moves nothing gets no limit.
void weft_schedule_paced(weft_batch *batch, double headroom);

// Does for each adapter in turn what its rank would do with local.h. Returns the most messages
// that any one of them sends, or receives.
int weft_schedule_local(weft_batch *batch, double headroom);

// Part of a flow, sent in one round.
typedef struct {
    int flow, round;
    double bytes;
} weft_piece;

typedef struct {
    WEFT_ARRAY(weft_piece) pieces; // those of a flow are together, in the order of their rounds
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
void weft_rounds_free(weft_rounds *rounds);
