// Max-min fair rates for a changing set of a batch's flows.
//
// Each link has a level: the most that it lets any one flow have, which is infinite unless the link
// is full. A flow's rate is the lowest level on its path, or its own limit if that is lower. Rates
// are max-min fair exactly when every link with a finite level is full and no link is over. After a
// change, only links that break that rule are solved again, the lowest first, and each may unsettle
// others. When much has changed, filling the whole network from nothing is quicker.
#pragma once

#include "base/array.h"
#include "base/order.h"
#include "flow/batch.h"
#include "flow/ladder.h"

typedef struct {
    double rate, limit;
    int first, hops; // its links in `paths`
    bool changed;
} weft_shared_flow;

typedef struct {
    double capacity, load;
    int first, count; // its flows in `members`, among them some that have ended
    int rising;       // while filling: flows whose rate is not yet fixed
    int live;         // flows that have not ended
} weft_shared_link;

typedef struct {
    const weft_batch *batch;
    weft_shared_flow *flows;
    weft_shared_link *links;
    int *paths;     // without the links that can never be the first to fill
    double *levels; // by link
    int *members;
    uint8_t *states;     // by flow, and apart from the rest so that millions fit in the cache
    weft_ints present;   // the flows added, among them some that have ended
    weft_ints changed;   // flows given a new rate since weft_sharing_update last began
    weft_ints newcomers; // flows added or removed since the latest update
    long active_hops;
    weft_heap unsettled;
    // While filling, links wait by their shares, and flows, numbered after them, by their limits.
    weft_ladder waiting;
    weft_heap limited;      // the flows of the lowest rung, whose links are `unsettled`
    double *offers, *spare; // room for one link's flows
    int *chosen;            // likewise
} weft_sharing;

weft_sharing weft_sharing_make(const weft_batch *batch);
void weft_sharing_free(weft_sharing *sharing);

// A flow is added once at most, and must have a path. Rates are stale until the next update.
void weft_sharing_add(weft_sharing *sharing, int number);
void weft_sharing_remove(weft_sharing *sharing, int number);
void weft_sharing_update(weft_sharing *sharing);

// Works out every rate afresh. This is the one to call after changing the limits in `flows`.
void weft_sharing_fill(weft_sharing *sharing);
