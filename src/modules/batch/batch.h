// The batch slot: large messages that are posted together leave for other hosts at planned rates.
//
// A batch is an all-to-all or neighbourhood collective, or a step: the sends of one MPI_Startall,
// or those posted between two turns of progress. Its messages are posted as ever, and a meter in
// each channel lets their payload out. So a plan changes neither matching nor protocol, nothing
// waits for one, and ranks need not agree on it, or even on the module.
//
//   site.c        where this host is in WEFT_FABRIC, and how fast its adapter is
//   collective.c  a collective's batch;  step.c  any other
//   pattern.c     remembers batches, and sets the meters for one
//   load.c        `local`: what ranks tell each other about their adapters
//   census.c      `paced` and `rounds`: a leader gathers the batch, and hands out the plan
//   plan.c        makes that plan, with src/flow
//   meter.c       holds a channel's payload to its course
//   memo.c        what ranks say to each other about all this
#pragma once

#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"

typedef struct {
    weft_module module;
    bool led;       // a leader plans; otherwise, or until it has, each rank plans for itself
    bool in_rounds; // and not by pacing
} weft_batcher;

extern weft_slot weft_batch_slot;

// Whether the job spans hosts. Unless it does, none of the hooks below need be called.
extern bool weft_batching;

// Once the engine has started. `*warning` is NULL, or something that the user should be told.
int weft_batches_start(const char **warning);
void weft_batches_stop(void);

// Ranks have moved, so every plan is in doubt.
int weft_batches_relocate(void);

// Makes later batches ask the chooser again.
void weft_batches_choose(void);

// The module for batches that no rule covers.
const weft_module *weft_batch_default(void);

// Tried first by the algorithms that send each block straight to its rank. If the call is a batch
// it lists those same messages, all at once, and returns true.
bool weft_batch_list(weft_schedule *schedule, const weft_call *call);

// Round the starts of an MPI_Startall.
void weft_step_begin(void);
void weft_step_end(void);

// With each finished request of an MPI_Waitall, and then once.
void weft_step_received(const weft_request *request);
void weft_step_over(void);

typedef struct {
    uint64_t batches; // in which this rank had something to send
    uint64_t planned; // those of them that began with a leader's plan
    uint64_t plans;   // made by this rank
    uint64_t metered; // bytes
} weft_batch_counts;

extern weft_batch_counts weft_batch_counters;
