// Each rank posts its subtree's blocks side by side, and the heads pass the whole result down. So a
// rank reads short blocks packed, and not each in a cache line of its own.
#include "base/copy.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/domain_tree.h"
#include "modules/collective/segment.h"

static void post_subtree(weft_schedule *schedule, weft_segment *segment,
                         const weft_domain_tree *tree, const weft_data *own) {
    size_t each = own->bytes;
    char *out = weft_segment_claim(segment, schedule->rank, tree->span[schedule->rank] * each);
    if (!schedule->error)
        weft_data_read(own, 0, out, each);
    out += each;
    for (int i = 0; i < tree->child_count; i++) {
        int child = tree->children[i];
        size_t bytes = tree->span[child] * each;
        weft_segment_read(schedule, segment, child, each);
        weft_copy(out, weft_segment_data(segment, child, bytes), bytes);
        out += bytes;
    }
    weft_segment_post(schedule, segment, each);
}

static void unpack_heads(weft_schedule *schedule, weft_segment *segment,
                         const weft_domain_tree *tree, const weft_buffer *receive) {
    size_t each = weft_buffer_data(receive).bytes;
    const int *ranks = tree->order;
    for (int i = 0; i < tree->head_count; i++) {
        int head = tree->heads[i], span = tree->span[head];
        weft_segment_read(schedule, segment, head, each);
        const char *packed = weft_segment_data(segment, head, span * each);
        for (int member = 0; member < span && !schedule->error; member++) {
            weft_data block = weft_buffer_block(receive, ranks[member]);
            weft_data_write(&block, 0, packed + member * each, each);
        }
        ranks += span;
    }
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_data own = weft_buffer_data(&call->send);
    bool fits = own.bytes * schedule->size <= WEFT_SLAB;
    weft_segment *segment = fits ? weft_segment_for(schedule, call) : NULL;
    if (!segment)
        return false;
    const weft_domain_tree *tree = weft_domain_tree_of(segment, false);
    bool is_head = tree->parent[schedule->rank] == WEFT_NO_RANK;
    post_subtree(schedule, segment, tree, &own);
    if (is_head)
        unpack_heads(schedule, segment, tree, &call->receive);
    weft_segment_finish(segment, is_head);
    weft_count_up(segment, tree, tree->span[schedule->rank] * own.bytes);

    weft_data result = weft_buffer_range(&call->receive, 0, schedule->size);
    weft_pass_down(schedule, segment, tree, &result);
    return true;
}

const weft_algorithm weft_allgather_nested = {.module = WEFT_NESTED, .list = list};
