// `auto` tries each module on the live job, and keeps the fastest for each power of two of size.
//
// A send returns before its cost is paid, and a bcast's root before the others, so no call is
// timed. What counts is the program's pace: the time from one such call to the next, for each byte.
// One size of one slot is on trial at a time, so that trials do not disturb each other. A module
// that leaves most of its calls to another is dropped, since the pace was not its own.
#pragma once

#include "control/choice/record.h"
#include "engine/coll/collective.h"

// A message or a collective call is about to start.
void weft_tune_message(weft_channel_record *record, size_t bytes);
void weft_tune_collective(weft_comm_record *record, weft_collective kind, size_t bytes);
