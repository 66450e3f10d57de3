#include "engine/coll/agreement.h"

#include <search.h>

#include "engine/channel/send_queue.h"
#include "engine/core/progress.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"

enum { PAUSE, COUNT, VERDICT }; // a frame's detail

// In place of a rank that refuses: none does; or one may have closed the sequence.
enum { NOBODY = -1, ABSENT = -2 };

// What each of those frames starts with.
typedef struct {
    uint64_t context;
    uint32_t id;      // with `context`, names the sequence
    uint32_t request; // the proposer's index for it, which with `proposer` names the change
    int32_t proposer; // its rank
    uint32_t kind;
    uint32_t choices; // that follow in a PAUSE
    int32_t
        refuser; // a rank, NOBODY or ABSENT. A COUNT's sender may not know its rank, and gives 0.
    uint64_t number, clock;
} notice;

typedef struct {
    uint64_t least, most, module;
} wire_choice;

enum { MOST_CHOICES = (WEFT_FRAME_ROOM - sizeof(notice)) / sizeof(wire_choice) };

typedef struct {
    notice notice;
    wire_choice choices[MOST_CHOICES];
} proposal;

typedef enum { UNDECIDED, DECIDED, POSTPONED } change_stage;

typedef struct {
    weft_list member;
    notice notice; // until it is decided, this rank's answer
    change_stage stage;
    bool mine;
    weft_table table;
} change;

// The proposer's side: a request with a step for each answer, whose state is the verdict so far.
static const weft_request_class ballot_class = {0};

// A logical clock, so that a change prevails over all that were in force before it was proposed.
static uint64_t logical_clock;

static void *sequences; // a search tree

static int compare_contexts(const void *first, const void *second) {
    const weft_sequence *a = first, *b = second;
    return (a->context > b->context) - (a->context < b->context);
}

static int compare_sequences(const void *first, const void *second) {
    const weft_sequence *a = first, *b = second;
    if (a->context != b->context)
        return compare_contexts(a, b);
    return (a->id > b->id) - (a->id < b->id);
}

static weft_sequence *find(uint64_t context, uint32_t id) {
    weft_sequence **found =
        tfind(&(weft_sequence){.context = context, .id = id}, &sequences, compare_sequences);
    return found ? *found : NULL;
}

static weft_sequence *find_or_add(uint64_t context, uint32_t id) {
    weft_sequence *sequence = find(context, id);
    if (!sequence) {
        sequence = weft_alloc(sizeof *sequence);
        *sequence = (weft_sequence){
            .changes = WEFT_LIST_EMPTY(sequence->changes), .context = context, .id = id};
        if (!tsearch(sequence, &sequences, compare_sequences))
            weft_panic("out of memory");
    }
    return sequence;
}

weft_sequence *weft_sequence_open(weft_comm *comm, void (*resume)(weft_sequence *sequence),
                                  void *owner) {
    weft_sequence *sequence = find_or_add(comm->context, comm->sequences++);
    sequence->resume = resume;
    sequence->owner = owner;
    return sequence;
}

static void drop(change *old) {
    weft_list_remove(&old->member);
    weft_table_clear(&old->table);
    free(old);
}

void weft_sequence_close(weft_sequence *sequence) {
    weft_list_each_of (change, each, &sequence->changes, member)
        drop(each);
    tdelete(sequence, &sequences, compare_sequences);
    free(sequence);
}

// Closes the sequences that this rank heard of and never opened.
static void forget_context(uint64_t context) {
    const weft_sequence key = {.context = context};
    for (weft_sequence **found; (found = tfind(&key, &sequences, compare_contexts));)
        weft_sequence_close(*found);
}

// For a sequence that is not open: whether it certainly never was.
static bool is_yet_to_open(uint64_t context, uint32_t id) {
    const weft_comm *comm = weft_comm_find(context);
    return comm ? (int32_t)(id - comm->sequences) >= 0 : weft_context_is_new(context);
}

// Changes.

static bool precedes(const notice *a, const notice *b) {
    if (a->number != b->number)
        return a->number < b->number;
    return a->clock != b->clock ? a->clock < b->clock : a->proposer < b->proposer;
}

// Among the changes at a stage, the first that may take over by that call; or NULL.
static change *first_by(const weft_sequence *sequence, uint64_t number, change_stage stage) {
    change *first = NULL;
    weft_list_each_of (change, each, &sequence->changes, member) {
        if (each->stage == stage && each->notice.number <= number &&
            (!first || precedes(&each->notice, &first->notice)))
            first = each;
    }
    return first;
}

bool weft_sequence_holds(const weft_sequence *sequence, uint64_t number) {
    return first_by(sequence, number, UNDECIDED);
}

bool weft_sequence_due(const weft_sequence *sequence, uint64_t number) {
    return first_by(sequence, number, DECIDED);
}

