#include "engine/coll/agreement.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/remote_link.h"
#include "engine/channel/send_queue.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"
#include "engine/peer/tree.h"

enum {
    MOST_CHOICES = (WEFT_FRAME_ROOM - sizeof(weft_agree_header)) / sizeof(weft_agree_choice),
    MOST_CHILDREN = 31,
    NOBODY = -1,
};

typedef struct {
    int peer;        // NOBODY for the proposer's parent, and for a child that is absent
    uint32_t ballot; // its index there; 0 if that rank is absent, or has yet to answer
} neighbour;

// One rank's part in one proposal, from the PAUSE to the VERDICT. It is the state of a request,
// whose index names it in frames, and which has a step for each COUNT that is due.
typedef struct {
    weft_agree_header header; // the PAUSE, with the subtree's answers so far
    neighbour parent;
    int child_count;
    neighbour children[MOST_CHILDREN];
    weft_request *client; // the proposer's, or NULL
    weft_group *group;    // held, so that neighbours in other jobs stay peers; or NULL
    weft_request *request;
    weft_list member;
} ballot;

static weft_list ballots = WEFT_LIST_EMPTY(ballots);
static bool has_retired; // this process opens no more ballots

static void destroy_ballot(weft_request *request) {
    ballot *own = request->state;
    weft_list_remove(&own->member);
    if (own->group)
        weft_group_release(own->group);
    free(own);
}

static bool has_closed(int peer) {
    return weft_peers[peer].state == WEFT_CLOSED;
}

static const weft_request_class ballot_class = {.destroy = destroy_ballot};

// So that a change prevails over all that were in force before it was proposed.
static uint64_t logical_clock;

static void post(int peer, weft_agree_frame detail, const void *payload, size_t bytes) {
    weft_frame frame = {.bytes = (uint32_t)bytes, .kind = WEFT_FRAME_AGREE, .detail = detail};
    weft_channel_post(weft_channel_to(peer), &frame, payload, NULL);
}

// VERDICT.

static void apply_verdict(const weft_agree_header *verdict, uint32_t ballot_index) {
    weft_sequence *sequence = weft_sequence_find(verdict->context, verdict->sequence);
    weft_table_change *change = sequence ? weft_sequence_undecided(sequence, ballot_index) : NULL;
    if (!change)
        return;
    weft_change_point point = {verdict->number, verdict->clock, verdict->proposer};
    if (verdict->refuser == WEFT_NONE_REFUSES)
        weft_sequence_decide(sequence, change, WEFT_CHANGE_DECIDED, point);
    else if (verdict->refuser == WEFT_ONE_IS_ABSENT && change->mine)
        weft_sequence_decide(sequence, change, WEFT_CHANGE_POSTPONED, point);
    else
        weft_table_change_drop(change);
    weft_state_changed = true;
    if (sequence->resume)
        sequence->resume(sequence);
}

// The ballot's header has the verdict by now.
static void conclude(weft_request *request) {
    const ballot *own = request->state;
    weft_agree_header verdict = own->header;
    logical_clock = WEFT_MAX(logical_clock, verdict.clock);
    for (int i = 0; i < own->child_count; i++) {
        verdict.receiver_ballot = own->children[i].ballot;
        if (verdict.receiver_ballot)
            post(own->children[i].peer, WEFT_AGREE_VERDICT, &verdict, sizeof verdict);
    }
    apply_verdict(&verdict, request->index);
    if (own->client && verdict.refuser >= 0) {
        int error = weft_fail(WEFT_ERR_OTHER, "rank %d lacks one of the %s modules proposed",
                              verdict.refuser, weft_collective_slots[verdict.kind].name);
        weft_request_fail(own->client, error);
    }
    if (own->client)
        weft_request_step(own->client);
    weft_request_release(request);
}

static weft_request *find_ballot(uint32_t index) {
    weft_request *request = index < weft_requests.count ? weft_request_at(index) : NULL;
    return request && request->class == &ballot_class ? request : NULL;
}

