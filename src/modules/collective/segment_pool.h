// The segments of a host's ranks, as regions of its file.
//
// A new segment costs system calls and page faults, which a short-lived communicator would never
// repay. So the pool keeps a few that are no longer used, still mapped by their ranks, for the next
// team of the same members. The first member to ask chooses for all, so none waits for another.
#pragma once

#include "base/base.h"
#include "engine/coll/team.h"

// Bounds a process's mappings and memory. Requests leave half of them to blocking calls.
enum { WEFT_MOST_SEGMENTS = 128, WEFT_MOST_FOR_REQUESTS = WEFT_MOST_SEGMENTS / 2 };

typedef struct {
    uint64_t members; // a hash of the team's peers, in order
    uint64_t offset;
    size_t bytes;
    int ranks;
    void *memory; // in this process
} weft_pooled;

// The call that wants a segment. All members describe it alike.
typedef struct {
    uint64_t number;
    bool for_request; // then the pool never waits
} weft_pool_call;

// Each member of the team calls it once. They all get one region, which is zero or as its last
// users left it; or they all get false.
bool weft_pool_take(const weft_team *team, weft_pool_call call, size_t bytes, weft_pooled *region);

// Ends this rank's use. With `last`, all other members have ended theirs. It never waits.
void weft_pool_return(const weft_pooled *region, bool last);
