// The list of changes: rules that were given to a running job, and override its policy.
#pragma once

#include "control/choice/record.h"
#include "control/policy/rule.h"
#include "engine/core/slot.h"

// A change hides older ones for the slots that it names, and is freed once it has no slot left.
typedef struct weft_change {
    struct weft_change *older;
    const weft_policy *policy;
    weft_slot_set slots;
    weft_comm_record *comm; // whose it is, or NULL
    bool kept;              // can no longer be undone
} weft_change;

extern weft_change *weft_changes; // newest first

// Reads rules, and puts them at the head of the list.
int weft_change_open(const char *text, const char *source, weft_comm_record *comm,
                     weft_change **change);

// The change stays for those slots alone, and for good.
void weft_change_close(weft_change *change, weft_slot_set slots);

// Removes a communicator's changes, and returns their slots.
weft_slot_set weft_changes_drop(const weft_comm_record *comm);
