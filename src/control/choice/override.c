#include "control/choice/override.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"

// A program often goes back and forth between a few short texts, so the latest stay parsed.
enum { CACHED = 16, LONGEST_CACHED = 256 };

typedef struct {
    weft_policy policy;
    int holders;         // changes, and the cache
    char *text, *source; // if it has been cached
} parsed_rules;

weft_change *weft_changes;

static parsed_rules *cache[CACHED];

static void release(parsed_rules *rules) {
    if (!rules || --rules->holders)
        return;
    weft_policy_clear(&rules->policy);
    free(rules->text);
    free(rules->source);
    free(rules);
}

static void add_to_cache(parsed_rules *rules, const char *text, const char *source) {
    static unsigned oldest;
    rules->text = weft_copy_text(text);
    rules->source = weft_copy_text(source);
    rules->holders++;
    release(cache[oldest]);
    cache[oldest] = rules;
    oldest = (oldest + 1) % CACHED;
}

// The caller holds what this gives.
static int parse(const char *text, const char *source, parsed_rules **rules) {
    for (int i = 0; i < CACHED && cache[i]; i++) {
        if (!strcmp(cache[i]->text, text) && !strcmp(cache[i]->source, source)) {
            *rules = cache[i];
            cache[i]->holders++;
            return WEFT_OK;
        }
    }
    WEFT_SCOPED_POLICY policy = {0};
    WEFT_TRY(weft_policy_parse(&policy, text, source, WEFT_FROM_CHANGE));
    *rules = WEFT_NEW(parsed_rules, 1);
    **rules = (parsed_rules){.policy = policy, .holders = 1};
    policy = (weft_policy){0};
    if (strlen(text) <= LONGEST_CACHED)
        add_to_cache(*rules, text, source);
    return WEFT_OK;
}

int weft_change_open(const char *text, const char *source, weft_comm_record *comm,
                     weft_change **change) {
    parsed_rules *rules;
    WEFT_TRY(parse(text, source, &rules));
    *change = WEFT_NEW(weft_change, 1);
    **change = (weft_change){.older = weft_changes,
                             .policy = &rules->policy,
                             .slots = rules->policy.named,
                             .comm = comm};
    weft_changes = *change;
    return WEFT_OK;
}

static void remove_empty_changes(void) {
    weft_change **link = &weft_changes;
    while (*link) {
        weft_change *change = *link;
        if (change->slots || !change->kept) {
            link = &change->older;
        } else {
            *link = change->older;
            release(WEFT_CONTAINER(change->policy, parsed_rules, policy));
            free(change);
        }
    }
}

void weft_change_close(weft_change *change, weft_slot_set slots) {
    change->slots &= slots;
    change->kept = true;
    remove_empty_changes();
}

weft_slot_set weft_changes_drop(const weft_comm_record *comm) {
    weft_slot_set slots = 0;
    for (weft_change *change = weft_changes; change; change = change->older) {
        if (change->comm == comm) {
            slots |= change->slots;
            change->slots = 0;
        }
    }
    remove_empty_changes();
    return slots;
}
