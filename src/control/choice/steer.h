// Brings a running job into line with the live state (control/choice/choose.h).
//
// Whatever a process decides alone changes at once. A channel's stack changes through its switch
// point. A communicator's collectives are chosen by its rank 0 alone, which proposes them to the
// others, so ranks whose phases, observations or rules differ still cannot disagree. Each channel,
// and each collective of a communicator, has one switch under way at most, and is looked at again
// when that ends. Nothing here waits, and the caller holds the engine's lock.
#pragma once

#include "control/choice/choose.h"
#include "control/choice/record.h"
#include "engine/core/slot.h"

void weft_steer_start(void);

// Chooses these slots again, everywhere or for one channel or communicator.
void weft_refresh(weft_slot_set slots);
void weft_refresh_channel(weft_channel_record *record, weft_slot_set slots);
void weft_refresh_comm(weft_comm_record *record, weft_slot_set slots);

// Ranks have moved: chooses everything again for their new places.
void weft_steer_relocate(void);

// Whether no switch that concerns these slots is under way.
bool weft_switches_done(weft_slot_set slots);

// How many switches have finished, and who wants to hear of each, inside progress.
extern uint64_t weft_channel_switches, weft_collective_switches;
extern void (*weft_on_channel_switch)(const weft_channel *channel);
extern void (*weft_on_collective_switch)(const weft_comm *comm, const weft_slot *slot);

// The engine's chooser.
void weft_choose_by_rules(const weft_slot *slot, const weft_situation *situation,
                          weft_table *table);

// The MPI layer tells of each communicator that the program holds: when it is made or renamed,
// and when it is freed.
void weft_steer_comm(weft_comm *comm);
void weft_steer_forget(weft_comm *comm);
