// The tree over ranks: parents and children agree, and every subtree is a run of nodes.
#include "engine/peer/tree.h"
#include "check.h"

static void check_rank(int rank, int root, int size, int radix) {
    weft_tree tree = weft_tree_of(rank, root, size, radix);
    int covered = 1;
    weft_tree_each_child (distance, tree, radix) {
        weft_tree child = weft_tree_of(weft_rank_after(rank, distance, size), root, size, radix);
        CHECK_EQ(child.parent, rank);
        CHECK_EQ(distance, covered);
        covered += child.span;
        CHECK_EQ(weft_tree_child_towards(distance, radix), distance);
        CHECK_EQ(weft_tree_child_towards(covered - 1, radix), distance);
    }
    CHECK_EQ(covered, tree.span);
}

static int children_of_root(int size, int radix) {
    int children = 0;
    weft_tree root = weft_tree_of(0, 0, size, radix);
    weft_tree_each_child (distance, root, radix)
        children++;
    return children;
}

int main(void) {
    for (int radix = WEFT_BINOMIAL; radix <= 16; radix *= 2) {
        for (int size = 1; size < 5000; size += 1 + size / 16) {
            CHECK_EQ(weft_tree_of(size / 3, size / 3, size, radix).span, size);
            for (int rank = 0; rank < size; rank++)
                check_rank(rank, size / 3, size, radix);
        }
    }
    CHECK_EQ(children_of_root(64, WEFT_BINOMIAL), 6);
    CHECK_EQ(children_of_root(64, 8), 14);
    CHECK_EQ(children_of_root(100000, WEFT_BINOMIAL), 17);
    return 0;
}