bool weft_sequence_take(weft_sequence *sequence, uint64_t number, weft_collective *kind,
                        weft_table *table) {
    change *first = first_by(sequence, number, DECIDED);
    if (!first)
        return false;
    *kind = first->notice.kind;
    *table = first->table;
    first->table = (weft_table){0};
    drop(first);
    return true;
}

const weft_table *weft_sequence_coming(const weft_sequence *sequence, weft_collective kind,
                                       bool mine) {
    const change *last = NULL;
    weft_list_each_of (const change, each, &sequence->changes, member) {
        bool counts = mine ? each->mine && each->stage != UNDECIDED : each->stage == DECIDED;
        if (counts && each->notice.kind == kind &&
            (!last || precedes(&last->notice, &each->notice)))
            last = each;
    }
    return last ? &last->table : NULL;
}

// Every rank does this, the proposer too.
static change *add_change(weft_sequence *sequence, const notice *heard,
                          const wire_choice *choices) {
    const weft_slot *slot = &weft_collective_slots[heard->kind];
    change *new = weft_alloc_zero(1, sizeof *new);
    new->notice = *heard;
    new->notice.number = sequence->issued - (heard->kind == WEFT_PLACEMENT && sequence->revocable);
    new->notice.clock = logical_clock;
    new->notice.refuser = NOBODY;
    for (const wire_choice *each = choices; each < choices + heard->choices; each++) {
        if (each->module < (uint64_t)slot->count)
            weft_table_add(&new->table,
                           (weft_choice){each->least, each->most, slot->modules[each->module], NULL,
                                         "agreed with another rank"});
        else
            new->notice.refuser = 0;
    }
    if (heard->kind != WEFT_PLACEMENT)
        weft_table_add(&new->table, (weft_choice){0, SIZE_MAX, slot->modules[0], NULL,
                                                  "the slot's first module"});
    weft_list_append(&sequence->changes, &new->member);
    return new;
}

static change *find_undecided(const weft_sequence *sequence, const notice *verdict) {
    weft_list_each_of (change, each, &sequence->changes, member) {
        const notice *its = &each->notice;
        if (each->stage == UNDECIDED && its->proposer == verdict->proposer &&
            its->request == verdict->request && its->kind == verdict->kind)
            return each;
    }
    return NULL;
}

// Changes that will never be used are dropped, so that an idle sequence stays small: an older one
// to the same slot that was postponed, and one of two at the same call.
static void record_verdict(weft_sequence *sequence, change *subject, const notice *verdict) {
    bool postponed = verdict->refuser == ABSENT && subject->mine;
    if (verdict->refuser != NOBODY && !postponed) {
        drop(subject);
        return;
    }
    change *rival = NULL;
    weft_list_each_of (change, each, &sequence->changes, member) {
        if (each->notice.kind != verdict->kind)
            continue;
        if (each->stage == POSTPONED)
            drop(each);
        else if (each->stage == DECIDED && each->notice.number == verdict->number)
            rival = each;
    }
    subject->notice = *verdict;
    subject->stage = postponed ? POSTPONED : DECIDED;
    if (rival && !postponed)
        drop(precedes(&rival->notice, verdict) ? rival : subject);
}

static void decide(const notice *verdict) {
    logical_clock = WEFT_MAX(logical_clock, verdict->clock);
    weft_sequence *sequence = find(verdict->context, verdict->id);
    change *subject = sequence ? find_undecided(sequence, verdict) : NULL;
    if (!subject)
        return;
    record_verdict(sequence, subject, verdict);
    weft_state_changed = true;
    if (sequence->resume)
        sequence->resume(sequence);
}

// The protocol.

static uint32_t frame_bytes(int step, const notice *message) {
    return sizeof *message + (step == PAUSE ? message->choices * sizeof(wire_choice) : 0);
}

static void tell(weft_channel *channel, int step, const notice *message) {
    weft_frame frame = {
        .bytes = frame_bytes(step, message), .kind = WEFT_FRAME_AGREE, .detail = step};
    weft_channel_post(channel, &frame, message, NULL);
}

static void tell_others(const weft_comm *comm, int step, const notice *message) {
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank)
            tell(weft_channel_to(weft_group_peer(comm->group, rank)), step, message);
}

static void announce(weft_request *ballot) {
    WEFT_SCOPED notice *verdict = ballot->state;
    weft_request *client = ballot->owner;
    verdict->clock = WEFT_MAX(verdict->clock, logical_clock) + 1;
    tell_others(ballot->comm, VERDICT, verdict);
    decide(verdict);
    if (client && verdict->refuser >= 0)
        weft_request_fail(client,
                          weft_fail(WEFT_ERR_OTHER, "rank %d lacks one of the %s modules proposed",
                                    verdict->refuser, weft_collective_slots[verdict->kind].name));
    if (client)
        weft_request_step(client);
    weft_request_release(ballot);
}

