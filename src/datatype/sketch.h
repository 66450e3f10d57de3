// A sketch is a type in the making. Its common steps are inline, since handing pieces and 128-bit
// numbers from one function to another would cost more than the steps themselves.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/layout.h"
#include "datatype/type.h"

// Arithmetic on sizes and offsets is done in this type, and checked once at the end.
typedef __int128 weft_wide;

static inline bool weft_fits(weft_wide value) {
    return value >= -INT64_MAX && value <= INT64_MAX;
}

typedef struct {
    weft_wide size, low, high;
} weft_footprint;

static inline weft_footprint weft_footprint_of(weft_piece piece, weft_wide shift) {
    weft_wide offset = shift + piece.offset;
    if (piece.layout)
        return (weft_footprint){piece.size, offset + piece.layout->low,
                                offset + piece.layout->high};
    return (weft_footprint){piece.size, offset, offset + piece.size};
}

static inline weft_piece weft_piece_of(const weft_type *type) {
    return (weft_piece){type->first, type->size, type->layout};
}

// A bound set by hand prevails over those that follow from data.
typedef struct {
    weft_wide value;
    enum { WEFT_UNBOUNDED, WEFT_FROM_DATA, WEFT_MARKED } source;
} weft_bound;

// The memory of a derived type. Most types have one part and one node, and so need no more.
typedef struct {
    weft_type type;
    weft_part first_part;
    weft_layout first_node;
} weft_derived;

// An overflow fails a sketch, and later steps are harmless.
typedef struct {
    weft_type *type;
    weft_bound lb, ub;
    bool failed;
    WEFT_ARRAY(weft_piece) list; // appended, and not yet joined
    weft_footprint appended;
} weft_sketch;

// In pieces, since for a whole structure GCC would use `rep stos`, which is slow to start.
WEFT_INLINE void weft_zero(void *memory, size_t bytes) {
#pragma GCC unroll 8
    for (size_t done = 0; done < bytes; done += 32)
        memset((char *)memory + done, 0, WEFT_MIN(bytes - done, 32));
}

WEFT_INLINE void weft_sketch_open(weft_sketch *sketch) {
    weft_derived *derived = weft_alloc(sizeof *derived);
    weft_zero(&derived->type, sizeof derived->type);
    weft_zero(sketch, sizeof *sketch);
    sketch->type = &derived->type;
}

// Whether the sketch is still good, given that it has to describe this too.
WEFT_INLINE bool weft_sketch_admit(weft_sketch *sketch, weft_footprint print) {
    sketch->failed |= !weft_fits(print.size) || !weft_fits(print.low) || !weft_fits(print.high) ||
                      !weft_fits(print.high - print.low);
    return !sketch->failed;
}

// A node whose first byte is at `offset`, followed by room for `words` of arrays.
WEFT_INLINE weft_layout *weft_sketch_node(weft_sketch *sketch, int64_t count, weft_footprint print,
                                          int64_t offset, int64_t words) {
    weft_layout *node = &((weft_derived *)sketch->type)->first_node;
    if (words || sketch->type->nodes)
        node = weft_alloc(sizeof *node + words * sizeof(int64_t));
    weft_zero(node, sizeof *node);
    node->count = count;
    node->size = print.size;
    node->low = print.low - offset;
    node->high = print.high - offset;
    node->older = sketch->type->nodes;
    sketch->type->nodes = node;
    return node;
}

