#include "engine/agreement.h"

#include "engine/channel.h"

enum { PAUSE, COUNT, VERDICT }; // a frame's detail; its words are the context and the sequence's id

typedef struct {
    uint64_t least, most, module;
} wire_choice;

typedef struct {
    uint32_t request; // the proposer's index for it, which with `proposer` names the change
    int32_t proposer; // its rank
    uint32_t kind;
    int32_t refuser; // a rank, or -1
    uint64_t number, clock;
} notice;

enum { MOST_CHOICES = (WEFT_FRAME_ROOM - sizeof(notice)) / sizeof(wire_choice) };

typedef struct {
    notice notice;
    int32_t rank; // of the receiver, which may not know it yet
    uint32_t count;
    wire_choice choices[MOST_CHOICES - 1];
} pause_notice;

typedef struct {
    weft_list member;
    notice notice; // until it is decided, `number` is what this rank answered
    bool decided, mine;
    weft_table table;
} change;

// The proposer's side, as the state of a request with a step for each answer.
typedef struct {
    notice notice;
    uint64_t context;
    uint32_t id;
    weft_request *client;
} ballot;

static const weft_request_class ballot_class = {0};

// A logical clock, so that a change prevails over all that were in force before it was proposed.
static uint64_t logical_clock;

// Sequences, in a hash table with chains.

static weft_sequence **buckets;
static size_t bucket_count, sequence_count;

static weft_sequence **place_of(uint64_t context, uint32_t id) {
    weft_sequence **place = &buckets[weft_mix(context + ((uint64_t)id << 40)) & (bucket_count - 1)];
    while (*place && ((*place)->context != context || (*place)->id != id))
        place = &(*place)->next;
    return place;
}

static void grow(void) {
    weft_sequence **old = buckets;
    size_t old_count = bucket_count;
    bucket_count = old_count ? 2 * old_count : 16;
    buckets = weft_alloc_zero(bucket_count, sizeof *buckets);
    for (size_t i = 0; i < old_count; i++) {
        while (old[i]) {
            weft_sequence *sequence = old[i];
            old[i] = sequence->next;
            sequence->next = NULL;
            *place_of(sequence->context, sequence->id) = sequence;
        }
    }
    free(old);
}

static weft_sequence *find_or_add(uint64_t context, uint32_t id) {
    if (sequence_count == bucket_count)
        grow();
    weft_sequence **place = place_of(context, id);
    if (!*place) {
        *place = weft_alloc(sizeof **place);
        **place = (weft_sequence){.context = context, .id = id};
        weft_list_init(&(*place)->changes);
        sequence_count++;
    }
    return *place;
}

weft_sequence *weft_sequence_open(uint64_t context, uint32_t id,
                                  void (*resume)(weft_sequence *sequence), void *owner) {
    weft_sequence *sequence = find_or_add(context, id);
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
    weft_list_each (node, &sequence->changes)
        drop(WEFT_CONTAINER(node, change, member));
    *place_of(sequence->context, sequence->id) = sequence->next;
    sequence_count--;
    free(sequence);
}

// Changes.

static bool precedes(const notice *a, const notice *b) {
    if (a->number != b->number)
        return a->number < b->number;
    return a->clock != b->clock ? a->clock < b->clock : a->proposer < b->proposer;
}

bool weft_sequence_holds(const weft_sequence *sequence, uint64_t number) {
    weft_list_each (node, &sequence->changes) {
        const change *each = WEFT_CONTAINER(node, change, member);
        if (!each->decided && each->notice.number <= number)
            return true;
    }
    return false;
}

bool weft_sequence_due(const weft_sequence *sequence, uint64_t number) {
    weft_list_each (node, &sequence->changes) {
        const change *each = WEFT_CONTAINER(node, change, member);
        if (each->decided && each->notice.number <= number)
            return true;
    }
    return false;
}

static uint64_t count_for(const weft_sequence *sequence, int kind) {
    return sequence->issued - (kind == WEFT_PLACEMENT && sequence->revocable);
}

