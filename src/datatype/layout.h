// Where a type's bytes lie, with the basic types forgotten: a tree whose nodes are shared between
// types and never change. Its size follows the type's description, not its number of elements, and
// nothing that reads it recurses, so it may be of any depth.
#pragma once

#include "base/array.h"
#include "datatype/type.h"

// A sequence of two or more pieces, none empty, of which the first lies at offset 0. Whatever is
// regular about them is a number instead of an array, so a strided vector has no arrays at all.
typedef struct weft_layout {
    int64_t count, size;
    int64_t low, high; // every byte lies in [low, high)
    int64_t stride, *offsets;
    int64_t block, *starts;            // `starts` has count + 1 positions in the stream
    struct weft_layout *body, **parts; // NULL stands for a run
    int64_t depth;                     // 0 when all pieces are runs
    int64_t runs;
    weft_order order;
    int64_t number;            // scratch for encoding, and 0 otherwise
    struct weft_layout *older; // of the nodes that were made for the same type
} weft_layout;

typedef struct weft_piece {
    int64_t offset, size;
    weft_layout *layout;
} weft_piece;

static inline int64_t weft_layout_start(const weft_layout *layout, int64_t index) {
    return layout->starts ? layout->starts[index] : index * layout->block;
}

static inline weft_piece weft_layout_piece(const weft_layout *layout, int64_t index) {
    return (weft_piece){
        layout->offsets ? layout->offsets[index] : index * layout->stride,
        layout->starts ? layout->starts[index + 1] - layout->starts[index] : layout->block,
        layout->parts ? layout->parts[index] : layout->body,
    };
}

static inline bool weft_layout_strided(const weft_layout *layout) {
    return !layout->offsets && !layout->starts && !layout->parts;
}

// Arithmetic on sizes and offsets is done in this type, and checked once at the end.
typedef __int128 weft_wide;

static inline bool weft_fits(weft_wide value) {
    return value >= -INT64_MAX && value <= INT64_MAX;
}

typedef struct {
    weft_wide size, low, high;
} weft_footprint;

// A bound set by hand prevails over those that follow from data.
typedef struct {
    weft_wide value;
    enum { WEFT_UNBOUNDED, WEFT_FROM_DATA, WEFT_MARKED } source;
} weft_bound;

// A type in the making, which starts as zeros. An overflow fails it, and later steps are harmless.
typedef struct {
    weft_type type;
    weft_bound lb, ub;
    bool failed;
    WEFT_ARRAY(weft_piece) list; // appended, and not yet joined
    weft_footprint appended;
} weft_sketch;

// Repeating a piece, and joining those appended, give the simplest piece that they can find.
weft_piece weft_sketch_repeat(weft_sketch *sketch, weft_piece piece, int64_t count, int64_t stride);
void weft_sketch_append(weft_sketch *sketch, weft_wide shift, weft_piece piece);
weft_piece weft_sketch_join(weft_sketch *sketch);

// Records which types the next bytes of the stream belong to.
void weft_sketch_add_part(weft_sketch *sketch, weft_part part);

// Every sketch ends here, failed or not.
int weft_sketch_finish(weft_sketch *sketch, weft_piece whole, weft_type **made);
