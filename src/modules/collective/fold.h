// Reductions that pair ranks off need a power of two of them. The first ranks therefore fold in
// pairs, the even one leaving its vector to the odd one, which keeps the operands in rank order.
#pragma once

#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

typedef struct {
    int nodes, pairs;
    int node; // this rank's place among those that are left, or -1
} weft_fold;

static inline weft_fold weft_fold_place(const weft_schedule *schedule) {
    int nodes = weft_power_within(schedule->size), pairs = schedule->size - nodes;
    int rank = schedule->rank;
    int node = rank - pairs;
    if (rank < 2 * pairs)
        node = rank % 2 ? rank / 2 : -1;
    return (weft_fold){nodes, pairs, node};
}

static inline int weft_fold_rank(const weft_fold *fold, int node) {
    return node < fold->pairs ? 2 * node + 1 : node + fold->pairs;
}

// Returns the node's vector of `count` elements: the rank's own, or the pair's sum, in `room`.
static inline weft_sum weft_fold_in(weft_schedule *schedule, const weft_call *call,
                                    const weft_fold *fold, void *room, size_t count) {
    weft_sum sum = {.latest = call->send.base, .room = room};
    if (fold->node < 0) {
        weft_schedule_send(schedule, schedule->rank + 1,
                           weft_vector_part(call, sum.latest, 0, count));
        weft_schedule_wait(schedule);
    } else if (fold->node < fold->pairs) {
        weft_sum_receive(schedule, call, &sum, schedule->rank - 1, 0, count, false);
    }
    return sum;
}

// Gives the even rank of a pair its result.
static inline void weft_fold_out(weft_schedule *schedule, const weft_fold *fold, weft_data data) {
    if (fold->node < 0)
        weft_schedule_receive(schedule, schedule->rank + 1, data);
    else if (fold->node < fold->pairs)
        weft_schedule_send(schedule, schedule->rank - 1, data);
}

typedef struct {
    size_t first, end;
} weft_half;

// The elements that `node` holds after the rounds of weft_halve below distance `limit`.
static inline weft_half weft_half_of(const weft_call *call, int node, int limit) {
    weft_half held = {0, call->send.count};
    for (int bit = 1; bit < limit; bit *= 2) {
        size_t middle = (held.first + held.end) / 2;
        if (node & bit)
            held.first = middle;
        else
            held.end = middle;
    }
    return held;
}

static inline weft_data weft_halving_part(const weft_call *call, const void *base, int node,
                                          int limit) {
    weft_half held = weft_half_of(call, node, limit);
    return weft_vector_part(call, base, held.first, held.end);
}

// A reduce-scatter by recursive halving. Partners are at doubling distances, so each element is
// summed in the same order as by recursive doubling. Leaves this node's last part of the sum in its
// place in `room`, which holds a whole vector.
static inline void weft_halve(weft_schedule *schedule, const weft_call *call, const weft_fold *fold,
                              void *room) {
    weft_sum sum = weft_fold_in(schedule, call, fold, room, call->send.count);
    for (int bit = 1; fold->node >= 0 && bit < fold->nodes; bit *= 2) {
        int partner = weft_fold_rank(fold, fold->node ^ bit);
        weft_schedule_send(schedule, partner,
                           weft_halving_part(call, sum.latest, fold->node ^ bit, 2 * bit));
        weft_half kept = weft_half_of(call, fold->node, 2 * bit);
        weft_sum_receive(schedule, call, &sum, partner, kept.first, kept.end - kept.first,
                         !(fold->node & bit));
    }
}
