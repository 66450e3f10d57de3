// Ranks combine in order, in groups of eight; whoever wants the result combines the last group.
// It serves reduce and barrier too.
#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/segment.h"
#include "modules/collective/segment_sum.h"

enum { RADIX = 8 };

// The ranks of the last group are `top` apart. This rank's subtree is the `span` from its own.
typedef struct {
    int top, span;
    int parent; // WEFT_EVERYONE in the last group
} tree_node;

WEFT_INLINE tree_node node_of(const weft_schedule *schedule) {
    tree_node own = {1, 1, WEFT_EVERYONE};
    while (own.top * RADIX < schedule->size)
        own.top *= RADIX;
    while (own.span < own.top && !(schedule->rank & (own.span * RADIX - 1)))
        own.span *= RADIX;
    if (own.span < own.top)
        own.parent = schedule->rank & -(own.span * RADIX);
    return own;
}

// Posts the sum of this rank's subtree, and returns where this rank can read it.
WEFT_INLINE const void *post_sum(weft_schedule *schedule, const weft_call *call,
                                 weft_segment *segment, tree_node tree, const void *own,
                                 size_t count, size_t total) {
    const weft_type *type = call->send.type;
    int rank = schedule->rank;
    size_t bytes = count ? count * type->extent : 0;
    char *out = weft_segment_claim(segment, rank, bytes);
    for (int stride = 1; stride < tree.span; stride *= RADIX) {
        int end = WEFT_MIN(schedule->size, rank + RADIX * stride);
        for (int child = rank + stride; child < end; child += stride) {
            weft_segment_read(schedule, segment, child, total);
            if (count)
                weft_segment_add(schedule, call, out, own, weft_segment_data(segment, child, bytes),
                                 count);
            own = out;
        }
    }
    if (count && own != out)
        weft_segment_put(schedule, segment, out, own, count, type);
    weft_segment_post(schedule, segment, total);
    // In place, the sum of the first two overwrites a later rank's operand.
    bool overwritten = call->send.base == call->receive.base && rank > tree.top;
    return overwritten ? out : own;
}

// One step, for `count` elements from `first`. A barrier has none.
WEFT_INLINE void tree_step(weft_schedule *schedule, const weft_call *call, weft_segment *segment,
                           tree_node tree, size_t first, size_t count) {
    const weft_type *type = call->send.type;
    int rank = schedule->rank, size = schedule->size;
    size_t bytes = count ? count * type->extent : 0;
    size_t total = count ? call->send.count * type->size : 0;
    const void *own = count ? weft_element(call->send.base, first, type) : NULL;
    bool rooted = call->kind == WEFT_REDUCE;
    bool wants_sum = !rooted || rank == call->root;
    // The root of a single group has no readers, and posts only to save its operand.
    bool operand_lasts = call->send.base != call->receive.base || rank <= 1;
    bool posts = !(rooted && wants_sum && tree.top == 1 && operand_lasts);
    if (posts)
        own = post_sum(schedule, call, segment, tree, own, count, total);
    if (posts && !first) {
        int reader = rooted && tree.parent == WEFT_EVERYONE ? call->root : tree.parent;
        weft_segment_count(segment, reader, total);
    }
    const void *sum = NULL;
    for (int leader = 0; wants_sum && leader < size; leader += tree.top) {
        if (leader != rank)
            weft_segment_read(schedule, segment, leader, total);
        const void *next = leader == rank ? own : weft_segment_data(segment, leader, bytes);
        if (leader && count) {
            void *result = weft_element(call->receive.base, first, type);
            weft_segment_add(schedule, call, result, sum, next, count);
            next = result;
        }
        sum = next;
    }
    weft_segment_finish(segment, wants_sum);
    if (posts)
        weft_segment_prefetch(weft_segment_data(segment, rank, bytes), bytes);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    const weft_type *type = call->send.type;
    weft_segment *segment =
        !call->op || weft_segment_fits(type) ? weft_segment_for(schedule, call) : NULL;
    if (!segment)
        return false;
    tree_node tree = node_of(schedule);
    if (!call->op) {
        tree_step(schedule, call, segment, tree, 0, 0);
        return true;
    }
    size_t count = call->send.count;
    size_t total = count * type->extent;
    size_t piece = call->kind == WEFT_REDUCE ? weft_segment_piece(total) : WEFT_SLAB;
    size_t most = total <= piece ? count : WEFT_MAX(piece / type->extent, 1);
    for (size_t first = 0; first < count; first += most)
        tree_step(schedule, call, segment, tree, first, WEFT_MIN(most, count - first));
    return true;
}

const weft_algorithm weft_allreduce_direct = {
    .module = {.name = "direct",
               .summary = "Combines vectors in shared memory, in rank order",
               .needs = WEFT_SAME_HOST},
    .list = list};
WEFT_SAME_ALGORITHM(weft_reduce_direct, weft_allreduce_direct);

const weft_algorithm weft_barrier_direct = {
    .module = {.name = "direct", .summary = "Meets in shared memory", .needs = WEFT_SAME_HOST},
    .list = list};
