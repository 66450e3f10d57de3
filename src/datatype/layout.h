// Where a type's bytes lie, with the basic types forgotten: a tree whose nodes are shared between
// types and never change. Its size follows the type's description, not its number of elements, and
// nothing that reads it recurses, so it may be of any depth.
#pragma once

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
    int64_t references;
    int64_t number;           // scratch for encoding, and 0 otherwise
    struct weft_layout *next; // scratch for freeing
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

// The piece that holds byte `position` of the stream.
int64_t weft_layout_find(const weft_layout *layout, int64_t position);

static inline weft_layout *weft_layout_hold(weft_layout *layout) {
    if (layout)
        layout->references++;
    return layout;
}

void weft_layout_release(weft_layout *layout);

// Arithmetic on sizes and offsets is done in this type, and checked once at the end.
typedef __int128 weft_wide;

static inline bool weft_fits(weft_wide value) {
    return value >= -INT64_MAX && value <= INT64_MAX;
}

int weft_type_overflow(void);

// These two give the simplest piece that they can find, and the caller releases its layout.
int weft_piece_repeat(weft_piece piece, int64_t count, int64_t stride, weft_piece *made);
int weft_piece_join(const weft_piece *pieces, int64_t count, weft_piece *made);

// Makes a type, which takes over the piece's reference even on failure.
int weft_type_of_piece(weft_piece piece, weft_wide lb, weft_wide ub, weft_type **made);

// Takes `bytes` of the stream of `leaf`, which lies at `origin`, starting `skip` bytes in.
typedef int weft_leaf_visitor(void *context, const weft_layout *leaf, int64_t origin, int64_t skip,
                              int64_t bytes);

// Visits a range of a buffer's stream in order, until a visit returns other than zero. A leaf is a
// run (NULL) or a node of runs; with `twofold`, also a node whose pieces share one node of runs.
int weft_layout_traverse(const weft_type *type, int64_t offset, int64_t bytes, bool twofold,
                         weft_leaf_visitor *visit, void *context);
