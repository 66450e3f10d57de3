// Agreement: how all ranks change a collective's table at the same call, without a barrier.
//
// A sequence is a run of calls that every rank numbers alike: a communicator's blocking calls, its
// nonblocking calls, or the starts of one persistent request. Any rank may propose a change to one,
// out of band:
//
//   PAUSE    proposer to all: the new table. Each holds back the calls that it numbers from now on.
//   COUNT    back: how many calls it has numbered, and its clock; or a refusal.
//   VERDICT  proposer to all: the largest count, at which the change takes over; or its withdrawal.
//
// So no rank begins a call before it knows every change that could apply to it. Changes that take
// over at the same call are ordered by their clocks, and then by proposer. A rank that has not yet
// opened the sequence answers zero. One that may have closed it no longer knows its count, and
// keeps nothing: the change is withdrawn, and proposed again if the proposer makes another call.
// tests/model/agreement.pml models this.
#pragma once

#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/coll/collective.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"

// In place of a kind, with an empty table: the change is that ranks have moved.
#define WEFT_PLACEMENT WEFT_COLLECTIVES

typedef struct weft_sequence {
    uint64_t issued;   // calls numbered so far
    bool revocable;    // the last of them may be begun again, so a move need not wait for it
    weft_list changes; // heard of, and not yet taken
    // Called from inside progress when calls that were held may go on.
    void (*resume)(struct weft_sequence *sequence);
    void *owner;
    uint64_t context;
    uint32_t id;
} weft_sequence;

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

// Fails if the table cannot be proposed.
int weft_agreement_check(weft_collective kind, const weft_table *table);

// Adds a step to `client`, if not NULL, which ends with the verdict.
void weft_sequence_propose(weft_sequence *sequence, weft_comm *comm, weft_collective kind,
                           const weft_table *table, weft_request *client);

// Proposes again what was withdrawn because some rank did not have the sequence. For each call that
// finds `changes` not empty.
void weft_sequence_retry(weft_sequence *sequence, weft_comm *comm);

// A process must answer proposals from before its first message.
weft_frame_handler weft_agreement_arrived;
