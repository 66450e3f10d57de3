// Data goes down the domain tree. The heads and the root's own ancestors take it from the root, so
// it never comes back into a domain that it has left.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/domain_tree.h"
#include "modules/collective/segment.h"

// The child of `rank` whose subtree has the root, or WEFT_NO_RANK.
static int child_towards(const weft_domain_tree *tree, int rank, int root) {
    int child = root;
    while (child != WEFT_NO_RANK && tree->parent[child] != rank)
        child = tree->parent[child];
    return child;
}

// Those of the root's readers that are not its children.
static void count_from_root(weft_segment *segment, const weft_domain_tree *tree, int root,
                            size_t bytes) {
    for (int above = root; tree->parent[above] != WEFT_NO_RANK; above = tree->parent[above])
        weft_segment_count(segment, above, bytes);
    for (int i = 0; i < tree->head_count; i++)
        weft_segment_count(segment, tree->heads[i], bytes);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_segment *segment = weft_segment_for(schedule, call);
    if (!segment)
        return false;
    const weft_domain_tree *tree = weft_domain_tree_of(segment, false);
    int rank = schedule->rank, root = call->root;
    int bypassed = child_towards(tree, rank, root);
    bool above_root = bypassed != WEFT_NO_RANK;
    int source = tree->parent[rank];
    if (rank == root)
        source = WEFT_NO_RANK;
    else if (above_root || source == WEFT_NO_RANK)
        source = root;
    int readers = above_root ? tree->child_count - 1 : tree->child_count;

    weft_data data = weft_buffer_data(&call->send);
    weft_relay_data(schedule, segment, source, readers > 0, &data);

    if (rank == root)
        count_from_root(segment, tree, root, data.bytes);
    for (int i = 0; i < tree->child_count; i++) {
        if (tree->children[i] != bypassed)
            weft_segment_count(segment, tree->children[i], data.bytes);
    }
    return true;
}

const weft_algorithm weft_bcast_nested = {.module = WEFT_NESTED, .list = list};
