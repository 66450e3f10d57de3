#include "engine/coll/sequence.h"

#include <search.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "engine/peer/comm.h"

// A context keeps its sequences in a search tree, by id.
static int compare_ids(const void *first, const void *second) {
    const weft_sequence *a = first, *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

static weft_sequence *find_in(const weft_context_entry *context, uint32_t id) {
    weft_sequence **found = tfind(&(weft_sequence){.id = id}, &context->sequences, compare_ids);
    return found ? *found : NULL;
}

weft_sequence *weft_sequence_find(uint64_t context, uint32_t id) {
    const weft_context_entry *entry = weft_context_find(context);
    return entry ? find_in(entry, id) : NULL;
}

void weft_table_change_drop(weft_table_change *change) {
    weft_list_remove(&change->member);
    weft_table_clear(&change->table);
    free(change);
}

static void destroy(void *node) {
    weft_sequence *sequence = node;
    weft_list_each_of (weft_table_change, change, &sequence->changes, member)
        weft_table_change_drop(change);
    free(sequence);
}

// Those that are left are the ones that this rank heard of and never opened.
static void release_sequences(weft_context_entry *context) {
    tdestroy(context->sequences, destroy);
}

static weft_sequence *find_or_add(uint64_t context, uint32_t id) {
    weft_context_entry *entry = weft_context_find_or_add(context);
    weft_sequence *sequence = find_in(entry, id);
    if (sequence)
        return sequence;
    sequence = weft_alloc(sizeof *sequence);
    *sequence =
        (weft_sequence){.changes = WEFT_LIST_EMPTY(sequence->changes), .context = entry, .id = id};
    if (!tsearch(sequence, &entry->sequences, compare_ids))
        weft_panic("out of memory");
    entry->release_sequences = release_sequences;
    return sequence;
}

weft_sequence *weft_sequence_open(weft_comm *comm, void (*resume)(weft_sequence *sequence),
                                  void *owner) {
    weft_sequence *sequence = find_or_add(comm->context, comm->sequences++);
    sequence->resume = resume;
    sequence->owner = owner;
    return sequence;
}

void weft_sequence_close(weft_sequence *sequence) {
    tdelete(sequence, &sequence->context->sequences, compare_ids);
    destroy(sequence);
}

static bool is_yet_to_open(uint64_t context, uint32_t id) {
    const weft_comm *comm = weft_comm_find(context);
    return comm ? (int32_t)(id - comm->sequences) >= 0 : weft_context_is_new(context);
}

weft_sequence *weft_sequence_expect(uint64_t context, uint32_t id) {
    return is_yet_to_open(context, id) ? find_or_add(context, id) : weft_sequence_find(context, id);
}

// Changes.

static bool precedes(const weft_table_change *first, const weft_table_change *second) {
    const weft_change_point *a = &first->point, *b = &second->point;
    if (a->number != b->number)
        return a->number < b->number;
    if (a->clock != b->clock)
        return a->clock < b->clock;
    return a->proposer < b->proposer;
}

// Among the changes at a stage, the first that may take over by that call; or NULL.
static weft_table_change *first_by(const weft_sequence *sequence, uint64_t number,
                                   weft_change_stage stage) {
    weft_table_change *first = NULL;
    weft_list_each_of (weft_table_change, each, &sequence->changes, member) {
        bool qualifies = each->stage == stage && each->point.number <= number;
        if (qualifies && (!first || precedes(each, first)))
            first = each;
    }
    return first;
}

bool weft_sequence_holds(const weft_sequence *sequence, uint64_t number) {
    return first_by(sequence, number, WEFT_CHANGE_UNDECIDED);
}

bool weft_sequence_due(const weft_sequence *sequence, uint64_t number) {
    return first_by(sequence, number, WEFT_CHANGE_DECIDED);
}

bool weft_sequence_take(weft_sequence *sequence, uint64_t number, weft_collective *kind,
                        weft_table *table) {
    weft_table_change *first = first_by(sequence, number, WEFT_CHANGE_DECIDED);
    if (!first)
        return false;
    *kind = first->kind;
    *table = first->table;
    first->table = (weft_table){0};
    weft_table_change_drop(first);
    return true;
}

const weft_table *weft_sequence_coming(const weft_sequence *sequence, weft_collective kind,
                                       bool mine) {
    const weft_table_change *last = NULL;
    weft_list_each_of (const weft_table_change, each, &sequence->changes, member) {
        bool qualifies = mine ? each->mine && each->stage != WEFT_CHANGE_UNDECIDED
                              : each->stage == WEFT_CHANGE_DECIDED;
        if (qualifies && each->kind == kind && (!last || precedes(last, each)))
            last = each;
    }
    return last ? &last->table : NULL;
}

weft_table_change *weft_sequence_pause(weft_sequence *sequence, weft_collective kind,
                                       uint32_t ballot) {
    bool repeats_last_call = kind == WEFT_PLACEMENT && sequence->revocable;
    weft_table_change *change = WEFT_NEW(weft_table_change, 1);
    change->stage = WEFT_CHANGE_UNDECIDED;
    change->point.number = repeats_last_call ? sequence->issued - 1 : sequence->issued;
    change->kind = kind;
    change->ballot = ballot;
    weft_list_append(&sequence->changes, &change->member);
    return change;
}

weft_table_change *weft_sequence_undecided(const weft_sequence *sequence, uint32_t ballot) {
    weft_list_each_of (weft_table_change, each, &sequence->changes, member) {
        if (each->stage == WEFT_CHANGE_UNDECIDED && each->ballot == ballot)
            return each;
    }
    return NULL;
}

// Changes that will never be used are dropped, so that an idle sequence stays small: an older one
// to the same slot that was postponed, and one of two at the same call.
void weft_sequence_decide(weft_sequence *sequence, weft_table_change *change,
                          weft_change_stage stage, weft_change_point point) {
    weft_table_change *rival = NULL;
    weft_list_each_of (weft_table_change, each, &sequence->changes, member) {
        if (each->kind != change->kind)
            continue;
        if (each->stage == WEFT_CHANGE_POSTPONED)
            weft_table_change_drop(each);
        else if (each->stage == WEFT_CHANGE_DECIDED && each->point.number == point.number)
            rival = each;
    }
    change->point = point;
    change->stage = stage;
    if (rival && stage == WEFT_CHANGE_DECIDED)
        weft_table_change_drop(precedes(rival, change) ? rival : change);
}

void weft_sequence_take_postponed(weft_sequence *sequence, weft_list *list) {
    weft_table_change *next;
    while ((next = first_by(sequence, UINT64_MAX, WEFT_CHANGE_POSTPONED)))
        weft_list_move(&next->member, list);
}