// Takes account of `count` pieces like this one, whose next lies `step` further on.
WEFT_INLINE void weft_layout_note(weft_layout *node, weft_piece piece, int64_t count,
                                  int64_t step) {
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

// Repeating a piece, like joining, gives the simplest piece that it can find.
WEFT_INLINE weft_piece weft_sketch_repeat(weft_sketch *sketch, weft_piece piece, int64_t count,
                                          int64_t stride) {
    if (count == 1 && piece.size)
        return piece;
    weft_footprint print = weft_footprint_of(piece, 0);
    weft_wide reach = (weft_wide)(count - 1) * stride;
    print.size *= count;
    print.low += WEFT_MIN(reach, 0);
    print.high += WEFT_MAX(reach, 0);
    if (!print.size || !weft_sketch_admit(sketch, print))
        return (weft_piece){0};
    const weft_layout *inner = piece.layout;
    if (!inner && stride == piece.size)
        return (weft_piece){piece.offset, print.size, piece.layout};
    if (inner && weft_layout_strided(inner) && (weft_wide)inner->count * inner->stride == stride) {
        count *= inner->count;
        stride = inner->stride;
        piece = (weft_piece){piece.offset, inner->block, inner->body};
    }
    weft_layout *node = weft_sketch_node(sketch, count, print, piece.offset, 0);
    node->stride = stride;
    node->block = piece.size;
    node->body = piece.layout;
    weft_layout_note(node, piece, count, stride);
    return (weft_piece){piece.offset, print.size, node};
}

WEFT_INLINE weft_piece weft_sketch_shift(weft_sketch *sketch, weft_wide shift, weft_piece piece) {
    if (!piece.size || !weft_sketch_admit(sketch, weft_footprint_of(piece, shift)))
        return (weft_piece){0};
    piece.offset += shift;
    return piece;
}

void weft_sketch_append(weft_sketch *sketch, weft_wide shift, weft_piece piece);
weft_piece weft_sketch_join(weft_sketch *sketch);

WEFT_INLINE void weft_bound_offer(weft_bound *bound, weft_wide value, bool marked, bool lower) {
    unsigned source = marked ? WEFT_MARKED : WEFT_FROM_DATA;
    if (source > bound->source || (source == bound->source && (value < bound->value) == lower))
        *bound = (weft_bound){value, source};
}

// Widens the bounds for `count` elements at every offset from `one` to `other`.
WEFT_INLINE void weft_sketch_include(weft_sketch *sketch, const weft_type *type, int64_t count,
                                     weft_wide one, weft_wide other) {
    if (count == 0 || (type->size == 0 && !type->marked_lb && !type->marked_ub))
        return;
    weft_wide reach = (weft_wide)(count - 1) * type->extent;
    weft_wide low = WEFT_MIN(one, other) + WEFT_MIN(reach, 0) + type->lb;
    weft_wide high = WEFT_MAX(one, other) + WEFT_MAX(reach, 0) + type->lb + type->extent;
    weft_bound_offer(&sketch->lb, low, type->marked_lb, true);
    weft_bound_offer(&sketch->ub, high, type->marked_ub, false);
    sketch->type->alignment = WEFT_MAX(sketch->type->alignment, type->alignment);
}

// Lists a part, and holds its type.
void weft_sketch_hold(weft_sketch *sketch, weft_part part);
// Records which types the next bytes of the stream belong to.
void weft_sketch_add_part(weft_sketch *sketch, weft_part part);

// Every sketch ends here, failed or not.
WEFT_INLINE int weft_sketch_finish(weft_sketch *sketch, weft_piece whole, weft_type **made) {
    weft_type *type = sketch->type;
    weft_footprint print = weft_footprint_of(whole, 0);
    if (sketch->list.items)
        free(sketch->list.items);
    if (!weft_sketch_admit(sketch, print) ||
        !weft_sketch_admit(sketch, (weft_footprint){0, sketch->lb.value, sketch->ub.value})) {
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

// For a type made of one other, whose basic type it keeps even if it is empty.
WEFT_INLINE int weft_sketch_finish_from(weft_sketch *sketch, const weft_type *old, weft_piece whole,
                                        weft_type **made) {
    weft_sketch_add_part(sketch, (weft_part){whole.size, old});
    sketch->type->basic = old->basic;
    return weft_sketch_finish(sketch, whole, made);
}
