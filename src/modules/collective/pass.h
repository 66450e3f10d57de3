// A pass is one call's way through a segment, written once for all three forms of the call.
//
// A module divides each step into stages. A stage first checks what it needs of other ranks. If
// that is missing it returns false, having changed nothing, and is called again when it has come. A
// blocking call waits between the two, and for a request progress does.
//
// A rank whose buffer lies in the host's file may *lend* it: it posts the buffer's place, and
// others work on it there. Each rank decides for itself, so the order of a sum must not depend on
// that.
#pragma once

#include <stdatomic.h>

#include "base/base.h"
#include "base/list.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/host/memory.h"
#include "modules/collective/segment.h"

typedef struct weft_pass {
    weft_schedule *schedule;
    const weft_call *call;
    weft_segment *segment;
    size_t done;      // the module's measure of what earlier steps have moved; at first zero
    bool more;        // set by the last stage: another step follows
    bool has_lent;    // for reading, so the call ends only when the others have finished it
    bool lent_all;    // every buffer that others would use
    int offers;       // see modules/collective/push.h
    bool begun_again; // likewise
    const void *own;  // the module's, from one stage to the next
    struct {          // what the latest stage that returned false needs
        int rank;
        _Atomic uint64_t *counter;
        uint64_t least;
    } awaited;
} weft_pass;

typedef bool weft_stage(weft_pass *pass);

// In this order. `combine` is optional, and `take` finishes the step.
typedef struct {
    weft_stage *give, *combine, *take;
} weft_stages;

// What stages check.

WEFT_INLINE bool weft_pass_reached(weft_pass *pass, int rank, _Atomic uint64_t *counter,
                                   uint64_t least) {
    if (atomic_load_explicit(counter, memory_order_acquire) >= least)
        return true;
    pass->awaited.rank = rank;
    pass->awaited.counter = counter;
    pass->awaited.least = least;
    return false;
}

// Whether a rank has posted in this step.
WEFT_INLINE bool weft_pass_heard(weft_pass *pass, int rank) {
    weft_segment *segment = pass->segment;
    return weft_pass_reached(pass, rank, &weft_segment_flag(segment, rank)->step, segment->step);
}

// The same for all other ranks below `end`.
WEFT_INLINE bool weft_pass_heard_all(weft_pass *pass, int end) {
    for (int rank = 0; rank < end; rank++) {
        if (rank != pass->schedule->rank && !weft_pass_heard(pass, rank))
            return false;
    }
    return true;
}

// A step may have a second meeting. A rank sets its flag's `turns` to zero before it posts, and
// ends its turn when it has done its part.
WEFT_INLINE void weft_pass_end_turn(weft_pass *pass) {
    weft_flag *flag = weft_segment_flag(pass->segment, pass->schedule->rank);
    weft_segment_advance(pass->segment, &flag->turns, 1);
}

WEFT_INLINE bool weft_pass_all_had_turn(weft_pass *pass) {
    for (int rank = 0; rank < pass->schedule->size; rank++) {
        _Atomic uint64_t *turns = &weft_segment_flag(pass->segment, rank)->turns;
        if (rank != pass->schedule->rank && !weft_pass_reached(pass, rank, turns, 1))
            return false;
    }
    return true;
}

bool weft_pass_all_finished(weft_pass *pass, uint64_t step);

// Whether this rank may post, and write its area for so many bytes (weft_segment_area).
WEFT_INLINE bool weft_pass_may_post(weft_pass *pass, size_t bytes) {
    weft_segment *segment = pass->segment;
    unsigned depth = weft_segment_area_depth(segment, bytes);
    return weft_likely(segment->step - segment->all_finished <= depth) ||
           weft_pass_all_finished(pass, segment->step - depth);
}

// Lending.

// The place of some data in the host's file, or zero if it cannot be lent. Where segments need a
// vote, the others might be unable to map it.
WEFT_INLINE uint64_t weft_pass_place_of(const weft_pass *pass, weft_data data) {
    if (data.type || pass->segment->voted || pass->schedule->starved)
        return 0;
    return weft_memory_offset(data.base, data.bytes);
}

// Up to WEFT_SWAP_BUFFER bytes that another rank has lent. Only the latest view is good.
const void *weft_lent_view(uint64_t place);
char *weft_lent_view_to_write(uint64_t place, size_t bytes);

// Running a pass.

// Whether every rank has read what this one lent.
bool weft_pass_returned(weft_pass *pass);

void weft_pass_record(weft_schedule *schedule, const weft_call *call, weft_segment *segment,
                      const weft_stages *stages);

WEFT_INLINE void weft_pass_complete(weft_pass *pass, weft_stage *stage) {
    while (!stage(pass))
        weft_segment_await(pass->segment, pass->awaited.rank, pass->awaited.counter,
                           pass->awaited.least);
}

// Serves a call by these stages; or returns false, on every rank, if it has to use messages.
WEFT_INLINE bool weft_pass_list(weft_schedule *schedule, const weft_call *call,
                                const weft_stages *stages) {
    weft_segment *segment = schedule->recording ? weft_segment_for_request(schedule, call)
                                                : weft_segment_for(schedule, call);
    if (!segment)
        return false;
    if (schedule->recording) {
        weft_pass_record(schedule, call, segment, stages);
        return true;
    }
    weft_pass pass = {.schedule = schedule, .call = call, .segment = segment};
    do {
        weft_pass_complete(&pass, stages->give);
        if (stages->combine)
            weft_pass_complete(&pass, stages->combine);
        weft_pass_complete(&pass, stages->take);
    } while (pass.more);
    if (pass.has_lent)
        weft_pass_complete(&pass, weft_pass_returned);
    return true;
}
