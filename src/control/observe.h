// What Weft observes of its own traffic. Nothing is measured until a rule asks for it, and nothing
// on the path of a short message: counters are read every few milliseconds, inside progress.
//
// `auto` (tune.c) tries each module on the live job, and keeps the fastest for each power of two of
// size.
//
// A send returns before its cost is paid, and a bcast's root before the others, so no call is
// timed. What counts is the program's pace: the time from one such call to the next, for each byte.
// One size of one slot is on trial at a time, so that trials do not disturb each other.
#pragma once

#include "control/choose.h"

void weft_observe_start(void);

// The value that rules see, for a channel or, with NULL, the process; NAN until there is one.
// Asking starts the measuring.
double weft_observed(weft_channel_record *record, weft_fact fact);

// Takes a sample, and says whether the value has moved.
bool weft_observation_add(weft_observation *observation, weft_fact fact, double sample);

// Settles which of a channel's messages control has to see before they are sent.
void weft_observe_plan(weft_channel *channel);

// How many entries a queue of the engine has, counting no further than `most`.
uint64_t weft_queue_length(const weft_match_queue *queue, uint64_t most);

// Shorter messages keep their fast path, and are neither tuned nor sampled.
enum { WEFT_LEAST_WATCHED = 1024 };

// Adds the modules that are on trial, or have won, under an `auto` rule.
void weft_tune_choose(const weft_rule *rule, const weft_circumstances *now, weft_table *table);

// Whether a raw table, which may be NULL, has an `auto` rule.
bool weft_tune_wanted(const weft_table *raw);

// A message or a collective call is about to start.
void weft_tune_message(weft_channel_record *record, size_t bytes);
void weft_tune_collective(weft_comm_record *record, weft_collective kind, size_t bytes);

// The program turns to something else, so the time until its next call says nothing.
void weft_tune_interrupt(void);

// The winners, written as rules that each end with a NUL. Shown.
extern weft_chars weft_findings;
