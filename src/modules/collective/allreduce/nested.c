// Sums go up the domain tree. The heads each add up the heads' sums, in one order, and pass the
// result down. In a reduce the root does that instead, and a barrier has no data.
#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/domain_tree.h"
#include "modules/collective/segment.h"
#include "modules/collective/segment_sum.h"

// What goes up in one step.
typedef struct {
    size_t first, count; // elements
    size_t bytes;        // that they span
    size_t total;        // the bytes of the whole call
} piece;

static void post_subtree_sum(weft_schedule *schedule, const weft_call *call, weft_segment *segment,
                             const weft_domain_tree *tree, piece part) {
    char *out = weft_segment_claim(segment, schedule->rank, part.bytes);
    const void *sum =
        part.count ? weft_element(call->send.base, part.first, call->send.type) : NULL;
    for (int i = 0; i < tree->child_count; i++) {
        int child = tree->children[i];
        weft_segment_read(schedule, segment, child, part.total);
        if (part.count)
            weft_segment_add(schedule, call, out, sum,
                             weft_segment_data(segment, child, part.bytes), part.count);
        sum = out;
    }
    if (part.count && !tree->child_count)
        weft_segment_put(schedule, segment, out, sum, part.count, call->send.type);
    weft_segment_post(schedule, segment, part.total);
}

static void add_heads(weft_schedule *schedule, const weft_call *call, weft_segment *segment,
                      const weft_domain_tree *tree, piece part) {
    const void *sum = weft_segment_data(segment, tree->heads[0], part.bytes);
    for (int i = 0; i < tree->head_count; i++) {
        int head = tree->heads[i];
        if (head != schedule->rank)
            weft_segment_read(schedule, segment, head, part.total);
        if (i == 0 || !part.count)
            continue;
        void *result = weft_element(call->receive.base, part.first, call->send.type);
        weft_segment_add(schedule, call, result, sum, weft_segment_data(segment, head, part.bytes),
                         part.count);
        sum = result;
    }
}

static void step_up(weft_schedule *schedule, const weft_call *call, weft_segment *segment,
                    const weft_domain_tree *tree, piece part) {
    bool is_head = tree->parent[schedule->rank] == WEFT_NO_RANK;
    bool wants_sum = call->kind == WEFT_REDUCE ? schedule->rank == call->root : is_head;
    post_subtree_sum(schedule, call, segment, tree, part);
    if (wants_sum)
        add_heads(schedule, call, segment, tree, part);
    weft_segment_finish(segment, wants_sum);
}

static bool list_reduction(weft_schedule *schedule, const weft_call *call) {
    const weft_type *type = call->send.type;
    weft_segment *segment = weft_segment_fits(type) ? weft_segment_for(schedule, call) : NULL;
    if (!segment)
        return false;
    const weft_domain_tree *tree = weft_domain_tree_of(segment, !call->op->commutative);
    size_t count = call->send.count, total = count * type->size;
    size_t most = WEFT_MAX(weft_segment_piece(count * type->extent) / type->extent, 1);
    for (size_t first = 0; first < count; first += most) {
        size_t length = WEFT_MIN(most, count - first);
        step_up(schedule, call, segment, tree,
                (piece){first, length, length * type->extent, total});
    }

    if (call->kind == WEFT_REDUCE) {
        int parent = tree->parent[schedule->rank];
        weft_segment_count(segment, parent == WEFT_NO_RANK ? call->root : parent, total);
    } else {
        weft_data result = weft_vector(call, call->receive.base);
        weft_count_up(segment, tree, total);
        weft_pass_down(schedule, segment, tree, &result);
    }
    return true;
}

static bool list_barrier(weft_schedule *schedule, const weft_call *call) {
    weft_segment *segment = weft_segment_for(schedule, call);
    if (!segment)
        return false;
    const weft_domain_tree *tree = weft_domain_tree_of(segment, false);
    step_up(schedule, call, segment, tree, (piece){0});
    weft_count_up(segment, tree, 0);
    weft_pass_down(schedule, segment, tree, &(weft_data){0});
    return true;
}

const weft_algorithm weft_allreduce_nested = {.module = WEFT_NESTED, .list = list_reduction};
WEFT_SAME_ALGORITHM(weft_reduce_nested, weft_allreduce_nested);

const weft_algorithm weft_barrier_nested = {.module = WEFT_NESTED, .list = list_barrier};
