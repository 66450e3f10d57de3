// The collectives of an intercommunicator. Most are collectives inside each group, joined by
// messages between the groups' first ranks; the rest send each block straight to its place.
#pragma once

#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"

// Lists the actions of a call on an intercommunicator, whose other group is the schedule's team.
void weft_schedule_intercomm(weft_schedule *schedule, weft_team *inner, const weft_call *call);
