// Lends credit to a sender that is held (engine/p2p/credit.h) by a receiver which waits for it.
//
// A rank that has waited a moment for a held send, the *borrower*, sends a probe to that send's
// receiver, the *lender*. Each rank that is itself blocked passes the probe on to the ranks that it
// waits for. A rank that computes or polls passes nothing on, so a slow receiver still holds its
// senders back. If the probe comes back, the ranks are in a deadlock, and the lender doubles the
// borrower's window. A wait that cannot say whom it is for counts as one for the borrower.
//
// A receiver that polls for a message which lies behind the held one looks merely slow. So after
// seconds in which it has matched nothing of the borrower's, it lends too.
//
// A loan is collected from the credit that would next be returned. Nothing is lent beyond
// WEFT_BUFFER_LIMIT, and the lender then says why the borrower waits.
#pragma once

#include "engine/channel/channel.h"
#include "engine/channel/frame.h"

// Reads the limit.
int weft_deadlock_start(void);
void weft_deadlock_stop(void);

// A send has been held, or a held one has gone.
void weft_deadlock_watch(void);
void weft_deadlock_note_progress(void);

// Handles a CREDIT frame from WEFT_CREDIT_ASK on.
void weft_deadlock_take(weft_channel *channel, const weft_frame *frame);

// Takes what is lent out of an amount of credit that is due, and returns the rest.
int64_t weft_loan_collect(weft_channel *channel, int64_t due);
