// What messages are matched by.
#pragma once

#include "base/list.h"

// What a receive is matched against. `source` is the sender's rank in its own group.
typedef struct {
    uint64_t context;
    int32_t source, tag;
} weft_envelope;

// A posted receive or an unexpected message, in its queue (engine/p2p/match.h).
typedef struct {
    weft_list node;
    weft_envelope envelope;
    void *index; // the module's own; NULL if it keeps nothing for this entry
} weft_match_entry;
