#include "launch/agent/pmi/keys.h"

#include <stdlib.h>

#include "base/names.h"
#include "launch/agent/agent.h"
#include "launch/agent/pmi/server.h"
#include "launch/agent/tree/tree.h"

typedef struct {
    weft_rank *rank; // or if NULL,
    int child;
} asker;

typedef struct {
    char *value;
    bool put_below;     // at this agent or beneath it
    unsigned copied_in; // otherwise, the round in which it came from the parent
    WEFT_ARRAY(asker) waiting;
} entry;

static weft_names keys;
static WEFT_ARRAY(entry) entries; // for each
static unsigned present_round = 1;

static entry *entry_of(const char *key) {
    size_t number = (size_t)weft_names_add(&keys, key);
    if (number == entries.count)
        WEFT_PUSH(entries, (entry){0});
    return &entries.items[number];
}

static void set_value(entry *known, const char *value) {
    free(known->value);
    known->value = weft_copy_text(value);
}

static weft_chars pack(const char *key, const char *value) {
    weft_chars packed = {0};
    weft_pack_text(&packed, key);
    weft_pack_text(&packed, value);
    return packed;
}

static void tell_parent(weft_tree_kind kind, const char *key, const char *value) {
    WEFT_SCOPED weft_chars packed = pack(key, value);
    weft_tree_up((weft_tree_message){kind, WEFT_WITH_PACKED(packed)});
}

static void answer(asker who, const char *key, const char *value) {
    if (who.rank) {
        weft_server_answer(who.rank, value);
        return;
    }
    WEFT_SCOPED weft_chars packed = pack(key, value);
    weft_tree_tell_child(who.child, (weft_tree_message){WEFT_TREE_VALUE, WEFT_WITH_PACKED(packed)});
}

void weft_keys_put(const char *key, const char *value) {
    entry *known = entry_of(key);
    set_value(known, value);
    known->put_below = true;
    if (!weft_agent.root)
        tell_parent(WEFT_TREE_PUT, key, value);
}

static void get(const char *key, asker who) {
    entry *known = entry_of(key);
    if (weft_agent.root || known->put_below || known->copied_in == present_round) {
        answer(who, key, known->value);
        return;
    }
    WEFT_PUSH(known->waiting, who);
    if (known->waiting.count == 1)
        tell_parent(WEFT_TREE_GET, key, NULL);
}

void weft_keys_get(const char *key, weft_rank *rank) {
    get(key, (asker){.rank = rank});
}

static void take_value(const char *key, const char *value) {
    entry *known = entry_of(key);
    if (value && !known->put_below) {
        set_value(known, value);
        known->copied_in = present_round;
    }
    for (size_t i = 0; i < known->waiting.count; i++)
        answer(known->waiting.items[i], key, value);
    WEFT_CLEAR(known->waiting);
}

void weft_keys_hear(const weft_tree_message *message) {
    const char *cursor = message->payload;
    const char *key = weft_unpack_text(&cursor);
    const char *value = weft_unpack_text(&cursor);
    if (message->kind == WEFT_TREE_PUT)
        weft_keys_put(key, value);
    else if (message->kind == WEFT_TREE_GET)
        get(key, (asker){.child = message->agent});
    else
        take_value(key, value);
}

void weft_keys_distrust_copies(void) {
    present_round++;
}
