// What the collectives' modules share: the shapes in which ranks talk, and the algorithms that
// others are built from. engine/coll/schedule.h says how an algorithm is written.
#pragma once

#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/peer/tree.h"

extern const weft_algorithm weft_barrier_dissemination, weft_bcast_binomial, weft_reduce_binomial,
    weft_scatter_linear, weft_allreduce_recursive_doubling, weft_allgather_bruck;

// Gives a module a second name, under which another slot lists it.
#define WEFT_SAME_ALGORITHM(name, as) extern const weft_algorithm name __attribute__((alias(#as)))

// Runs what a module must do before its first blocking call. That has a schedule of its own, so
// that an earlier error in the call cannot leave the ranks in disagreement.
static inline void weft_run_aside(const weft_schedule *schedule, const weft_algorithm *algorithm,
                                  const weft_call *call) {
    weft_schedule setup = {.team = schedule->team,
                           .rank = schedule->rank,
                           .size = schedule->size,
                           .tag = schedule->tag};
    algorithm->list(&setup, call);
    weft_schedule_wait(&setup);
    if (weft_schedule_clear(&setup))
        weft_panic("the ranks of a communicator are in different collectives: %s",
                   weft_error_text());
}

// The rank `distance` places after `rank`, round the team. The distance may be negative, by less
// than the team's size.
static inline int weft_around(const weft_schedule *schedule, int rank, int distance) {
    return weft_rank_after(rank, distance, schedule->size);
}

// This rank's place in the team's binomial tree. It has a child at each power of two below `span`.
static inline weft_tree weft_tree_place(const weft_schedule *schedule, int root) {
    return weft_tree_of(schedule->rank, root, schedule->size, WEFT_BINOMIAL);
}

// The largest power of two that is at most `number`, or zero.
static inline int weft_power_within(int number) {
    return number ? 1 << (31 - __builtin_clz((unsigned)number)) : 0;
}

// Where part `index` starts when `total` is cut into `parts` that differ by one at most.
static inline size_t weft_part_start(size_t total, int parts, int index) {
    return total / parts * index + WEFT_MIN((size_t)index, total % parts);
}

// Elements `first` up to `end` of a vector of the reduction's type.
static inline weft_data weft_vector_part(const weft_call *call, const void *base, size_t first,
                                         size_t end) {
    return weft_data_of(weft_element(base, first, call->send.type), (int64_t)(end - first),
                        call->send.type);
}

static inline weft_data weft_vector(const weft_call *call, const void *base) {
    return weft_data_of(base, call->send.count, call->send.type);
}

static inline void *weft_vector_room(weft_schedule *schedule, const weft_call *call) {
    return weft_schedule_elements(schedule, call->send.count, call->send.type);
}

// A vector to which those of other ranks are added.
typedef struct {
    const void *latest; // the rank's own, until something has been added; then `room`
    void *room;
    void *spare; // for what arrives once `room` is taken; NULL until then
} weft_sum;

// Receives `count` elements, no more than the time before, waits, and adds them to those from
// `first`. They are the left operand unless `mine_first`.
static inline void weft_sum_receive(weft_schedule *schedule, const weft_call *call, weft_sum *sum,
                                    int rank, size_t first, size_t count, bool mine_first) {
    const weft_type *type = call->send.type;
    if (sum->latest == sum->room && !sum->spare)
        sum->spare = weft_schedule_elements(schedule, count, type);
    void *out = weft_element(sum->room, first, type);
    const void *mine = weft_element(sum->latest, first, type);
    const void *theirs = sum->latest == sum->room ? sum->spare : out;
    weft_schedule_receive(schedule, rank, weft_vector_part(call, theirs, 0, count));
    weft_schedule_wait(schedule);
    weft_schedule_reduce(schedule, call, out, mine_first ? mine : theirs,
                         mine_first ? theirs : mine, count);
    sum->latest = sum->room;
}

// In the v forms, an empty block is no message.

static inline void weft_send_block(weft_schedule *schedule, int rank, weft_data data) {
    if (data.bytes)
        weft_schedule_send(schedule, rank, data);
}

static inline void weft_receive_block(weft_schedule *schedule, int rank, weft_data data) {
    if (data.bytes)
        weft_schedule_receive(schedule, rank, data);
}
