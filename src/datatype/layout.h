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