bool weft_sequence_take(weft_sequence *sequence, uint64_t number, weft_collective *kind,
                        weft_table *table) {
    change *first = NULL;
    weft_list_each (node, &sequence->changes) {
        change *each = WEFT_CONTAINER(node, change, member);
        if (each->decided && each->notice.number <= number &&
            (!first || precedes(&each->notice, &first->notice)))
            first = each;
    }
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
    weft_list_each (node, &sequence->changes) {
        const change *each = WEFT_CONTAINER(node, change, member);
        if (each->decided && each->notice.kind == kind && (each->mine || !mine) &&
            (!last || precedes(&last->notice, &each->notice)))
            last = each;
    }
    return last ? &last->table : NULL;
}

// Of two changes to a slot at the same call, one will never be used; so an idle sequence stays
// small.
static void drop_superseded(weft_sequence *sequence, change *new) {
    weft_list_each (node, &sequence->changes) {
        change *each = WEFT_CONTAINER(node, change, member);
        if (each != new && each->decided && each->notice.kind == new->notice.kind &&
            each->notice.number == new->notice.number) {
            drop(precedes(&each->notice, &new->notice) ? each : new);
            return;
        }
    }
}

static change *add_change(weft_sequence *sequence, const notice *heard) {
    change *new = weft_alloc_zero(1, sizeof *new);
    new->notice = *heard;
    new->notice.number = count_for(sequence, heard->kind);
    weft_list_append(&sequence->changes, &new->member);
    return new;
}

static void add_choice(change *new, size_t least, size_t most, const weft_module *module,
                       const char *reason) {
    weft_table_add(&new->table, (weft_choice){least, most, module, NULL, reason});
}

static void add_last_resort(change *new) {
    if (new->notice.kind != WEFT_PLACEMENT)
        add_choice(new, 0, SIZE_MAX, weft_collective_slots[new->notice.kind].modules[0],
                   "the slot's first module");
}

static void decide(uint64_t context, uint32_t id, const notice *verdict) {
    logical_clock = WEFT_MAX(logical_clock, verdict->clock);
    weft_sequence *sequence = bucket_count ? *place_of(context, id) : NULL;
    if (!sequence)
        return;
    weft_list_each (node, &sequence->changes) {
        change *each = WEFT_CONTAINER(node, change, member);
        if (each->decided || each->notice.proposer != verdict->proposer ||
            each->notice.request != verdict->request)
            continue;
        each->notice = *verdict;
        each->decided = true;
        if (verdict->refuser >= 0)
            drop(each);
        else
            drop_superseded(sequence, each);
        break;
    }
    weft_stirred = true;
    if (sequence->resume)
        sequence->resume(sequence);
}

// The protocol.

static void tell(weft_channel *channel, int step, uint64_t context, uint32_t id,
                 const void *payload, size_t bytes) {
    weft_frame frame = {
        .bytes = (uint32_t)bytes, .kind = WEFT_FRAME_AGREE, .detail = step, .word = {context, id}};
    weft_channel_post(channel, &frame, payload, NULL);
}

static weft_channel *channel_of(const weft_comm *comm, int rank) {
    return weft_channel_to(weft_group_peer(comm->group, rank));
}

static void announce(weft_request *request) {
    ballot *vote = request->state;
    notice *verdict = &vote->notice;
    verdict->clock = WEFT_MAX(verdict->clock, logical_clock) + 1;
    for (int rank = 0; rank < request->comm->size; rank++) {
        if (rank != request->comm->rank)
            tell(channel_of(request->comm, rank), VERDICT, vote->context, vote->id, verdict,
                 sizeof *verdict);
    }
    decide(vote->context, vote->id, verdict);
    if (vote->client && verdict->refuser >= 0)
        weft_request_fail(vote->client,
                          weft_fail(WEFT_ERR_OTHER, "rank %d lacks one of the %s modules proposed",
                                    verdict->refuser, weft_collective_slots[verdict->kind].name));
    if (vote->client)
        weft_request_step(vote->client);
    free(vote);
    weft_request_release(request);
}

