// Each part of the vector lies in one swap buffer, to which every rank adds its own in turn. So
// data is copied in once, not by each rank. The operation must commute. It serves reduce too.
#include <stdatomic.h>

#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/segment.h"
#include "modules/collective/segment_sum.h"

static void await_turn(weft_schedule *schedule, weft_segment *segment, int rank, int turns,
                       size_t total) {
    weft_segment_read(schedule, segment, rank, total);
    weft_segment_await(segment, rank, &weft_segment_flag(segment, rank)->turns, turns);
}

// Adds this rank's elements from `first` to a swap buffer, and copies each piece of the sum out
// while it is still in the nearest cache.
static void add_and_copy_out(weft_schedule *schedule, const weft_call *call, char *buffer,
                             size_t first, size_t count) {
    const weft_type *type = call->send.type;
    size_t most = WEFT_MAX(WEFT_HOT_BYTES / type->extent, 1);
    for (size_t done = 0; done < count; done += most) {
        size_t length = WEFT_MIN(most, count - done);
        char *sum = weft_element(buffer, done, type);
        weft_segment_add(schedule, call, sum, weft_element(call->send.base, first + done, type),
                         sum, length);
        weft_segment_copy(schedule, weft_element(call->receive.base, first + done, type), sum,
                          length, type);
    }
}

// One step, for `count` elements from `first`. Part p starts with rank p and ends with the rank
// before it. Returns the elements of the part that ended here.
static size_t ring_step(weft_schedule *schedule, const weft_call *call, weft_segment *segment,
                        size_t first, size_t count) {
    const weft_type *type = call->send.type;
    int rank = schedule->rank, size = schedule->size;
    size_t total = call->send.count * type->size, ended = 0;
    bool wants_sum = call->kind != WEFT_REDUCE || rank == call->root;
    // A turn to add to each part, and then one to copy out each part that ended elsewhere.
    int turn_count = wants_sum ? 2 * size - 1 : size;
    weft_segment_reclaim(segment, 2);
    _Atomic uint64_t *turns = &weft_segment_flag(segment, rank)->turns;
    for (int turn = 0, part = rank; turn < turn_count; turn++) {
        size_t start = first + weft_part_start(count, size, part);
        size_t length = first + weft_part_start(count, size, part + 1) - start;
        char *buffer =
            weft_segment_swap_buffer(segment, part * WEFT_SWAP_BUFFERS_EACH + segment->step % 2);
        const void *own = weft_element(call->send.base, start, type);
        if (turn == 0) {
            weft_segment_copy(schedule, buffer, own, length, type);
            atomic_store_explicit(turns, 1, memory_order_relaxed);
            weft_segment_post(schedule, segment, total);
        } else if (turn < size) {
            await_turn(schedule, segment, weft_around(schedule, rank, -1), turn, total);
            if (wants_sum && turn == size - 1)
                add_and_copy_out(schedule, call, buffer, start, length);
            else
                weft_segment_add(schedule, call, buffer, own, buffer, length);
            weft_segment_advance(segment, turns, turn + 1);
            ended = length;
        } else {
            await_turn(schedule, segment, weft_around(schedule, part, -1), size, total);
            weft_segment_copy(schedule, weft_element(call->receive.base, start, type), buffer,
                              length, type);
        }
        part = weft_around(schedule, part, -1);
    }
    weft_segment_finish(segment, true);
    return ended;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    const weft_type *type = call->send.type;
    bool serves = call->op->commutative && weft_segment_fits(type);
    weft_segment *segment = serves ? weft_segment_for(schedule, call) : NULL;
    if (!segment)
        return false;
    size_t count = call->send.count;
    size_t most = WEFT_SWAP_BUFFER / type->extent * schedule->size;
    size_t ended = 0;
    for (size_t first = 0; first < count; first += most)
        ended += ring_step(schedule, call, segment, first, WEFT_MIN(most, count - first));
    weft_segment_count(segment, weft_around(schedule, schedule->rank, 1),
                       (count - ended) * type->size);
    weft_segment_count(segment, call->kind == WEFT_REDUCE ? call->root : WEFT_EVERYONE,
                       ended * type->size);
    return true;
}

const weft_algorithm weft_allreduce_direct_ring = {
    .module = {.name = "direct-ring",
               .summary = "Ranks take turns to add to each part in shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
WEFT_SAME_ALGORITHM(weft_reduce_direct_ring, weft_allreduce_direct_ring);
