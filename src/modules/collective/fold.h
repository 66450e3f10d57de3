// Reductions that pair ranks off need a power of two of them. The first ranks therefore fold in
// pairs, the even one leaving its vector to the odd one, which keeps the operands in rank order.
#pragma once

#include "modules/collective/algorithm.h"

typedef struct {
    int nodes, pairs;
    int node; // this rank's place among those that are left, or -1
} weft_fold;

static inline weft_fold weft_fold_place(const weft_schedule *schedule) {
    int nodes = weft_power_within(schedule->size), pairs = schedule->size - nodes;
    int rank = schedule->rank;
    return (weft_fold){nodes, pairs, rank >= 2 * pairs ? rank - pairs : rank % 2 ? rank / 2 : -1};
}

static inline int weft_fold_rank(const weft_fold *fold, int node) {
    return node < fold->pairs ? 2 * node + 1 : node + fold->pairs;
}

// Returns the node's vector of `count` elements: the rank's own, or the pair's sum, in `room`.
static inline const void *weft_fold_in(weft_schedule *schedule, const weft_call *call,
                                       const weft_fold *fold, void *room, size_t count) {
    const void *own = call->send.base;
    if (fold->node >= fold->pairs)
        return own;
    if (fold->node < 0) {
        weft_schedule_send(schedule, schedule->rank + 1, weft_vector_part(call, own, 0, count));
        weft_schedule_wait(schedule);
        return own;
    }
    void *theirs = room == own ? weft_schedule_elements(schedule, count, call->send.type) : room;
    weft_schedule_receive(schedule, schedule->rank - 1, weft_vector_part(call, theirs, 0, count));
    weft_schedule_wait(schedule);
    weft_schedule_reduce(schedule, call, room, theirs, own, count);
    return room;
}

// Gives the even rank of a pair its result.
static inline void weft_fold_out(weft_schedule *schedule, const weft_fold *fold, weft_data data) {
    if (fold->node < 0)
        weft_schedule_receive(schedule, schedule->rank + 1, data);
    else if (fold->node < fold->pairs)
        weft_schedule_send(schedule, schedule->rank - 1, data);
}

// out = mine op theirs, or the other way round if theirs comes from the lower ranks.
static inline void weft_reduce_in_order(weft_schedule *schedule, const weft_call *call, void *out,
                                        const void *mine, const void *theirs, bool mine_first,
                                        size_t count) {
    weft_schedule_reduce(schedule, call, out, mine_first ? mine : theirs,
                         mine_first ? theirs : mine, count);
}
