// Sequences: runs of collective calls that every rank numbers alike, and the changes of module that
// wait for their turn in them. A communicator has one sequence for its blocking calls, one for its
// nonblocking calls, and one for the starts of each persistent request. engine/coll/agreement.h
// says how the ranks agree on a change.
#pragma once

#include "base/list.h"
#include "engine/coll/collective.h"
#include "engine/core/slot.h"
#include "engine/peer/context.h"

// In place of a kind, with an empty table: the change is that ranks have moved.
#define WEFT_PLACEMENT WEFT_COLLECTIVES

typedef struct weft_sequence {
    uint64_t issued;   // calls numbered so far
    bool revocable;    // the last of them may be begun again, so a move need not wait for it
    weft_list changes; // heard of, and not yet taken
    // Called from inside progress when calls that were held may go on.
    void (*resume)(struct weft_sequence *sequence);
    void *owner;
    weft_context_entry *context;
    uint32_t id; // within that context
} weft_sequence;

typedef enum {
    WEFT_CHANGE_UNDECIDED,
    WEFT_CHANGE_DECIDED,
    WEFT_CHANGE_POSTPONED, // withdrawn, and this rank is to propose it again
} weft_change_stage;

// Where a change takes over. Changes are ordered by these three, in turn.
typedef struct {
    uint64_t number; // of the first call; until it is decided, of the first that this rank holds
    uint64_t clock;
    int proposer; // its rank
} weft_change_point;

typedef struct {
    weft_list member;
    weft_change_stage stage;
    weft_change_point point;
    weft_collective kind;
    weft_table table;
    bool mine;       // this rank proposed it
    uint32_t ballot; // names it while it is undecided
} weft_table_change;

// All ranks must open a communicator's sequences in the same order.
weft_sequence *weft_sequence_open(weft_comm *comm, void (*resume)(weft_sequence *sequence),
                                  void *owner);
void weft_sequence_close(weft_sequence *sequence);

// Whether the call with this number must wait for a verdict. If so, all later ones must too.
bool weft_sequence_holds(const weft_sequence *sequence, uint64_t number);

// Whether a change has been decided that takes over by that call.
bool weft_sequence_due(const weft_sequence *sequence, uint64_t number);

// Removes the next change that is due by a call that is not held, and gives up its table, which
// ends with the slot's first module. False if there is none.
bool weft_sequence_take(weft_sequence *sequence, uint64_t number, weft_collective *kind,
                        weft_table *table);

// The last table for `kind` that is decided and not yet taken, or NULL. With `mine`, the last of
// those that this rank proposed, even if it must do so again.
const weft_table *weft_sequence_coming(const weft_sequence *sequence, weft_collective kind,
                                       bool mine);

// The rest is for agreement.

// NULL if this rank has closed it, or has not heard of it.
weft_sequence *weft_sequence_find(uint64_t context, uint32_t id);

// The same, but one that is certainly yet to be opened is made now, with no calls.
weft_sequence *weft_sequence_expect(uint64_t context, uint32_t id);

// Adds an undecided change with an empty table, which holds the calls that are numbered from now.
weft_table_change *weft_sequence_pause(weft_sequence *sequence, weft_collective kind,
                                       uint32_t ballot);

// NULL if there is none.
weft_table_change *weft_sequence_undecided(const weft_sequence *sequence, uint32_t ballot);

// Moves an undecided change to a later stage.
void weft_sequence_decide(weft_sequence *sequence, weft_table_change *change,
                          weft_change_stage stage, weft_change_point point);

// Moves the postponed changes to the end of `list`, in order.
void weft_sequence_take_postponed(weft_sequence *sequence, weft_list *list);

// Removes a change from its list, and frees it.
void weft_table_change_drop(weft_table_change *change);