static void hear_verdict(int peer, const weft_agree_header *verdict) {
    weft_request *request = find_ballot(verdict->receiver_ballot);
    if (!request || request->steps)
        weft_panic("peer %d decided a proposal that this rank has not answered", peer);
    ballot *own = request->state;
    own->header.number = verdict->number;
    own->header.clock = verdict->clock;
    own->header.refuser = verdict->refuser;
    conclude(request);
}

// COUNT.

// Once the whole subtree has answered.
static void finish_count(weft_request *request) {
    ballot *own = request->state;
    weft_agree_header *total = &own->header;
    total->clock = WEFT_MAX(total->clock, logical_clock);
    bool is_proposer = total->receiver == total->proposer;
    if (is_proposer) {
        total->clock++;
        conclude(request);
    } else {
        total->receiver_ballot = own->parent.ballot;
        post(own->parent.peer, WEFT_AGREE_COUNT, total, sizeof *total);
    }
}

static neighbour *find_silent_child(ballot *own, int peer) {
    for (int i = 0; i < own->child_count; i++) {
        if (own->children[i].peer == peer && !own->children[i].ballot)
            return &own->children[i];
    }
    return NULL;
}

static void hear_count(int peer, const weft_agree_header *count) {
    weft_request *request = find_ballot(count->receiver_ballot);
    neighbour *child = request && request->steps ? find_silent_child(request->state, peer) : NULL;
    if (!child)
        weft_panic("peer %d answered a proposal that this rank has not sent it", peer);
    weft_agree_header *total = &((ballot *)request->state)->header;
    bool refuses = count->refuser >= 0;
    if (refuses && total->kind == WEFT_PLACEMENT)
        weft_panic("peer %d refused a change that names no module", peer);
    child->ballot = count->sender_ballot;
    if (!child->ballot)
        child->peer = NOBODY;
    total->number = WEFT_MAX(total->number, count->number);
    total->clock = WEFT_MAX(total->clock, count->clock);
    if (refuses || total->refuser == WEFT_NONE_REFUSES)
        total->refuser = count->refuser;
    weft_request_step(request);
}

static void count_as_absent(ballot *own) {
    if (own->header.refuser == WEFT_NONE_REFUSES)
        own->header.refuser = WEFT_ONE_IS_ABSENT;
}

// A process of another job may end without having seen its PAUSE.
static void on_process_closed(int peer) {
    weft_list_each_of (ballot, own, &ballots, member) {
        neighbour *child = find_silent_child(own, peer);
        if (!child)
            continue;
        child->peer = NOBODY;
        count_as_absent(own);
        weft_request_step(own->request);
    }
}

// PAUSE.

// A proposal as one rank has it. That rank knows its subtree from `group`, or else from `listed`.
typedef struct {
    weft_agree_header header;
    const weft_agree_choice *choices;
    weft_tree tree;
    weft_group *group;
    const int32_t *listed;
} proposal;

static size_t bytes_before_list(const weft_agree_header *pause) {
    return sizeof *pause + pause->choices * sizeof(weft_agree_choice);
}

static int rank_below(const proposal *proposed, int distance) {
    return weft_rank_after(proposed->header.receiver, distance, proposed->header.size);
}

static int peer_below(const proposal *proposed, int distance) {
    if (!proposed->group)
        return proposed->listed[distance];
    return weft_group_peer(proposed->group, rank_below(proposed, distance));
}

// Only these have the same peer number in every rank of this job.
static bool is_own_job(int peer) {
    return peer >= 0 && peer < weft_self.boot.size;
}

// Lists the subtree of the child at `distance`, and gives the list's bytes; or 0 if it cannot.
static size_t list_subtree(const proposal *proposed, int distance, int32_t *list, size_t room) {
    int span = WEFT_MIN(distance, proposed->tree.span - distance);
    size_t bytes = (size_t)span * sizeof *list;
    if (bytes > room)
        return 0;
    for (int i = 0; i < span; i++) {
        list[i] = peer_below(proposed, distance + i);
        if (!is_own_job(list[i]))
            return 0;
    }
    return bytes;
}

