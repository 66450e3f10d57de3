// Changes of the live state: rules given to a running job, its phase and class, its policy
// function and its plug-ins. A change is applied, and then kept or undone, so that one which fails
// anywhere can be taken back everywhere. Changes do not exclude each other, so none can wait on
// another. The caller holds the engine's lock.
#pragma once

#include "control/choice/choose.h"
#include "control/choice/override.h"
#include "control/policy/rule.h"
#include "engine/core/slot.h"

// Changes that stand or fall together. Each action fails, having changed nothing, if it is unsound
// here. Otherwise its switches begin, and weft_switches_done and weft_refused_since tell how they
// end.
typedef struct weft_attempt {
    uint64_t refusals;   // their count before the first action
    weft_slot_set slots; // that the actions concern

    // What there is to undo.
    weft_change *rules;
    struct weft_attempt *earlier_adopter; // whose policy function this one replaced, if still open
    weft_callback_policy callback_before;
    int class_before;
} weft_attempt;

// An attempt takes each action once at most, and stays at its address until it is kept or undone.
// `comm` may be NULL. The class may be "default", for the one that the job started with.
int weft_attempt_rules(weft_attempt *attempt, const char *text, const char *source,
                       weft_comm *comm);
int weft_attempt_class(weft_attempt *attempt, const char *name);
void weft_attempt_callback(weft_attempt *attempt, weft_callback_policy callback);

void weft_attempt_keep(weft_attempt *attempt);
void weft_attempt_undo(weft_attempt *attempt);

// A whole attempt in one call, which waits. With a communicator it is collective.
int weft_change_now(const char *text, const char *source, weft_comm *comm);
int weft_change_callback(weft_callback_policy callback);

// Sets "phase", "class" or a slot, without waiting for the switches or for any other rank.
int weft_change_named(const char *name, const char *value, const char *source, weft_comm *comm);

// The rules of the latest change of a slot, for the process or for `comm`; or NULL.
const weft_policy *weft_change_of(const weft_slot *slot, const weft_comm *comm);

// Of the process, or of `comm` if it is not NULL. These never wait.
int weft_change_phase(weft_comm *comm, const char *phase);
int weft_change_class(weft_comm *comm, const char *name);

// Opens a plug-in, and fails unless weft_plugin_add would succeed. It needs no lock, since the
// slots stay as they are.
int weft_plugin_check(const char *path);

// Adds its modules, unless they are there already. Leaves `*callback` alone unless it has a policy.
int weft_plugin_add(const char *path, weft_callback_policy *callback);

// Adds those in WEFT_PLUGINS, and adopts the last policy among them.
int weft_plugins_start(void);

// The module that is offered first. `peer` matters only to the slots of channels and messages.
const weft_module *weft_module_in_use(const weft_slot *slot, weft_comm *comm, int peer,
                                      size_t bytes);

// Where the program has threads, loads the libraries of the transports that rules name, so that
// applying the rules will not hold the threads up. Call it without the engine's lock.
void weft_preload_transports(const weft_policy *policy);
