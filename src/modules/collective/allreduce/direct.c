// Ranks combine in order, in groups of eight; whoever wants the result combines the last group.
// It serves reduce and barrier too.
#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/pass.h"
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

// A barrier has no elements.
WEFT_INLINE weft_piece piece_of(const weft_pass *pass) {
    return pass->call->op ? weft_piece_of(pass, pass->call->kind == WEFT_REDUCE) : (weft_piece){0};
}

// Steps through this rank's children, from the nearest.
WEFT_INLINE int next_child(int rank, int child) {
    int stride = 1;
    while (stride * RADIX <= child - rank)
        stride *= RADIX;
    return child + stride;
}

// Adds the children's sums to `pass->own`, in this rank's area.
static void add_children(weft_pass *pass, weft_piece piece, int end) {
    int rank = pass->schedule->rank;
    char *out = weft_segment_data(pass->segment, rank, piece.bytes);
    for (int child = rank + 1; child < end; child = next_child(rank, child)) {
        const void *operand = weft_operand_of(pass, child, piece);
        if (piece.count)
            weft_segment_add(pass->schedule, pass->call, out, pass->own, operand, piece.count);
        pass->own = out;
    }
}

// Posts the sum of this rank's subtree. `pass->own` becomes where this rank can read that.
static inline bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    const weft_call *call = pass->call;
    int rank = schedule->rank;
    tree_node tree = node_of(schedule);
    weft_piece piece = piece_of(pass);
    bool rooted = call->kind == WEFT_REDUCE;
    bool is_root = rooted && rank == call->root;
    // In place, the sum of the first two overwrites a later rank's operand.
    bool overwritten = call->send.base == call->receive.base && rank > tree.top;
    pass->own = piece.count ? weft_element(call->send.base, pass->done, call->send.type) : NULL;
    if (rooted)
        weft_segment_begin_one_way(segment, 1 - call->root);
    else
        weft_segment_begin_exchange(segment);
    // The root of a single group has no readers, and posts only to save its operand.
    if (is_root && tree.top == 1 && !overwritten)
        return true;

    int end = WEFT_MIN(schedule->size, rank + tree.span);
    for (int child = rank + 1; child < end; child = next_child(rank, child)) {
        if (!weft_pass_heard(pass, child))
            return false;
    }
    if (!weft_pass_may_post(pass, piece.bytes))
        return false;
    if (end > rank + 1)
        add_children(pass, piece, end);
    else if (piece.count)
        weft_give_operand(pass, piece);
    weft_segment_post(schedule, segment, piece.total);
    if (rooted)
        weft_segment_fetch_to_post(segment, rank);
    if (overwritten)
        pass->own = weft_segment_data(segment, rank, piece.bytes);
    if (!pass->done) {
        int reader = rooted && tree.parent == WEFT_EVERYONE ? call->root : tree.parent;
        weft_segment_count(segment, reader, piece.total);
    }
    return true;
}

WEFT_INLINE void add_leaders(weft_pass *pass, weft_piece piece, int top) {
    const weft_schedule *schedule = pass->schedule;
    const weft_call *call = pass->call;
    void *result = weft_element(call->receive.base, pass->done, call->send.type);
    const void *sum = schedule->rank == 0 ? pass->own : weft_operand_of(pass, 0, piece);
    for (int leader = top; leader < schedule->size; leader += top, sum = result) {
        const void *next =
            leader == schedule->rank ? pass->own : weft_operand_of(pass, leader, piece);
        weft_segment_add(schedule, call, result, sum, next, piece.count);
    }
}

static inline bool take(weft_pass *pass) {
    const weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    const weft_call *call = pass->call;
    int top = node_of(schedule).top;
    bool is_root = call->kind == WEFT_REDUCE && schedule->rank == call->root;
    bool wants_sum = call->kind != WEFT_REDUCE || is_root;
    for (int leader = 0; wants_sum && leader < schedule->size; leader += top) {
        if (leader != schedule->rank && !weft_pass_heard(pass, leader))
            return false;
    }
    weft_piece piece = piece_of(pass);
    if (wants_sum && piece.count)
        add_leaders(pass, piece, top);
    for (int leader = 0; is_root && leader < schedule->size; leader += top) {
        if (leader != schedule->rank)
            weft_segment_fetch_to_read(segment, leader);
    }
    weft_segment_finish(segment, wants_sum);
    weft_segment_prefetch(weft_segment_data(segment, schedule->rank, piece.bytes), piece.bytes);
    pass->done += piece.count;
    pass->more = pass->done < (size_t)call->send.count;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {.give = give, .take = take};
    bool serves = !call->op || weft_segment_fits(call->send.type);
    return serves && weft_pass_list(schedule, call, &stages);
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
