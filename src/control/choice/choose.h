// The chooser: turns rules into the engine's tables of size thresholds. It runs when a channel or
// a communicator is first used and when something has changed, never for a message.
//
// It knows two states. What the job started with is the same on every rank, and gives what ranks
// decide apart and must decide alike: a channel's first link, and a communicator's first tables.
// The live state is this process's own, and reaches those only through a switch
// (control/choice/steer.h).
#pragma once

#include "control/choice/override.h"
#include "control/choice/record.h"
#include "control/policy/rule.h"
#include "engine/core/slot.h"
#include "engine/host/topology.h"
#include "engine/peer/group.h"
#include "weft_policy.h"

typedef struct {
    weft_policy_function *function;
    void *context;
} weft_callback_policy;

// The sources of choices, in the order in which they are asked. weft_changes come second.
typedef struct {
    weft_policy reproducible; // empty unless WEFT_REPRODUCIBLE is set
    weft_callback_policy callback;
    weft_policy rules;

    bool running; // there is a job to steer; until then, changes are only noted
    int first_class;
    weft_labels labels;
    bool by_comm; // the protocol or filter may depend on a message's communicator
} weft_steering_state;

extern weft_steering_state weft_steering;

// Shorter messages keep their fast path, and are neither tuned nor sampled.
enum { WEFT_LEAST_WATCHED = 1024 };

// Everything that a rule can see.
typedef struct {
    bool live;
    weft_locality locality;
    int peer;                // whose level counts, or -1
    const weft_group *group; // or else whose members on this host do; or NULL
    int ranks;
    const char *communicator, *phase;
    int class;
    weft_comm_record *comm;       // or NULL
    weft_channel_record *channel; // or NULL
    const weft_module *transport; // if it is chosen already

    // What the facts `transport` and `local-transport` have come to, once a rule has asked.
    const char *far_transport, *local_transport;
    weft_spread spread; // likewise for `level` and `domains`; no domains until then
} weft_circumstances;

weft_circumstances weft_circumstances_of(const weft_slot *slot, const weft_situation *situation,
                                         bool live);

// The choices of every rule that fits, as a raw table (control/choice/record.h).
weft_table weft_choose_raw(const weft_slot *slot, const weft_situation *situation, bool live);

// The name of the transport that the policy gives a peer at that distance.
const char *weft_transport_at(weft_locality locality, const weft_circumstances *now);

// The slots whose live choice may depend on a fact.
weft_slot_set weft_slots_seeing(weft_fact fact);

// In a situation, stands for any peer at that distance, and asks for the live state.
extern const weft_channel weft_any_channel;
