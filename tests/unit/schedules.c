// Records every algorithm's schedule for each of thousands of ranks, and plays them all in one
// process, with no library beneath. A send ends only when its receive has begun, and its data is
// read then, so a schedule that leans on buffering or reuses a buffer too soon fails here.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/copy.h"
#include "check.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/modules.h"

// An algorithm that lists something for each rank gets the first size that keeps within this.
enum { MOST_ACTIONS = 600000, MOST_WORDS = 10 << 20 };
static const int sizes[][2] = {{4096, 5003}, {2048, 2051}, {256, 301}};

typedef struct {
    weft_team team;
    weft_schedule schedule;
    weft_recording recording;
    uint32_t *out, *in;
    size_t first; // its actions from here up to `recording.next` have begun
    int pending;
} player;

static player *players;
static int *ready, ready_count;

static uint32_t given(int rank, size_t index) {
    return (uint32_t)weft_mix(((uint64_t)rank << 32) + index);
}

static bool is_dealt(weft_collective kind) {
    return kind == WEFT_SCATTER || kind == WEFT_ALLTOALL || kind == WEFT_REDUCE_SCATTER;
}

static bool is_collected(weft_collective kind) {
    return kind == WEFT_GATHER || kind == WEFT_ALLGATHER || kind == WEFT_ALLTOALL;
}

static void finish(weft_action *action, int rank) {
    action->verb = WEFT_ACTION_WAIT;
    if (!--players[rank].pending)
        ready[ready_count++] = rank;
}

// Pairs a message that has just begun with the oldest that fits it at the other end.
static void pair(int rank, weft_action *action) {
    int other = action->rank;
    player *partner = &players[other];
    bool sends = action->verb == WEFT_ACTION_SEND;
    for (size_t i = partner->first; i < partner->recording.next; i++) {
        weft_action *twin = &partner->recording.actions.items[i];
        if (twin->verb != (sends ? WEFT_ACTION_RECEIVE : WEFT_ACTION_SEND) || twin->rank != rank)
            continue;
        weft_data from = (sends ? action : twin)->message.data,
                  to = (sends ? twin : action)->message.data;
        CHECK_EQ(from.bytes, to.bytes);
        weft_copy(to.base, from.base, to.bytes);
        finish(twin, other);
        finish(action, rank);
        return;
    }
}

static void play(int rank) {
    player *p = &players[rank];
    p->first = p->recording.next;
    p->pending++;
    for (; p->recording.next < p->recording.actions.count; p->recording.next++) {
        weft_action *a = &p->recording.actions.items[p->recording.next];
        if (a->verb == WEFT_ACTION_WAIT && p->pending > 1)
            break;
        if (a->verb == WEFT_ACTION_COPY) {
            CHECK_EQ(a->copy.to.bytes, a->copy.from.bytes);
            weft_copy(a->copy.to.base, a->copy.from.base, a->copy.to.bytes);
        } else if (a->verb == WEFT_ACTION_REDUCE) {
            weft_reduce_into(a->reduce.op, a->reduce.out, a->reduce.a, a->reduce.b, a->reduce.count,
                             a->reduce.type);
        } else if (a->verb != WEFT_ACTION_WAIT) {
            CHECK(a->rank >= 0 && a->rank < p->team.size && a->rank != rank);
            p->pending++;
            pair(rank, a);
        }
    }
    p->pending--;
}

// False if the algorithm declines the call.
static bool record(const weft_algorithm *algorithm, weft_call call, int rank, int size) {
    player *p = &players[rank];
    size_t count = call.send.count, words = count * (is_dealt(call.kind) ? size : 1);
    p->out = weft_resize(NULL, words, sizeof *p->out);
    for (size_t i = 0; i < words; i++)
        p->out[i] = given(rank, i);
    p->in = weft_alloc_zero(count * (is_collected(call.kind) ? size : 1), sizeof *p->in);
    call.send.base = p->out;
    call.receive.base = p->in;
    p->team = (weft_team){.rank = rank, .size = size};
    p->schedule = (weft_schedule){&p->team, rank, size, .recording = &p->recording};
    return algorithm->list(&p->schedule, &call);
}

static void forget(int ranks) {
    for (player *p = players; p < players + ranks; p++) {
        CHECK(!weft_schedule_clear(&p->schedule));
        free(p->recording.actions.items);
        free(p->out);
        free(p->in);
        *p = (player){0};
    }
}