static void pause_children(weft_request *request, const proposal *proposed) {
    ballot *own = request->state;
    size_t start = bytes_before_list(&proposed->header);
    WEFT_SCOPED weft_agree_header *pause = weft_alloc(WEFT_FRAME_ROOM);
    *pause = own->header;
    weft_copy(pause + 1, proposed->choices, start - sizeof *pause);
    int32_t *list = (int32_t *)((char *)pause + start);
    weft_tree_each_child (distance, proposed->tree, WEFT_BINOMIAL) {
        int peer = peer_below(proposed, distance);
        if (has_closed(peer)) {
            count_as_absent(own);
            continue;
        }
        own->children[own->child_count++] = (neighbour){.peer = peer};
        request->steps++;
        pause->receiver = rank_below(proposed, distance);
        size_t listed = list_subtree(proposed, distance, list, WEFT_FRAME_ROOM - start);
        weft_remote_process_will_ask(peer);
        post(peer, WEFT_AGREE_PAUSE, pause, start + listed);
    }
}

// False if this rank lacks one of the modules.
static bool read_table(const proposal *proposed, weft_table *table) {
    if (proposed->header.kind == WEFT_PLACEMENT)
        return true;
    const weft_slot *slot = &weft_collective_slots[proposed->header.kind];
    bool complete = true;
    for (int i = 0; i < proposed->header.choices; i++) {
        const weft_agree_choice *choice = &proposed->choices[i];
        if (choice->module >= (uint64_t)slot->count) {
            complete = false;
            continue;
        }
        weft_table_add(table, (weft_choice){.least = choice->least,
                                            .most = choice->most,
                                            .module = slot->modules[choice->module],
                                            .reason = "agreed with another rank"});
    }
    weft_table_add(table, (weft_choice){.most = SIZE_MAX,
                                        .module = slot->modules[0],
                                        .reason = "the slot's first module"});
    return complete;
}

// Every rank does this, the proposer too: it holds its next calls, and pauses its children. The
// caller then ends the request's first step.
static weft_table_change *open_ballot(weft_request *request, weft_sequence *sequence,
                                      const proposal *proposed) {
    weft_table_change *change =
        weft_sequence_pause(sequence, proposed->header.kind, request->index);
    bool complete = read_table(proposed, &change->table);
    ballot *own = WEFT_NEW(ballot, 1);
    own->header = proposed->header;
    own->header.sender_ballot = request->index;
    own->header.number = change->point.number;
    own->header.clock = logical_clock;
    own->header.refuser = complete ? WEFT_NONE_REFUSES : proposed->header.receiver;
    own->parent.peer = NOBODY;
    own->group = proposed->group ? weft_group_hold(proposed->group) : NULL;
    own->request = request;
    request->state = own;
    weft_list_append(&ballots, &own->member);
    weft_on_process_closed = on_process_closed;
    pause_children(request, proposed);
    weft_request_then(request, finish_count, NULL);
    return change;
}

// False if the frame makes no sense.
static bool read_pause(const weft_agree_header *pause, size_t bytes, proposal *proposed) {
    bool has_ranks = pause->proposer >= 0 && pause->proposer < pause->size &&
                     pause->receiver >= 0 && pause->receiver < pause->size &&
                     pause->receiver != pause->proposer;
    int most_choices = pause->kind == WEFT_PLACEMENT ? 0 : MOST_CHOICES;
    size_t start = bytes_before_list(pause);
    if (!has_ranks || pause->kind > WEFT_PLACEMENT || pause->choices > most_choices ||
        bytes < start)
        return false;
    *proposed = (proposal){
        .header = *pause,
        .choices = (const weft_agree_choice *)(pause + 1),
        .tree = weft_tree_of(pause->receiver, pause->proposer, pause->size, WEFT_BINOMIAL)};
    const weft_comm *comm = weft_comm_find(pause->context);
    if (comm && comm->size == pause->size)
        proposed->group = comm->group;
    if (bytes == start)
        return true;
    if (bytes - start != (size_t)proposed->tree.span * sizeof *proposed->listed)
        return false;
    proposed->listed = (const int32_t *)((const char *)pause + start);
    for (int i = 0; i < proposed->tree.span; i++) {
        if (!is_own_job(proposed->listed[i]))
            return false;
    }
    return true;
}

