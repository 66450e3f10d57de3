// The chooser: turns rules into the engine's tables of size thresholds. It runs when a channel or
// a communicator is first used and when something has changed, never for a message.
#pragma once

#include "control/rule.h"

extern weft_policy weft_rules;

void weft_choose_by_rules(const weft_slot *slot, const weft_situation *situation,
                          weft_table *table);
