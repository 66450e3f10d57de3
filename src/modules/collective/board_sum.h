// Reductions on a board. Each serves reduce and allreduce, and the first a barrier too.
#pragma once

#include "engine/schedule.h"

// Ranks combine in order, in groups of eight; whoever wants the result combines the last group.
bool weft_board_sum_tree(weft_schedule *schedule, const weft_call *call);

// Each part of the vector lies in one tray, to which every rank adds its own in turn. So data is
// copied in once, not by each rank. The operation must commute.
bool weft_board_sum_ring(weft_schedule *schedule, const weft_call *call);
