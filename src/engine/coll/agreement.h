// Agreement: how all ranks change a collective's table at the same call, without a barrier.
//
// Any rank may propose a change to a sequence of calls (engine/coll/sequence.h). Three frames go
// out of band, along a binomial tree with the proposer at its root:
//
//   PAUSE    down: the new table. Each rank holds back the calls that it numbers from now on.
//   COUNT    up: the most calls that any rank of a subtree has numbered, and the latest clock; or
//            a refusal.
//   VERDICT  down: the largest count, at which the change takes over; or its withdrawal.
//
// So no rank begins a call before it knows every change that could apply to it. Changes that take
// over at the same call are ordered by their clocks, and then by proposer.
//
// A rank that has not yet opened the sequence counts zero. It may not even have made the
// communicator, so a PAUSE lists the ranks below its receiver, if they fit in the frame and belong
// to the sender's job. A rank answers that it is absent if it cannot find its children, or if it
// may have closed the sequence and so no longer knows its count. The change is then withdrawn, and
// proposed again if the proposer makes another call. A rank that has passed on a PAUSE passes on
// the other two, even if it has freed the communicator by then, or is finalising. A process of
// another job that has ended counts as absent.
//
// tests/model/agreement.pml models this.
#pragma once

#include "engine/channel/frame.h"
#include "engine/coll/collective.h"
#include "engine/coll/sequence.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"

// The `detail` of a frame.
typedef enum { WEFT_AGREE_PAUSE, WEFT_AGREE_COUNT, WEFT_AGREE_VERDICT } weft_agree_frame;

// In place of a rank that refuses.
enum { WEFT_NONE_REFUSES = -1, WEFT_ONE_IS_ABSENT = -2 };

// What each frame starts with. In a PAUSE, the choices follow, and then either nothing or the peer
// number of each rank in the receiver's subtree, as an int32_t.
typedef struct {
    // A ballot is one rank's part in one proposal. These are their indices; 0 means none.
    uint32_t sender_ballot, receiver_ballot;

    // PAUSE.
    uint64_t context;
    uint32_t sequence;
    int32_t size, proposer, receiver; // the communicator's size, and two of its ranks
    uint16_t kind, choices;

    // COUNT and VERDICT.
    int32_t refuser;
    uint64_t number, clock;
} weft_agree_header;

typedef struct {
    uint64_t least, most, module; // the last is a position in the slot
} weft_agree_choice;

// Fails if the table cannot be proposed.
int weft_agreement_check(weft_collective kind, const weft_table *table);

// Adds a step to `client`, if not NULL, which ends with the verdict.
void weft_agreement_propose(weft_sequence *sequence, weft_comm *comm, weft_collective kind,
                            const weft_table *table, weft_request *client);

// Proposes again what was withdrawn because some rank was absent. For each call that finds
// `changes` not empty.
void weft_agreement_retry(weft_sequence *sequence, weft_comm *comm);

// Before this process leaves its job. Sees open proposals through to their verdicts, which other
// jobs may need, and answers later ones as absent.
void weft_agreement_retire(void);

// A process must answer proposals from before its first message.
weft_frame_handler weft_agreement_arrived;
