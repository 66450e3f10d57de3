// The tree over ranks. Collectives, agreement, batch plans and reports all go along it, so that no
// rank has to connect to every other.
//
// It is a k-nomial tree, whose nodes are the ranks counted from the root. Written in base `radix`,
// a node's parent is the node without its lowest digit that is not zero. So every subtree is a run
// of consecutive nodes. A larger radix gives fewer levels, and more children.
#pragma once

#include "base/base.h"

enum { WEFT_BINOMIAL = 2 }; // the least radix

// One rank's place in a tree.
typedef struct {
    int node;
    int span;   // its subtree is this many nodes, from its own
    int parent; // a rank; the root's is itself
} weft_tree;

// The rank `distance` places after `rank`, in a ring. The distance may be negative, and is less
// than `size` either way.
static inline int weft_rank_after(int rank, int distance, int size) {
    int sum = rank + distance;
    if (sum < 0)
        return sum + size;
    return sum >= size ? sum - size : sum;
}

// The largest power of `radix` that is at most `number`, which is positive.
static inline int weft_leading_place(int number, int radix) {
    int place = 1;
    while (place <= number / radix)
        place *= radix;
    return place;
}

// `radix` is a power of two.
WEFT_INLINE weft_tree weft_tree_of(int rank, int root, int size, int radix) {
    int node = weft_rank_after(rank, -root, size);
    int lowest_place = node & -node;
    int from_parent = lowest_place;
    if (radix != WEFT_BINOMIAL && node) {
        lowest_place = weft_leading_place(lowest_place, radix);
        from_parent = node / lowest_place % radix * lowest_place;
    }
    return (weft_tree){.node = node,
                       .span = node ? WEFT_MIN(lowest_place, size - node) : size,
                       .parent = weft_rank_after(rank, -from_parent, size)};
}

// Visits the distance from a node to each of its children, nearest first.
#define weft_tree_each_child(distance, tree, radix)                                                \
    for (int distance = 1; distance < (tree).span; distance += weft_leading_place(distance, radix))

// The distance to the child whose subtree has the node at `distance`, which is below the span.
static inline int weft_tree_child_towards(int distance, int radix) {
    return distance - distance % weft_leading_place(distance, radix);
}
