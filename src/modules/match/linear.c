// Walks the queue from its oldest entry. It keeps no index, so it costs no memory, and nothing when
// entries come and go; but a search takes as long as the queue is deep.
#include "base/list.h"
#include "engine/core/envelope.h"
#include "engine/p2p/match.h"

static weft_match_entry *find(weft_match_queue *queue, const weft_envelope *envelope) {
    weft_list_each_of (weft_match_entry, entry, &queue->entries, node)
        if (weft_match_fits(queue, entry, envelope))
            return entry;
    return NULL;
}

const weft_matcher weft_match_linear = {
    .module = {.name = "linear", .summary = "Walks the queues, and keeps no index"}, .find = find};
