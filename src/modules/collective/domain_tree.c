#include "modules/collective/domain_tree.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/host/topology.h"

// A rank that has no parent yet.
typedef struct {
    weft_host_place place;
    int rank;
} leader;

static int compare_leaders(const void *a, const void *b) {
    const leader *first = a, *second = b;
    int difference = weft_place_compare(&first->place, &second->place);
    return difference ? difference : first->rank - second->rank;
}

// How many of `count` leaders, from the first on, join it at this level.
static int group_size(const leader *leaders, int count, weft_level level) {
    int size = 1;
    while (size < WEFT_MIN(count, (int)WEFT_TREE_RADIX) &&
           weft_level_between(&leaders[0].place, &leaders[size].place) <= level)
        size++;
    return size;
}

// Joins neighbours that share a domain of this level, and returns how many leaders are left.
static int join_groups(weft_domain_tree *tree, int own_rank, leader *leaders, int count,
                       weft_level level) {
    int kept = 0;
    for (int first = 0, size; first < count; first += size) {
        size = group_size(leaders + first, count - first, level);
        if (size == count)
            return count; // they are the heads
        int parent = leaders[first].rank;
        for (int i = first + 1; i < first + size; i++) {
            int child = leaders[i].rank;
            tree->parent[child] = parent;
            tree->span[parent] += tree->span[child];
            if (parent == own_rank)
                tree->children[tree->child_count++] = child;
        }
        leaders[kept++] = leaders[first];
    }
    return kept;
}

static weft_domain_tree *allocate_tree(int size) {
    size_t numbers = 4 * (size_t)size + WEFT_TREE_RADIX;
    weft_domain_tree *tree = weft_alloc_zero(1, sizeof *tree + numbers * sizeof(int));
    tree->parent = tree->storage;
    tree->span = tree->parent + size;
    tree->order = tree->span + size;
    tree->children = tree->order + size;
    tree->heads = tree->children + size;
    return tree;
}

// All ranks build the same tree, since none of them can move while they hold the segment.
weft_domain_tree *weft_domain_tree_build(const weft_team *team, bool in_rank_order) {
    int count = team->size;
    WEFT_SCOPED leader *leaders = WEFT_NEW(leader, count);
    for (int rank = 0; rank < count; rank++)
        leaders[rank] = (leader){weft_place_of(weft_team_peer(team, rank)), rank};
    if (!in_rank_order)
        qsort(leaders, count, sizeof *leaders, compare_leaders);

    weft_domain_tree *tree = allocate_tree(count);
    for (int i = 0; i < count; i++) {
        tree->order[i] = leaders[i].rank;
        tree->parent[i] = WEFT_NO_RANK;
        tree->span[i] = 1;
    }
    for (weft_level level = WEFT_LEVEL_CACHE; level <= WEFT_LEVEL_HOST; level++) {
        int before;
        do {
            before = count;
            count = join_groups(tree, team->rank, leaders, count, level);
        } while (count < before);
    }
    tree->head_count = count;
    for (int i = 0; i < count; i++)
        tree->heads[i] = leaders[i].rank;
    return tree;
}

// Posts a piece of the source's data with the source's own flag, so that ranks further down are not
// troubled by this rank's errors.
static void relay_piece(weft_segment *segment, int source, size_t total, size_t bytes) {
    int rank = segment->team->rank;
    weft_data piece = weft_data_bytes(weft_segment_data(segment, source, total), bytes);
    weft_segment_write(segment, weft_segment_claim(segment, rank, total), &piece, 0, bytes);
    weft_flag *flag = weft_segment_flag(segment, rank);
    flag->total = weft_segment_flag(segment, source)->total;
    weft_segment_advance(segment, &flag->step, segment->step);
}

static void give(weft_schedule *schedule, weft_segment *segment, const weft_data *data) {
    size_t total = data->bytes, piece = weft_segment_piece(total), done = 0;
    do {
        char *out = weft_segment_claim(segment, schedule->rank, total);
        if (total && !schedule->error)
            weft_segment_write(segment, out, data, done, WEFT_MIN(piece, total - done));
        weft_segment_post(schedule, segment, total);
        weft_segment_finish(segment, false);
        done += piece;
    } while (done < total);
}

// The length is the source's, so that this rank stays in step even if its own is wrong.
static void take(weft_schedule *schedule, weft_segment *segment, int source, bool relays,
                 const weft_data *data) {
    size_t total = weft_segment_read(schedule, segment, source, data->bytes);
    bool failed = schedule->starved || weft_segment_flag(segment, source)->total & WEFT_CALL_FAILED;
    size_t kept = failed ? 0 : WEFT_MIN(total, data->bytes);
    size_t piece = weft_segment_piece(total), done = 0;
    do {
        weft_segment_read(schedule, segment, source, total);
        if (relays)
            relay_piece(segment, source, total, WEFT_MIN(piece, total - done));
        if (done < kept)
            weft_data_write(data, done, weft_segment_data(segment, source, total),
                            WEFT_MIN(piece, kept - done));
        weft_segment_finish(segment, false);
        done += piece;
    } while (done < total);
}

void weft_relay_data(weft_schedule *schedule, weft_segment *segment, int source, bool relays,
                     const weft_data *data) {
    if (source == WEFT_NO_RANK)
        give(schedule, segment, data);
    else
        take(schedule, segment, source, relays, data);
}

void weft_pass_down(weft_schedule *schedule, weft_segment *segment, const weft_domain_tree *tree,
                    const weft_data *result) {
    uint64_t last_step_up = segment->step - 1;
    weft_relay_data(schedule, segment, tree->parent[schedule->rank], tree->child_count > 0, result);
    // The result shows that every rank has begun that step, which saves asking each of them.
    segment->all_finished = WEFT_MAX(segment->all_finished, last_step_up - 1);
    for (int i = 0; i < tree->child_count; i++)
        weft_segment_count(segment, tree->children[i], result->bytes);
}

void weft_count_up(weft_segment *segment, const weft_domain_tree *tree, size_t bytes) {
    int parent = tree->parent[segment->team->rank];
    if (parent != WEFT_NO_RANK)
        weft_segment_count(segment, parent, bytes);
    for (int i = 0; parent == WEFT_NO_RANK && i < tree->head_count; i++)
        weft_segment_count(segment, tree->heads[i], bytes);
}
