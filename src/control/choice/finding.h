// What `auto` has found, or is trying: one finding for each slot, distance, phase and power of two
// of size. The chooser reads them, and the trials (control/choice/tune.h) write them.
#pragma once

#include "base/array.h"
#include "control/choice/choose.h"
#include "control/policy/rule.h"
#include "engine/core/selector.h"
#include "engine/core/slot.h"

typedef struct weft_finding {
    struct weft_finding *next;
    const weft_slot *slot;
    weft_locality locality;
    int ranks; // for a collective
    char phase[sizeof weft_steering.labels.phase];
    size_t least, most;

    const weft_module *module; // on trial, or the winner
    bool decided;
    const weft_module *candidates[WEFT_SLOT_MODULES];
    weft_selector selector; // whose ways they are

    // The present run.
    int served, passed_on;        // calls that the module on trial took, and left to another
    uint64_t last_at, last_bytes; // of the call that is being timed, until the next begins

    // Once it is decided.
    size_t result; // its place in weft_results, plus one
    struct {
        double cost;                        // the winner's in the trial, in nanoseconds a byte
        uint64_t not_before;                // no trial begins until then
        uint64_t nanoseconds, bytes, calls; // of the present run
        unsigned interruptions;             // weft_interruptions, at the latest call
        int odd_runs;                       // in a row, whose pace was not the trial's
    } watch;
} weft_finding;

extern weft_finding *weft_finding_list, *weft_on_trial;

// A finding's latest outcome.
typedef struct {
    char *rule;
    double seconds;    // from one call to the next
    const char *rival; // the next best module, or NULL
    double margin;     // the share by which that took longer
    int trials;
} weft_result;

typedef WEFT_ARRAY(weft_result) weft_result_list;
extern weft_result_list weft_results; // shown

// Adds the rule with its timings as a comment, and then `end`.
void weft_result_write(const weft_result *result, char end, weft_chars *text);

bool weft_finding_concerns(const weft_finding *finding, const weft_slot *slot,
                           const weft_circumstances *now);

// Adds the modules that are on trial, or have won, under an `auto` rule.
void weft_findings_choose(const weft_rule *rule, const weft_circumstances *now, weft_table *table);

// In a channel's table of protocols, puts a counter in front of the one that is on trial.
void weft_findings_count_sends(weft_table *protocols, weft_locality locality);

// Whether a raw table, which may be NULL, has an `auto` rule.
bool weft_table_has_auto(const weft_table *raw);

// The program turns to something else, so the time until its next call says nothing.
void weft_trial_interrupt(void);
extern unsigned weft_interruptions;