static void hear_pause(int peer, const weft_agree_header *pause, size_t bytes) {
    proposal proposed;
    if (!read_pause(pause, bytes, &proposed))
        weft_panic("peer %d sent a malformed proposal about collectives", peer);
    bool knows_children = proposed.tree.span == 1 || proposed.group || proposed.listed;
    bool takes_part = knows_children && !has_retired;
    weft_sequence *sequence =
        takes_part ? weft_sequence_expect(pause->context, pause->sequence) : NULL;
    if (!sequence) {
        weft_agree_header absent = {.receiver_ballot = pause->sender_ballot,
                                    .refuser = WEFT_ONE_IS_ABSENT};
        post(peer, WEFT_AGREE_COUNT, &absent, sizeof absent);
        return;
    }
    weft_request *request = weft_request_create(&ballot_class, NULL);
    open_ballot(request, sequence, &proposed);
    ((ballot *)request->state)->parent = (neighbour){peer, pause->sender_ballot};
    weft_request_step(request);
}

weft_delivery weft_agreement_arrived(weft_inlet *inlet, const weft_frame *frame,
                                     const void *payload) {
    int peer = inlet->channel->peer;
    bool header_alone = frame->bytes == sizeof(weft_agree_header);
    if (frame->detail == WEFT_AGREE_PAUSE && frame->bytes >= sizeof(weft_agree_header))
        hear_pause(peer, payload, frame->bytes);
    else if (frame->detail == WEFT_AGREE_COUNT && header_alone)
        hear_count(peer, payload);
    else if (frame->detail == WEFT_AGREE_VERDICT && header_alone)
        hear_verdict(peer, payload);
    else
        weft_panic("peer %d sent a malformed frame about collectives", peer);
    return WEFT_TAKEN;
}

static bool awaits_verdict(void) {
    weft_list_each_of (const ballot, own, &ballots, member) {
        bool is_orphan = own->parent.peer != NOBODY && has_closed(own->parent.peer);
        if (!is_orphan)
            return true;
    }
    return false;
}

// Within one job there is no need: its ranks serve each other until all are finalising.
void weft_agreement_retire(void) {
    if (!weft_remote_process_count)
        return;
    has_retired = true;
    WEFT_WAIT_UNTIL(!awaits_verdict());
}

// The proposer.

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

void weft_agreement_propose(weft_sequence *sequence, weft_comm *comm, weft_collective kind,
                            const weft_table *table, weft_request *client) {
    // A table that was agreed before may be one longer, by the choice that every rank adds anyway.
    int count = WEFT_MIN(table->count, MOST_CHOICES);
    weft_agree_choice choices[MOST_CHOICES];
    for (int i = 0; i < count; i++) {
        const weft_choice *choice = &table->choices[i];
        int module = weft_module_position(&weft_collective_slots[kind], choice->module);
        choices[i] = (weft_agree_choice){choice->least, choice->most, module};
    }
    proposal proposed = {.header = {.context = comm->context,
                                    .sequence = sequence->id,
                                    .size = comm->size,
                                    .proposer = comm->rank,
                                    .receiver = comm->rank,
                                    .kind = kind,
                                    .choices = count},
                         .choices = choices,
                         .tree = weft_tree_of(comm->rank, comm->rank, comm->size, WEFT_BINOMIAL),
                         .group = comm->group};
    weft_request *request = weft_request_create(&ballot_class, comm);
    weft_table_change *change = open_ballot(request, sequence, &proposed);
    change->mine = true;
    for (int i = 0; i < count; i++)
        change->table.choices[i].reason = table->choices[i].reason;
    ((ballot *)request->state)->client = client;
    if (client)
        client->steps++;
    weft_request_step(request);
}

void weft_agreement_retry(weft_sequence *sequence, weft_comm *comm) {
    // Taken aside first, since proposing changes the sequence's list.
    weft_list postponed = WEFT_LIST_EMPTY(postponed);
    weft_sequence_take_postponed(sequence, &postponed);
    weft_list_each_of (weft_table_change, change, &postponed, member) {
        weft_agreement_propose(sequence, comm, change->kind, &change->table, NULL);
        weft_table_change_drop(change);
    }
}