static void check_sums(const weft_call *call, int size) {
    weft_collective kind = call->kind;
    size_t count = call->send.count;
    for (size_t i = 0; i < count * (is_dealt(kind) ? size : 1); i++) {
        uint32_t sum = 0;
        for (int rank = 0; rank < size; rank++) {
            CHECK(kind != WEFT_EXSCAN || !rank || players[rank].in[i] == sum);
            sum += given(rank, i);
            CHECK(kind != WEFT_SCAN || players[rank].in[i] == sum);
        }
        CHECK(kind != WEFT_REDUCE || players[call->root].in[i] == sum);
        CHECK(kind != WEFT_REDUCE_SCATTER || players[i / count].in[i % count] == sum);
        for (int rank = 0; kind == WEFT_ALLREDUCE && rank < size; rank++)
            CHECK_EQ(players[rank].in[i], sum);
    }
}

static void check_blocks(const weft_call *call, int rank, int size) {
    size_t count = call->send.count, start = is_dealt(call->kind) ? rank * count : 0;
    bool collected = is_collected(call->kind);
    const uint32_t *result = call->kind == WEFT_BCAST ? players[rank].out : players[rank].in;
    for (int block = 0; block < (collected ? size : 1); block++) {
        for (size_t i = 0; i < count; i++)
            CHECK_EQ(*result++, given(collected ? block : call->root, start + i));
    }
}

static void play_all(const weft_algorithm *algorithm, const weft_call *call, int size) {
    for (int rank = 0; rank < size; rank++)
        CHECK(record(algorithm, *call, rank, size));
    for (int rank = 0; rank < size; rank++) {
        // No rank may leave a barrier before the last has come.
        for (int early = 0; call->kind == WEFT_BARRIER && rank == size - 1 && early < rank; early++)
            CHECK(players[early].pending);
        for (play(rank); ready_count;)
            play(ready[--ready_count]);
    }
    for (int rank = 0; rank < size; rank++) {
        CHECK(!players[rank].pending &&
              players[rank].recording.next == players[rank].recording.actions.count);
        if (!call->op && call->kind != WEFT_BARRIER &&
            (call->kind != WEFT_GATHER || rank == call->root))
            check_blocks(call, rank, size);
    }
    if (call->op)
        check_sums(call, size);
    forget(size);
}

// Returns the number of ranks at which it was checked, or zero if it declines.
static int check_algorithm(weft_collective kind, const weft_algorithm *algorithm, bool ragged) {
    for (size_t tier = 0;; tier++) {
        int size = sizes[tier][ragged];
        bool blocks = is_dealt(kind) || is_collected(kind);
        weft_buffer vector = {.count = blocks ? 1 : 333, .type = &weft_types[WEFT_UNSIGNED]};
        weft_call call = {kind, size / 3, .send = vector, vector};
        call.op = kind >= WEFT_REDUCE && kind <= WEFT_EXSCAN ? &weft_ops[WEFT_OP_SUM] : NULL;
        bool serves = record(algorithm, call, 0, size);
        size_t actions = players[0].recording.actions.count * size;
        forget(1);
        if (!serves)
            return 0;
        if (tier == 2 || (actions <= MOST_ACTIONS && (!blocks || size * size <= MOST_WORDS))) {
            play_all(algorithm, &call, size);
            return size;
        }
    }
}

int main(void) {
    weft_modules_register();
    players = weft_alloc_zero(sizes[0][1], sizeof *players);
    ready = weft_alloc_zero(sizes[0][1], sizeof *ready);
    for (weft_collective kind = 0; kind < WEFT_ALLGATHERV; kind++) {
        const weft_slot *slot = &weft_collective_slots[kind];
        for (int i = 0; i < slot->count; i++) {
            const weft_module *module = slot->modules[i];
            if (module->needs || !strcmp(module->name, "hierarchical"))
                continue; // these need ranks that run
            int even = check_algorithm(kind, (const weft_algorithm *)module, false);
            int ragged = check_algorithm(kind, (const weft_algorithm *)module, true);
            printf("%s %s: %d and %d ranks\n", slot->name, module->name, even, ragged);
            CHECK(even);
        }
    }
    free(players);
    free(ready);
}
