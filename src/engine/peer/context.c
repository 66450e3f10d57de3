#include "engine/peer/context.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "engine/core/identity.h"

// The ranks of a job interleave their numbers. Each job starts at a random place in the top half
// of the space, which keeps jobs that connect apart, and all of them off the fixed contexts.
uint64_t weft_context_mint(void) {
    static uint64_t minted;
    uint64_t number = minted++ * (uint64_t)weft_self.boot.size + (uint64_t)weft_self.boot.rank;
    return ((weft_self.job + number) * WEFT_PLANES) | (uint64_t)1 << 63;
}

// Contexts are not remembered one by one, which would take ever more memory. Instead this has, for
// each rank of the job and then each fixed context, the highest number used here, plus one.
static uint64_t *highest_used;

// Gives the context's entry in that table, and its number. NULL if another job minted it.
static uint64_t *usage_of(uint64_t context, uint64_t *number) {
    const uint64_t all_numbers = ((uint64_t)1 << 63) / WEFT_PLANES;
    const uint64_t own_numbers = all_numbers >> 10; // more than any job mints
    const uint64_t fixed_contexts = WEFT_CONTEXT_BOOTSTRAP / WEFT_PLANES + 1;
    uint64_t ranks = (uint64_t)WEFT_MAX(weft_self.boot.size, 1);
    if (!highest_used)
        highest_used = weft_alloc_zero(ranks + fixed_contexts, sizeof *highest_used);
    *number = context / WEFT_PLANES;
    if (*number < fixed_contexts)
        return &highest_used[ranks + *number];
    *number = (*number - weft_self.job) % all_numbers;
    return *number < own_numbers ? &highest_used[*number % ranks] : NULL;
}

void weft_context_mark_used(uint64_t context) {
    uint64_t number;
    uint64_t *highest = usage_of(context, &number);
    if (highest)
        *highest = WEFT_MAX(*highest, number + 1);
}

bool weft_context_is_new(uint64_t context) {
    uint64_t number;
    const uint64_t *highest = usage_of(context, &number);
    return highest && number >= *highest;
}

// The pointer to the context's entry, or else the NULL that ends its bucket.
static weft_context_entry **link_to(uint64_t context) {
    static weft_context_entry *buckets[1024];
    weft_context_entry **link = &buckets[weft_mix(context) % WEFT_COUNT(buckets)];
    while (*link && (*link)->context != context)
        link = &(*link)->next_in_bucket;
    return link;
}

weft_context_entry *weft_context_find(uint64_t context) {
    return *link_to(context);
}

weft_context_entry *weft_context_find_or_add(uint64_t context) {
    weft_context_entry **link = link_to(context);
    if (!*link) {
        *link = WEFT_NEW(weft_context_entry, 1);
        (*link)->context = context;
    }
    return *link;
}

void weft_context_remove(weft_context_entry *entry) {
    if (entry->release_sequences)
        entry->release_sequences(entry);
    *link_to(entry->context) = entry->next_in_bucket;
    free(entry);
}
