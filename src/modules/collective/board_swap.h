// Alltoall and allgather on a board, with one partner at a time. The two fill a tray each, and each
// keeps the tray that it has read.
#pragma once

#include "engine/schedule.h"

bool weft_board_swap(weft_schedule *schedule, const weft_call *call);
