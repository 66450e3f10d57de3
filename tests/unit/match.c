// Every match module finds what a plain search finds, in both queues, with modules swapped midway.
#include "engine/p2p/match.h"

#include "base/list.h"
#include "check.h"
#include "engine/core/envelope.h"
#include "engine/core/identity.h"
#include "modules/modules.h"

enum { ENTRIES = 600, STEPS = 60000 };

static weft_envelope random_envelope(uint64_t *seed, bool wild) {
    weft_envelope envelope = {random_below(seed, 2), (int)random_below(seed, 5),
                              (int)random_below(seed, 30)};
    if (wild && !random_below(seed, 8))
        envelope.source = WEFT_ANY_SOURCE;
    if (wild && !random_below(seed, 16))
        envelope.tag = WEFT_ANY_TAG;
    return envelope;
}

static weft_match_entry *plain_search(weft_match_queue *queue, const weft_envelope *envelope) {
    weft_list_each_of (weft_match_entry, entry, &queue->entries, node) {
        if (queue->wild ? weft_envelope_fits(&entry->envelope, envelope)
                        : weft_envelope_fits(envelope, &entry->envelope))
            return entry;
    }
    return NULL;
}

static void exercise(weft_match_queue *queue, uint64_t seed) {
    static weft_match_entry entries[ENTRIES];
    int found = 0;
    for (int step = 0; step < STEPS; step++) {
        if (step % 5000 == 0)
            weft_match_use(
                (const weft_matcher *)weft_match_slot.modules[step / 5000 % weft_match_slot.count]);
        // The queue swings between shallow and deep.
        weft_match_entry *entry = &entries[random_below(&seed, step / 2000 % 2 ? ENTRIES : 12)];
        if (!entry->node.next) {
            entry->envelope = random_envelope(&seed, queue->wild);
            weft_match_add(queue, entry);
        } else if (!random_below(&seed, 8)) {
            weft_match_remove(queue, entry);
        }
        weft_envelope wanted = random_envelope(&seed, !queue->wild);
        entry = weft_match_find(queue, &wanted);
        CHECK(entry == plain_search(queue, &wanted));
        found += entry != NULL;
        if (entry && random_below(&seed, 2))
            weft_match_remove(queue, entry);
    }
    CHECK(found > STEPS / 10);
    for (int i = 0; i < ENTRIES; i++)
        if (entries[i].node.next)
            weft_match_remove(queue, &entries[i]);
}

int main(void) {
    weft_modules_register();
    exercise(&weft_posted, 1);
    exercise(&weft_unexpected, 2);
    weft_match_use(NULL);
    return 0;
}
