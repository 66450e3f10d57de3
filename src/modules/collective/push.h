// Pushing: in an allgather or all-to-all whose receive buffers lie in the host's file, each rank
// writes its blocks straight into the others' buffers, which saves a copy.
//
// The sender copies, not the receiver. If other cores had read a send buffer, the program's next
// stores to it would have to take each line back from them, which costs more than a second copy.
//
// In the call's first step, a rank that could be pushed to posts an *offer* instead of data. If all
// do, that step is the only one. If only some do, it is wasted, and the call begins again.
#pragma once

#include "base/base.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"

// Below this a second copy stays in the nearest caches, and costs less than a second meeting.
enum { WEFT_LEAST_PUSHED = 128 << 10 };

// In a flag's total.
#define WEFT_OFFER ((uint64_t)1 << 62)

bool weft_push_post_offer(weft_pass *pass);
void weft_push_if_all_offer(weft_pass *pass);

// For `give`, once it may post to a slab: true if it has posted an offer. The rank is to receive
// so many bytes from the others.
WEFT_INLINE bool weft_push_offer(weft_pass *pass, size_t bytes) {
    bool may_offer = weft_unlikely(bytes >= WEFT_LEAST_PUSHED) && !pass->done && !pass->begun_again;
    pass->offers = may_offer && weft_push_post_offer(pass);
    return pass->offers;
}

// The `combine` stage. It waits for every rank, and counts the offers.
static inline bool weft_push_combine(weft_pass *pass) {
    if (!weft_pass_heard_all(pass, pass->schedule->size))
        return false;
    for (int rank = 0; rank < pass->schedule->size; rank++) {
        if (rank != pass->schedule->rank)
            pass->offers += weft_segment_flag(pass->segment, rank)->total == WEFT_OFFER;
    }
    if (weft_unlikely(pass->offers))
        weft_push_if_all_offer(pass);
    return true;
}

// Stands in for `take` in a step that has offers.
bool weft_push_take(weft_pass *pass);
