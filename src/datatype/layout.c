// Building layouts.
#include "datatype/layout.h"

#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"

// A piece of at most this many runs is spliced into the node that takes it. That keeps nested
// structs flat, while a node stays within a constant factor of its description.
enum { SPLICED_RUNS = 4 };

static weft_footprint footprint_of(weft_piece piece, weft_wide shift) {
    weft_wide offset = shift + piece.offset;
    if (piece.layout)
        return (weft_footprint){piece.size, offset + piece.layout->low,
                                offset + piece.layout->high};
    return (weft_footprint){piece.size, offset, offset + piece.size};
}

// Whether the sketch is still good, given that it has to describe this too.
static bool admit(weft_sketch *sketch, weft_footprint print) {
    sketch->failed |= !weft_fits(print.size) || !weft_fits(print.low) || !weft_fits(print.high) ||
                      !weft_fits(print.high - print.low);
    return !sketch->failed;
}

// A node whose first byte is at `offset`, followed by room for `words` of arrays.
static weft_layout *new_node(weft_sketch *sketch, int64_t count, weft_footprint print,
                             int64_t offset, int64_t words) {
    weft_layout *node = weft_alloc(sizeof *node + words * sizeof(int64_t));
    *node = (weft_layout){.count = count,
                          .size = print.size,
                          .low = print.low - offset,
                          .high = print.high - offset,
                          .older = sketch->type.nodes};
    sketch->type.nodes = node;
    return node;
}

// Takes account of `count` pieces like this one, whose next lies `step` further on.
static void note_piece(weft_layout *node, weft_piece piece, int64_t count, int64_t step) {
    const weft_layout *inner = piece.layout;
    weft_order order = step >= 0 ? WEFT_OVERLAPPING : WEFT_UNORDERED;
    if (step < (inner ? inner->high : piece.size))
        node->order = WEFT_MAX(node->order, order);
    node->runs += count * (inner ? inner->runs : 1);
    if (inner) {
        node->order = WEFT_MAX(node->order, inner->order);
        node->depth = WEFT_MAX(node->depth, inner->depth + 1);
    }
}

weft_piece weft_sketch_repeat(weft_sketch *sketch, weft_piece piece, int64_t count,
                              int64_t stride) {
    weft_footprint print = footprint_of(piece, 0);
    weft_wide reach = (weft_wide)(count - 1) * stride;
    print.size *= count;
    print.low += WEFT_MIN(reach, 0);
    print.high += WEFT_MAX(reach, 0);
    if (!print.size || !admit(sketch, print))
        return (weft_piece){0};
    const weft_layout *inner = piece.layout;
    if (count == 1 || (!inner && stride == piece.size))
        return (weft_piece){piece.offset, print.size, piece.layout};
    if (inner && weft_layout_strided(inner) && (weft_wide)inner->count * inner->stride == stride) {
        count *= inner->count;
        stride = inner->stride;
        piece = (weft_piece){piece.offset, inner->block, inner->body};
    }
    weft_layout *node = new_node(sketch, count, print, piece.offset, 0);
    node->stride = stride;
    node->block = piece.size;
    node->body = piece.layout;
    note_piece(node, piece, count, stride);
    return (weft_piece){piece.offset, print.size, node};
}

// Drops an empty piece, splices a small one and merges adjacent runs.
void weft_sketch_append(weft_sketch *sketch, weft_wide shift, weft_piece piece) {
    weft_footprint print = footprint_of(piece, shift), before = sketch->appended;
    if (before.size)
        print = (weft_footprint){before.size + print.size, WEFT_MIN(before.low, print.low),
                                 WEFT_MAX(before.high, print.high)};
    if (!piece.size || !admit(sketch, print))
        return;
    sketch->appended = print;
    bool spliced = piece.layout && piece.layout->depth == 0 && piece.layout->count <= SPLICED_RUNS;
    for (int64_t i = 0; i < (spliced ? piece.layout->count : 1); i++) {
        weft_piece next = spliced ? weft_layout_piece(piece.layout, i) : piece;
        next.offset += shift + (spliced ? piece.offset : 0);
        weft_piece *last = sketch->list.count ? &sketch->list.items[sketch->list.count - 1] : NULL;
        if (last && !last->layout && !next.layout && last->offset + last->size == next.offset)
            last->size += next.size;
        else
            WEFT_PUSH(sketch->list, next);
    }
}

// The node has an array for each respect in which its pieces differ.
static weft_layout *node_of(weft_sketch *sketch, const weft_piece *list, int64_t count) {
    bool offsets = false, starts = false, parts = false;
    int64_t stride = list[1].offset - list[0].offset;
    for (int64_t i = 1; i < count; i++) {
        offsets |= list[i].offset - list[i - 1].offset != stride;
        starts |= list[i].size != list[0].size;
        parts |= list[i].layout != list[0].layout;
    }
    int64_t words = (offsets + starts + parts) * count + starts;
    weft_layout *node = new_node(sketch, count, sketch->appended, list[0].offset, words);
    node->stride = stride;
    node->block = list[0].size;
    node->body = parts ? NULL : list[0].layout;
    int64_t *arrays = (int64_t *)(node + 1);
    node->offsets = offsets ? arrays : NULL;
    node->starts = starts ? arrays + offsets * count : NULL;
    node->parts = parts ? (weft_layout **)(arrays + words - count) : NULL;
    for (int64_t i = 0, start = 0; i < count; start += list[i++].size) {
        if (offsets)
            node->offsets[i] = list[i].offset - list[0].offset;
        if (starts)
            node->starts[i] = start;
        if (parts)
            node->parts[i] = list[i].layout;
        note_piece(node, list[i], 1,
                   i + 1 < count ? list[i + 1].offset - list[i].offset : INT64_MAX);
    }
    if (starts)
        node->starts[count] = node->size;
    return node;
}

weft_piece weft_sketch_join(weft_sketch *sketch) {
    weft_piece whole = sketch->list.count ? sketch->list.items[0] : (weft_piece){0};
    whole.size = sketch->appended.size;
    if (sketch->list.count > 1)
        whole.layout = node_of(sketch, sketch->list.items, sketch->list.count);
    sketch->list.count = 0;
    sketch->appended.size = 0;
    return whole;
}

int weft_sketch_finish(weft_sketch *sketch, weft_piece whole, weft_type **made) {
    weft_type *type = weft_alloc(sizeof *type);
    weft_footprint print = footprint_of(whole, 0);
    *type = sketch->type;
    free(sketch->list.items);
    if (!admit(sketch, print) ||
        !admit(sketch, (weft_footprint){0, sketch->lb.value, sketch->ub.value})) {
        weft_type_destroy(type);
        return weft_fail(WEFT_ERR_ARG, "the type's size or bounds do not fit in 63 bits");
    }
    type->size = whole.size;
    type->layout = whole.layout;
    type->first = whole.offset;
    type->lb = sketch->lb.value;
    type->extent = sketch->ub.value - sketch->lb.value;
    type->marked_lb = sketch->lb.source == WEFT_MARKED;
    type->marked_ub = sketch->ub.source == WEFT_MARKED;
    type->true_lb = print.low;
    type->true_extent = print.high - print.low;
    type->dense = !whole.layout && (type->extent == whole.size || whole.size == 0);
    type->references = 1;
    *made = type;
    return WEFT_OK;
}

weft_order weft_type_order(const weft_type *type) {
    return type->layout ? type->layout->order : WEFT_ASCENDING;
}

int64_t weft_type_runs(const weft_type *type) {
    return type->layout ? type->layout->runs : 1;
}
