// The tree along which the `nested` modules pass data through a segment.
//
// Ranks that share a cache have a leader. Those leaders have one for each NUMA node, and those one
// for each socket. So data crosses each boundary once, and each flag has few readers. A level that
// does not divide the team adds nothing, and a domain with many members gets levels of its own.
// The tree has no root: the last few leaders, the heads, read each other.
#pragma once

#include "base/base.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/segment.h"

#define WEFT_NESTED                                                                                \
    {                                                                                              \
        .name = "nested", .summary = "In shared memory, by cache, NUMA node and socket",           \
        .needs = WEFT_SAME_HOST                                                                    \
    }

// The most ranks that are joined at once, and so the most heads.
enum { WEFT_TREE_RADIX = 8, WEFT_NO_RANK = -1 };

typedef struct weft_domain_tree {
    int head_count, child_count;
    int *heads;    // two or more
    int *children; // this rank's
    int *parent;   // by rank; WEFT_NO_RANK for a head
    int *span;     // by rank: how many its subtree has
    int *order;    // all ranks, head by head, each before its children's subtrees
    int storage[];
} weft_domain_tree;

weft_domain_tree *weft_domain_tree_build(const weft_team *team, bool in_rank_order);

// With `in_rank_order`, each subtree is a run of consecutive ranks, as an operation that does not
// commute needs. A domain whose ranks are scattered is then several subtrees.
WEFT_INLINE const weft_domain_tree *weft_domain_tree_of(weft_segment *segment, bool in_rank_order) {
    weft_domain_tree **tree = &segment->trees[in_rank_order];
    if (weft_unlikely(!*tree))
        *tree = weft_domain_tree_build(segment->team, in_rank_order);
    return *tree;
}

// Takes `data` from `source`, or with WEFT_NO_RANK has it already. If it `relays`, it posts the
// data for others. Data goes in pieces, so the levels work at the same time.
void weft_relay_data(weft_schedule *schedule, weft_segment *segment, int source, bool relays,
                     const weft_data *data);

// Follows a step in which the heads heard from every rank, and gives all the heads' `result`.
void weft_pass_down(weft_schedule *schedule, weft_segment *segment, const weft_domain_tree *tree,
                    const weft_data *result);

// Counts this rank's traffic on the way up: to its parent, or from a head to the other heads.
void weft_count_up(weft_segment *segment, const weft_domain_tree *tree, size_t bytes);
