// Joining pieces into a node.
#include "datatype/sketch.h"

#include "base/base.h"

// A piece of at most this many runs is spliced into the node that takes it. That keeps nested
// structs flat, while a node stays within a constant factor of its description.
enum { SPLICED_RUNS = 4 };

// Drops an empty piece, splices a small one and merges adjacent runs.
void weft_sketch_append(weft_sketch *sketch, weft_wide shift, weft_piece piece) {
    weft_footprint print = weft_footprint_of(piece, shift), before = sketch->appended;
    if (before.size)
        print = (weft_footprint){before.size + print.size, WEFT_MIN(before.low, print.low),
                                 WEFT_MAX(before.high, print.high)};
    if (!piece.size || !weft_sketch_admit(sketch, print))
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
    weft_layout *node = weft_sketch_node(sketch, count, sketch->appended, list[0].offset, words);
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
        weft_layout_note(node, list[i], 1,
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

weft_order weft_type_order(const weft_type *type) {
    return type->layout ? type->layout->order : WEFT_ASCENDING;
}

int64_t weft_type_runs(const weft_type *type) {
    return type->layout ? type->layout->runs : 1;
}
