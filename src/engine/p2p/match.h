// The two queues of matching, and the slot that searches them.
//
// The engine keeps both queues in order of arrival, and tries the oldest entry itself. A match
// module only answers when that one does not fit, so modules can be swapped at any time.
#pragma once

#include "base/base.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/core/envelope.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"

typedef struct {
    weft_list entries;
    bool wild;   // wildcards are in the entries (posted), rather than in the search (unexpected)
    void *index; // the module's own
} weft_match_queue;

typedef struct {
    weft_module module;
    // The oldest entry that fits, or NULL.
    weft_match_entry *(*find)(weft_match_queue *queue, const weft_envelope *envelope);
    // An entry that has an index is about to leave the queue.
    void (*forget)(weft_match_queue *queue, weft_match_entry *entry);
    // Optional: drops every index of the queue and its entries.
    void (*reset)(weft_match_queue *queue);
} weft_matcher;

extern weft_slot weft_match_slot;
extern const weft_matcher *weft_match;
extern weft_match_queue weft_posted, weft_unexpected;

void weft_match_use(const weft_matcher *matcher);

WEFT_INLINE bool weft_nothing_posted(void) {
    return weft_list_empty(&weft_posted.entries);
}

WEFT_INLINE bool weft_envelope_fits(const weft_envelope *wanted, const weft_envelope *message) {
    return wanted->context == message->context &&
           (wanted->source == message->source || wanted->source == WEFT_ANY_SOURCE) &&
           (wanted->tag == message->tag || wanted->tag == WEFT_ANY_TAG);
}

// For modules, to which it is not known at compile time which queue has the wildcards.
static inline bool weft_match_fits(const weft_match_queue *queue, const weft_match_entry *entry,
                                   const weft_envelope *envelope) {
    return queue->wild ? weft_envelope_fits(&entry->envelope, envelope)
                       : weft_envelope_fits(envelope, &entry->envelope);
}

WEFT_INLINE weft_match_entry *weft_match_find(weft_match_queue *queue,
                                              const weft_envelope *envelope) {
    if (weft_list_empty(&queue->entries))
        return NULL;
    weft_match_entry *oldest = WEFT_CONTAINER(queue->entries.next, weft_match_entry, node);
    if (weft_likely(queue == &weft_posted ? weft_envelope_fits(&oldest->envelope, envelope)
                                          : weft_envelope_fits(envelope, &oldest->envelope)))
        return oldest;
    return weft_match->find(queue, envelope);
}

WEFT_INLINE void weft_match_add(weft_match_queue *queue, weft_match_entry *entry) {
    entry->index = NULL;
    weft_list_append(&queue->entries, &entry->node);
}

// Afterwards entry->node.next is NULL.
WEFT_INLINE void weft_match_remove(weft_match_queue *queue, weft_match_entry *entry) {
    if (weft_unlikely(entry->index))
        weft_match->forget(queue, entry);
    weft_list_remove(&entry->node);
    entry->node.next = NULL;
}