int weft_agreement_check(weft_collective kind, const weft_table *table) {
    const weft_slot *slot = &weft_collective_slots[kind];
    if (table->count >= MOST_CHOICES)
        return weft_fail(WEFT_ERR_ARG, "a table for %s may have %d choices at most", slot->name,
                         MOST_CHOICES - 1);
    for (int i = 0; i < table->count; i++) {
        const weft_module *module = table->choices[i].module;
        if (weft_module_named(slot, module->name) != module)
            return weft_fail(WEFT_ERR_ARG, "that %s is no module of %s", module->name, slot->name);
    }
    return WEFT_OK;
}

void weft_sequence_propose(weft_sequence *sequence, weft_comm *comm, weft_collective kind,
                           const weft_table *table, weft_request *client) {
    weft_request *request = weft_request_create(&ballot_class, comm);
    ballot *vote = request->state = weft_alloc(sizeof *vote);
    *vote = (ballot){{request->index, comm->rank, kind, -1, count_for(sequence, kind), 0},
                     sequence->context,
                     sequence->id,
                     client};
    if (client)
        client->steps++;

    pause_notice pause;
    pause.notice = vote->notice;
    pause.count = table->count;
    change *new = add_change(sequence, &vote->notice);
    new->mine = true;
    for (int i = 0; i < table->count; i++) {
        const weft_choice *choice = &table->choices[i];
        int module = weft_module_position(&weft_collective_slots[kind], choice->module);
        pause.choices[i] = (wire_choice){choice->least, choice->most, module};
        add_choice(new, choice->least, choice->most, choice->module, choice->reason);
    }
    add_last_resort(new);

    request->steps = comm->size;
    for (pause.rank = 0; pause.rank < comm->size; pause.rank++) {
        if (pause.rank != comm->rank)
            tell(channel_of(comm, pause.rank), PAUSE, vote->context, vote->id, &pause,
                 offsetof(pause_notice, choices) + pause.count * sizeof(wire_choice));
    }
    weft_request_then(request, announce, NULL);
    weft_request_step(request);
}

static void hear_pause(weft_channel *channel, const weft_frame *frame, const pause_notice *pause) {
    if (frame->bytes < offsetof(pause_notice, choices) ||
        (pause->count && pause->notice.kind == WEFT_PLACEMENT) ||
        frame->bytes != offsetof(pause_notice, choices) + pause->count * sizeof(wire_choice))
        weft_panic("peer %d proposed a malformed table of collectives", channel->peer);
    const weft_slot *slot = &weft_collective_slots[pause->notice.kind];
    change *new = add_change(find_or_add(frame->word[0], frame->word[1]), &pause->notice);
    notice answer = new->notice;
    answer.clock = logical_clock;
    for (uint32_t i = 0; i < pause->count; i++) {
        const wire_choice *choice = &pause->choices[i];
        if (choice->module < (uint64_t)slot->count)
            add_choice(new, choice->least, choice->most, slot->modules[choice->module],
                       "agreed with another rank");
        else
            answer.refuser = pause->rank;
    }
    add_last_resort(new);
    tell(channel, COUNT, frame->word[0], frame->word[1], &answer, sizeof answer);
}

static void hear_count(const weft_channel *channel, const notice *answer) {
    weft_request *request =
        answer->request < weft_requests.count ? weft_request_at(answer->request) : NULL;
    if (!request || request->class != &ballot_class)
        weft_panic("peer %d answered a proposal that this rank has not made", channel->peer);
    notice *verdict = &((ballot *)request->state)->notice;
    verdict->number = WEFT_MAX(verdict->number, answer->number);
    verdict->clock = WEFT_MAX(verdict->clock, answer->clock);
    verdict->refuser = WEFT_MAX(verdict->refuser, answer->refuser);
    weft_request_step(request);
}

static weft_delivery hear(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    const notice *heard = payload;
    if (frame->bytes < sizeof *heard || heard->kind > WEFT_PLACEMENT)
        weft_panic("peer %d sent a malformed notice about collectives", inlet->channel->peer);
    if (frame->detail == PAUSE)
        hear_pause(inlet->channel, frame, payload);
    else if (frame->detail == COUNT)
        hear_count(inlet->channel, heard);
    else
        decide(frame->word[0], frame->word[1], heard);
    return WEFT_TAKEN;
}

void weft_agreement_listen(void) {
    weft_frame_handlers[WEFT_FRAME_AGREE] = hear;
}
