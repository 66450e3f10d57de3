// A selector finds the fastest of some ways to do a thing, by timing them while the program runs.
// It chooses between kinds of store, between the kernel's copy and a channel's, and for `auto`
// between modules.
//
// The *leader* is used until a *trial* is due. A trial is a few rounds, in which each way has one
// *run* of timed calls. Ways are compared within a round, since a machine's speed drifts, and by
// the median over rounds, since an interrupt can spoil one. Trials grow rarer while they change
// nothing.
#pragma once

#include "base/base.h"

enum { WEFT_MOST_WAYS = 15, WEFT_MOST_ROUNDS = 7 };

typedef struct {
    int warm_up; // calls at the start of a run that are not counted
    // A run ends when it has so many calls and nanoseconds, or else those of the second pair.
    struct {
        int calls;
        uint64_t nanoseconds;
    } enough[2];
    int rounds;                       // at most, and no more than WEFT_MOST_ROUNDS
    uint64_t trial_nanoseconds;       // if not zero, no round begins after this much
    int64_t first_rest, longest_rest; // between trials, in the caller's units; zero for one trial
} weft_selector_rules;

typedef struct {
    float handicap;                // multiplies its costs
    bool dropped;                  // from this trial
    uint8_t hopeless_rounds;       // after which it was dropped as too slow; else zero
    float costs[WEFT_MOST_ROUNDS]; // in nanoseconds a byte
} weft_way;

typedef struct weft_selector {
    int current;  // the way to use now
    int leader;   // and between trials
    int64_t rest; // until the next trial
    bool in_trial;
    bool tried;  // a trial has ended
    bool slowed; // the leader's last run cost more than a rival's did in the trial
    int64_t interval;
    int count, round;
    uint64_t spent; // in this trial
    int calls;      // in this run
    uint64_t nanoseconds, bytes;
    const weft_selector_rules *rules;
    weft_way ways[WEFT_MOST_WAYS];
} weft_selector;

// The ways are numbered from zero, and start with no handicap.
void weft_selector_init(weft_selector *selector, const weft_selector_rules *rules, int ways,
                        int leader);

void weft_selector_begin_trial(weft_selector *selector);

// Counts some work towards the next trial, and gives the way to do it in.
static inline int weft_selector_next(weft_selector *selector, int64_t units) {
    selector->rest -= units;
    if (weft_unlikely(selector->rest < 0) && !selector->in_trial)
        weft_selector_begin_trial(selector);
    return selector->current;
}

// Reports a call, and says whether that ended a run. One that used another way than the current is
// ignored. Between trials, reporting is optional: it lets a leader that has slowed be replaced.
bool weft_selector_report(weft_selector *selector, int way, uint64_t nanoseconds, size_t bytes);

// Straight after a trial: a way's median cost without its handicap, or zero if the caller dropped
// it.
float weft_selector_cost(const weft_selector *selector, int way);

// Takes the current way out of the trial, and ends its run. False if it is the only one left.
bool weft_selector_drop(weft_selector *selector);