int weft_agreement_check(weft_collective kind, const weft_table *table) {
    const weft_slot *slot = &weft_collective_slots[kind];
    if (table->count > MOST_CHOICES)
        return weft_fail(WEFT_ERR_ARG, "a table for %s may have %d choices at most", slot->name,
                         MOST_CHOICES);
    for (int i = 0; i < table->count; i++) {
        const weft_module *module = table->choices[i].module;
        if (weft_module_named(slot, module->name) != module)
            return weft_fail(WEFT_ERR_ARG, "that %s is no module of %s", module->name, slot->name);
    }
    return WEFT_OK;
}

void weft_sequence_propose(weft_sequence *sequence, weft_comm *comm, weft_collective kind,
                           const weft_table *table, weft_request *client) {
    weft_request *ballot = weft_request_create(&ballot_class, comm);
    // A table that was agreed before may be one longer, by the choice that every rank adds anyway.
    int count = WEFT_MIN(table->count, MOST_CHOICES);
    proposal pause;
    pause.notice = (notice){sequence->context, sequence->id, ballot->index, comm->rank, kind, count,
                            .refuser = NOBODY};
    for (int i = 0; i < count; i++) {
        const weft_choice *choice = &table->choices[i];
        int module = weft_module_position(&weft_collective_slots[kind], choice->module);
        pause.choices[i] = (wire_choice){choice->least, choice->most, module};
    }
    change *new = add_change(sequence, &pause.notice, pause.choices);
    new->mine = true;
    for (int i = 0; i < count; i++)
        new->table.choices[i].reason = table->choices[i].reason;
    if (client)
        client->steps++;
    ballot->state = memcpy(weft_alloc(sizeof(notice)), &new->notice, sizeof(notice));
    ballot->steps = comm->size;
    tell_others(comm, PAUSE, &pause.notice);
    weft_request_then(ballot, announce, client);
    weft_request_step(ballot);
}

void weft_sequence_retry(weft_sequence *sequence, weft_comm *comm) {
    // Taken aside first, since proposing changes the sequence's list.
    weft_list postponed = WEFT_LIST_EMPTY(postponed);
    for (change *next; (next = first_by(sequence, UINT64_MAX, POSTPONED));) {
        weft_list_remove(&next->member);
        weft_list_append(&postponed, &next->member);
    }
    weft_list_each_of (change, each, &postponed, member) {
        weft_sequence_propose(sequence, comm, each->notice.kind, &each->table, NULL);
        drop(each);
    }
}

static void hear_pause(weft_channel *channel, const notice *heard) {
    weft_sequence *sequence = find(heard->context, heard->id);
    if (!sequence && is_yet_to_open(heard->context, heard->id)) {
        sequence = find_or_add(heard->context, heard->id);
        weft_on_context_end = forget_context;
    }
    notice answer = *heard;
    answer.refuser = ABSENT;
    if (sequence)
        answer = add_change(sequence, heard, (const wire_choice *)(heard + 1))->notice;
    tell(channel, COUNT, &answer);
}

static void hear_count(const weft_channel *channel, const notice *answer) {
    weft_request *ballot =
        answer->request < weft_requests.count ? weft_request_at(answer->request) : NULL;
    if (!ballot || ballot->class != &ballot_class || !ballot->steps)
        weft_panic("peer %d answered a proposal that this rank has not made", channel->peer);
    notice *verdict = ballot->state;
    if (answer->refuser >= 0 && verdict->kind == WEFT_PLACEMENT)
        weft_panic("peer %d refused a change that names no module", channel->peer);
    verdict->number = WEFT_MAX(verdict->number, answer->number);
    verdict->clock = WEFT_MAX(verdict->clock, answer->clock);
    if (answer->refuser >= 0)
        verdict->refuser = weft_group_find(ballot->comm->group, channel->peer);
    else if (answer->refuser == ABSENT && verdict->refuser == NOBODY)
        verdict->refuser = ABSENT;
    weft_request_step(ballot);
}

weft_delivery weft_agreement_arrived(weft_inlet *inlet, const weft_frame *frame,
                                     const void *payload) {
    const notice *heard = payload;
    if (frame->detail > VERDICT || frame->bytes < sizeof *heard || heard->kind > WEFT_PLACEMENT ||
        heard->choices > (heard->kind == WEFT_PLACEMENT ? 0 : MOST_CHOICES) ||
        frame->bytes != frame_bytes(frame->detail, heard))
        weft_panic("peer %d sent a malformed notice about collectives", inlet->channel->peer);
    if (frame->detail == PAUSE)
        hear_pause(inlet->channel, heard);
    else if (frame->detail == COUNT)
        hear_count(inlet->channel, heard);
    else
        decide(heard);
    return WEFT_TAKEN;
}
