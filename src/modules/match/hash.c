// Matching in constant time, however deep the queues and whatever the wildcards.
//
// Most searches end within a few entries, so entries are hashed only when a search has to go
// further. The hashed entries are always the oldest of their queue.
//
// An envelope has four shapes, with and without each wildcard. A posted receive is filed under its
// own shape, and a message looks up all four; a receive looks up its own, and a message is filed
// under each shape that has been looked up.

#include <stdlib.h>

#include "base/base.h"
#include "base/list.h"
#include "engine/core/envelope.h"
#include "engine/core/identity.h"
#include "engine/p2p/match.h"

enum { SHAPES = 4, WILD_SOURCE = 1, WILD_TAG = 2, SHORT_WALK = 8, FIRST_BUCKETS = 256 };

typedef struct filing {
    weft_envelope key;
    weft_list equals;     // a ring of the filings with this key, in order of age
    struct filing *chain; // only the oldest of a ring is in a bucket's chain
    weft_match_entry *entry;
    uint64_t age;
} filing;

typedef struct {
    filing **buckets;
    size_t mask, keys;
    size_t by_shape[SHAPES];
    unsigned sought; // a bit for each shape that messages are filed under
    uint64_t ages;
    weft_list *newest; // the last entry that is hashed, or the queue's head
} table;

static int shape_of(const weft_envelope *key) {
    return (key->source == WEFT_ANY_SOURCE ? WILD_SOURCE : 0) |
           (key->tag == WEFT_ANY_TAG ? WILD_TAG : 0);
}

static weft_envelope shaped(const weft_envelope *envelope, int shape) {
    return (weft_envelope){envelope->context,
                           shape & WILD_SOURCE ? WEFT_ANY_SOURCE : envelope->source,
                           shape & WILD_TAG ? WEFT_ANY_TAG : envelope->tag};
}

// Where the oldest filing with this key is, or belongs.
static filing **place_of(const table *index, const weft_envelope *key) {
    uint64_t pair = (uint64_t)(uint32_t)key->source << 32 | (uint32_t)key->tag;
    filing **place =
        &index->buckets[weft_mix(key->context * 0x9e3779b97f4a7c15u + pair) & index->mask];
    while (*place && ((*place)->key.context != key->context ||
                      (*place)->key.source != key->source || (*place)->key.tag != key->tag))
        place = &(*place)->chain;
    return place;
}

static void grow(table *index) {
    filing **old = index->buckets;
    size_t count = old ? index->mask + 1 : 0;
    index->mask = WEFT_MAX(2 * count, (size_t)FIRST_BUCKETS) - 1;
    index->buckets = weft_alloc_zero(index->mask + 1, sizeof *old);
    for (size_t i = 0; i < count; i++) {
        for (filing *oldest = old[i], *next; oldest; oldest = next) {
            next = oldest->chain;
            oldest->chain = NULL;
            *place_of(index, &oldest->key) = oldest;
        }
    }
    free(old);
}

static void file(table *index, filing *filed) {
    if (index->keys >= index->mask / 2)
        grow(index);
    index->by_shape[shape_of(&filed->key)]++;
    filing **place = place_of(index, &filed->key);
    if (*place) {
        weft_list_append(&(*place)->equals, &filed->equals);
    } else {
        weft_list_init(&filed->equals);
        *place = filed;
        index->keys++;
    }
}

static void unfile(table *index, filing *filed) {
    index->by_shape[shape_of(&filed->key)]--;
    filing **place = place_of(index, &filed->key);
    if (weft_list_empty(&filed->equals)) {
        *place = filed->chain;
        index->keys--;
    } else if (*place == filed) {
        *place = WEFT_CONTAINER(filed->equals.next, filing, equals);
        (*place)->chain = filed->chain;
    }
    weft_list_remove(&filed->equals);
}

static int filings_of(const weft_match_queue *queue, const table *index) {
    return queue->wild ? 1 : __builtin_popcount(index->sought);
}

static void hash_the_rest(weft_match_queue *queue, table *index) {
    while (index->newest->next != &queue->entries) {
        index->newest = index->newest->next;
        weft_match_entry *entry = WEFT_CONTAINER(index->newest, weft_match_entry, node);
        filing *filings = entry->index = weft_alloc(filings_of(queue, index) * sizeof *filings);
        for (unsigned shapes = queue->wild ? 1 : index->sought; shapes; shapes &= shapes - 1) {
            weft_envelope key = shaped(&entry->envelope, __builtin_ctz(shapes));
            *filings = (filing){.key = key, .entry = entry, .age = index->ages++};
            file(index, filings++);
        }
    }
}

static weft_match_entry *look_up(const weft_match_queue *queue, const table *index,
                                 const weft_envelope *envelope) {
    const filing *oldest = NULL;
    if (!queue->wild)
        oldest = *place_of(index, envelope);
    for (int shape = 0; queue->wild && shape < SHAPES; shape++) {
        if (!index->by_shape[shape])
            continue;
        weft_envelope key = shaped(envelope, shape);
        const filing *found = *place_of(index, &key);
        if (found && (!oldest || found->age < oldest->age))
            oldest = found;
    }
    return oldest ? oldest->entry : NULL;
}

static void forget(weft_match_queue *queue, weft_match_entry *entry) {
    table *index = queue->index;
    filing *filings = entry->index;
    for (int i = 0; i < filings_of(queue, index); i++)
        unfile(index, &filings[i]);
    free(filings);
    entry->index = NULL;
    if (index->newest == &entry->node)
        index->newest = entry->node.previous;
}

static void forget_all(weft_match_queue *queue, const table *index) {
    while (index->newest != &queue->entries)
        forget(queue, WEFT_CONTAINER(index->newest, weft_match_entry, node));
}

static weft_match_entry *find(weft_match_queue *queue, const weft_envelope *envelope) {
    table *index = queue->index;
    if (!index) {
        index = queue->index = weft_alloc_zero(1, sizeof *index);
        index->newest = &queue->entries;
    }
    unsigned shape = 1u << shape_of(envelope);
    if (!queue->wild && !(index->sought & shape)) {
        forget_all(queue, index);
        index->sought |= shape;
    }
    weft_match_entry *entry = index->keys ? look_up(queue, index, envelope) : NULL;
    if (entry)
        return entry;
    weft_list *node = index->newest->next;
    for (int walked = 0; walked < SHORT_WALK; walked++, node = node->next) {
        if (node == &queue->entries)
            return NULL;
        entry = WEFT_CONTAINER(node, weft_match_entry, node);
        if (weft_match_fits(queue, entry, envelope))
            return entry;
    }
    hash_the_rest(queue, index);
    return look_up(queue, index, envelope);
}

static void reset(weft_match_queue *queue) {
    table *index = queue->index;
    if (!index)
        return;
    forget_all(queue, index);
    free(index->buckets);
    free(index);
    queue->index = NULL;
}

const weft_matcher weft_match_hash = {
    .module = {.name = "hash", .summary = "Takes constant time however deep the queues are"},
    .find = find,
    .forget = forget,
    .reset = reset};
