// The policies that others are measured against: first-fit, slurm-tree and random-connected.

#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/random.h"
#include "plan/allocate.h"
#include "plan/allocate/state.h"

bool weft_choose_first_fit(weft_allocator *allocator) {
    for (int host = 0; allocator->lacking; host++) {
        if (weft_may_choose(allocator, host))
            allocator->chosen[--allocator->lacking] = host;
    }
    return true;
}

// Positive if Slurm likes the first switch better. One that holds the rest of the job beats one
// that does not, and the tighter of two such wins. If neither does, their parents are compared in
// the same way, up to a pair of siblings, of which the roomier wins.
static int slurm_preference(const weft_allocator *allocator, const int *below, int one, int other,
                            int wanted) {
    while (below[one] < wanted && below[other] < wanted) {
        int up = allocator->switches[one].parent, other_up = allocator->switches[other].parent;
        if (up == other_up || up < 0 || other_up < 0)
            break;
        one = up;
        other = other_up;
    }
    bool both_fit = below[one] >= wanted && below[other] >= wanted;
    return both_fit ? below[other] - below[one] : below[one] - below[other];
}

typedef struct {
    int leaf;
    long distance; // the sum of those to the leaves taken
} contender;

// Leaves with the same parent and room are alike, and a later one never displaces an earlier. So
// only the first of a kind contends, and `next` leads from each to another of its kind, or is -1.
static int list_contenders(const weft_allocator *allocator, contender *contenders, int *next) {
    int count = 0, latest[64]; // by room, roughly
    memset(latest, -1, sizeof latest);
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i], room = allocator->room[leaf];
        if (!room)
            continue;
        int *like = &latest[room % WEFT_COUNT(latest)];
        if (*like >= 0 && allocator->room[*like] == room &&
            allocator->switches[*like].parent == allocator->switches[leaf].parent)
            next[*like] = leaf;
        else
            contenders[count++] = (contender){leaf, 0};
        *like = leaf;
        next[leaf] = -1;
    }
    return count;
}

// Gives a contender's place to its successor, keeps the order of the leaves, and returns the count.
static int succeed(contender *contenders, int count, int at, int successor) {
    contender heir = {successor, contenders[at].distance};
    for (; at + 1 < count && (successor < 0 || contenders[at + 1].leaf < successor); at++)
        contenders[at] = contenders[at + 1];
    contenders[at] = heir;
    return count - (successor < 0);
}

// Takes one leaf after another, as select/cons_tres does with topology/tree in Slurm 22.05: a leaf
// displaces the best so far if it is no worse in distance and preference, and better in one.
bool weft_choose_slurm_tree(weft_allocator *allocator) {
    WEFT_SCOPED int *below = WEFT_NEW(int, allocator->fabric->switches);
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i];
        for (int at = leaf; at >= 0; at = allocator->switches[at].parent)
            below[at] += allocator->room[leaf];
    }
    WEFT_SCOPED contender *contenders = WEFT_NEW(contender, allocator->leaves.count);
    int *next = allocator->queue, count = list_contenders(allocator, contenders, next);
    for (int latest = -1; allocator->lacking;) {
        int wanted = allocator->lacking;
        contender *best = contenders;
        for (contender *one = contenders; one < contenders + count; one++) {
            one->distance += weft_tree_distance(allocator, one->leaf, latest);
            if (one->distance <= best->distance &&
                slurm_preference(allocator, below, one->leaf, best->leaf, wanted) >=
                    (one->distance == best->distance))
                best = one;
        }
        latest = best->leaf;
        weft_pick_hosts(allocator, latest, wanted);
        count = succeed(contenders, count, (int)(best - contenders), next[latest]);
    }
    return true;
}

bool weft_choose_random_connected(weft_allocator *allocator) {
    uint64_t *seed = &allocator->request.seed;
    int leaves = (int)allocator->leaves.count, first = weft_random_below(seed, leaves);
    allocator->visit++; // a region that proves too small stays marked
    for (int i = 0; i < leaves && allocator->lacking; i++) {
        int *border = allocator->queue, start = allocator->leaves.items[(first + i) % leaves];
        if (!allocator->room[start] || !weft_first_visit(allocator, start))
            continue;
        allocator->lacking = allocator->request.count;
        border[0] = start;
        for (int count = 1; count && allocator->lacking;) {
            int pick = weft_random_below(seed, count), at = border[pick];
            border[pick] = border[count - 1];
            weft_pick_hosts(allocator, at, allocator->lacking);
            count = weft_visit_peers(allocator, at, WEFT_LEAVES_WITH_ROOM, count - 1);
        }
    }
    return !allocator->lacking;
}
