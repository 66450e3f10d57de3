#include "engine/p2p/match.h"

#include "engine/core/slot.h"

weft_slot weft_match_slot = {.name = "match"};
const weft_matcher *weft_match;

weft_match_queue weft_posted = {.entries = WEFT_LIST_EMPTY(weft_posted.entries), .wild = true};
weft_match_queue weft_unexpected = {.entries = WEFT_LIST_EMPTY(weft_unexpected.entries)};

void weft_match_use(const weft_matcher *matcher) {
    if (weft_match && weft_match != matcher && weft_match->reset) {
        weft_match->reset(&weft_posted);
        weft_match->reset(&weft_unexpected);
    }
    weft_match = matcher;
}
