// Types from long lists of indices, which particle and mesh codes make anew at every step.
//
// A survey of the list shows that no arithmetic on it can overflow. The node's arrays are then
// written in one tight loop.
#include "base/base.h"
#include "datatype/layout.h"
#include "datatype/sketch.h"
#include "datatype/type.h"
#include "datatype/vectors.h"

// Adjacent blocks of one size are moved faster apart than as runs of many sizes, unless merging
// leaves no more than one run for this many blocks.
enum { WORTH_MERGING = 8 };

// A few sums of numbers below this fit in 63 bits.
static const int64_t MODEST = (int64_t)1 << 60;

struct range {
    int64_t least, most;
};

struct survey {
    struct range values, steps; // a step leads from one value to the next
    int64_t usual_steps;
};

// Of two or more values. The steps mean something only if the values prove modest.
WEFT_INLINE struct survey survey_inline(const int64_t *values, int64_t count, int64_t usual_step) {
    int64_t least = values[0], most = values[0];
    int64_t least_step = INT64_MAX, most_step = INT64_MIN, usual_steps = 0;
    for (int64_t i = 1; i < count; i++) {
        int64_t value = values[i];
        int64_t step = (int64_t)((uint64_t)value - (uint64_t)values[i - 1]);
        least = WEFT_MIN(least, value);
        most = WEFT_MAX(most, value);
        least_step = WEFT_MIN(least_step, step);
        most_step = WEFT_MAX(most_step, step);
        usual_steps += step == usual_step;
    }
    return (struct survey){{least, most}, {least_step, most_step}, usual_steps};
}

WEFT_TARGET_avx512 static struct survey survey_widely(const int64_t *values, int64_t count,
                                                      int64_t usual_step) {
    return survey_inline(values, count, usual_step);
}

static struct survey survey(const int64_t *values, int64_t count, int64_t usual_step) {
    if (weft_vector_bits == 512)
        return survey_widely(values, count, usual_step);
    return survey_inline(values, count, usual_step);
}

WEFT_INLINE void scale_inline(int64_t *restrict offsets, const weft_index_list *list) {
    const int64_t *distances = list->distances;
    int64_t first = distances[0], unit = list->unit, count = list->count;
    for (int64_t i = 0; i < count; i++)
        offsets[i] = (distances[i] - first) * unit;
}

WEFT_TARGET_avx512 static void scale_widely(int64_t *offsets, const weft_index_list *list) {
    scale_inline(offsets, list);
}

// Gives each block's distance in bytes from the first.
static void scale(int64_t *offsets, const weft_index_list *list) {
    if (weft_vector_bits == 512)
        scale_widely(offsets, list);
    else
        scale_inline(offsets, list);
}

static bool is_modest(weft_wide value) {
    return value > -MODEST && value < MODEST;
}

// Blocks of one length, each of which becomes a piece.
static weft_piece place_blocks(weft_sketch *sketch, const weft_index_list *list, int64_t length,
                               const struct survey *found, const weft_type *old) {
    weft_piece block = weft_sketch_repeat(sketch, weft_piece_of(old), length, old->extent);
    int64_t first = list->distances[0] * list->unit;
    int64_t lowest = found->values.least * list->unit, highest = found->values.most * list->unit;
    int64_t least_step = found->steps.least * list->unit;
    weft_sketch_include(sketch, old, length, lowest, highest);
    if (found->steps.least == found->steps.most) {
        weft_piece strided = weft_sketch_repeat(sketch, block, list->count, least_step);
        return weft_sketch_shift(sketch, first, strided);
    }
    weft_footprint print = {block.size * list->count, weft_footprint_of(block, lowest).low,
                            weft_footprint_of(block, highest).high};
    int64_t offset = first + block.offset;
    weft_layout *node = weft_sketch_node(sketch, list->count, print, offset, list->count);
    node->block = block.size;
    node->body = block.layout;
    node->offsets = (int64_t *)(node + 1);
    scale(node->offsets, list);
    weft_layout_note(node, block, list->count, least_step);
    return (weft_piece){offset, node->size, node};
}

// Blocks of a dense type, as runs: the empty ones are dropped, and the adjacent ones merged.
static weft_piece merge_blocks(weft_sketch *sketch, const weft_index_list *list,
                               const weft_type *old) {
    const int64_t *lengths = list->lengths, *distances = list->distances;
    int64_t count = list->count, unit = list->unit, element = old->size, i = 0;
    while (lengths && !lengths[i])
        i++;
    int64_t first = distances[i] * unit;
    weft_layout *node = weft_sketch_node(sketch, 0, (weft_footprint){0}, 0, 2 * count + 1);
    int64_t *offsets = (int64_t *)(node + 1), *starts = offsets + count;
    int64_t runs = 0, size = 0, low = 0, high = 0, start = 0, end = -1;
    bool overlaps = false, goes_back = false;
    for (; i < count; i++) {
        int64_t bytes = (lengths ? lengths[i] : list->length) * element;
        if (!bytes)
            continue;
        int64_t offset = distances[i] * unit - first;
        offsets[runs] = offset; // which the next block overwrites if this one begins no run
        starts[runs] = size;
        runs += offset != end;
        overlaps |= offset < end;
        goes_back |= offset < start;
        start = offset;
        end = offset + bytes;
        size += bytes;
        low = WEFT_MIN(low, start);
        high = WEFT_MAX(high, end);
    }
    starts[runs] = size;
    node->count = node->runs = runs;
    node->size = size;
    node->low = low;
    node->high = high;
    node->offsets = offsets;
    node->starts = starts;
    node->order = goes_back ? WEFT_UNORDERED : overlaps ? WEFT_OVERLAPPING : WEFT_ASCENDING;
    weft_sketch_include(sketch, old, 1, first + low, first + high - element);
    return (weft_piece){first + old->first, size, runs > 1 ? node : NULL};
}

static bool is_ordinary(const weft_type *old) {
    return old->size > 0 && old->extent > 0 && is_modest(old->lb) && is_modest(old->true_lb) &&
           is_modest(old->true_extent);
}

weft_type *weft_type_try_indexed(const weft_index_list *list, const weft_type *old) {
    if (list->count < 2 || !is_ordinary(old))
        return NULL;
    struct range lengths = {list->length, list->length};
    if (list->lengths)
        lengths = survey(list->lengths, list->count, 0).values;
    bool even = lengths.least == lengths.most;
    weft_wide longest = (weft_wide)lengths.most * WEFT_MAX(old->size, old->extent);
    if (!longest || !is_modest(longest) || !is_modest(longest * list->count))
        return NULL;
    struct survey found = survey(list->distances, list->count, (int64_t)longest / list->unit);
    if (!is_modest((weft_wide)found.values.least * list->unit) ||
        !is_modest((weft_wide)found.values.most * list->unit) || (!even && !old->dense))
        return NULL;

    bool strided = found.steps.least == found.steps.most;
    bool mostly_adjacent = (list->count - found.usual_steps) * WORTH_MERGING <= list->count;
    bool merges = !even || (old->dense && mostly_adjacent && !strided);
    weft_sketch sketch;
    weft_sketch_open(&sketch);
    weft_piece whole = merges ? merge_blocks(&sketch, list, old)
                              : place_blocks(&sketch, list, lengths.most, &found, old);
    weft_type *made = NULL;
    weft_sketch_finish_from(&sketch, old, whole, &made);
    return made;
}
