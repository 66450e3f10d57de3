// A cursor cuts a range of a buffer's stream into spans, in order. It is inline, since a span may
// be only a few bytes.
#pragma once

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "datatype/layout.h"
#include "datatype/type.h"

// `count` whole pieces of a node that lies at `origin`; or with no node, a run that lies there.
typedef struct {
    const weft_layout *node;
    int64_t origin, index, count, bytes;
} weft_span;

// Whose pieces a cursor gives whole: no node's, a leaf's or any node's. A leaf is a node of runs,
// or one whose pieces share one node of runs.
typedef enum { WEFT_BY_RUNS, WEFT_BY_LEAVES, WEFT_BY_PIECES } weft_grain;

typedef struct {
    weft_grain grain;
    int64_t skip, left;                 // bytes
    weft_layout buffer;                 // whose pieces are the elements
    weft_span *top, *deep, shallow[16]; // a stack of the nodes entered, and their next pieces
} weft_cursor;

// The piece that holds byte `position` of the stream.
WEFT_INLINE int64_t weft_layout_find(const weft_layout *layout, int64_t position) {
    if (position == 0)
        return 0;
    if (!layout->starts)
        return position / layout->block;
    int64_t low = 0, high = layout->count;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(layout->starts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

// Goes down into a node, to the piece that holds the next byte.
WEFT_INLINE weft_span weft_cursor_enter(weft_cursor *cursor, const weft_layout *node,
                                        int64_t origin) {
    int64_t index = weft_layout_find(node, cursor->skip);
    cursor->skip -= weft_layout_start(node, index);
    return (weft_span){.node = node, .origin = origin, .index = index};
}

WEFT_INLINE void weft_cursor_open(weft_cursor *cursor, const weft_type *type, int64_t offset,
                                  int64_t bytes, weft_grain grain) {
    int64_t depth = type->layout ? type->layout->depth + 1 : 0;
    cursor->buffer = (weft_layout){.count = INT64_MAX,
                                   .size = INT64_MAX,
                                   .stride = type->extent,
                                   .block = type->dense ? INT64_MAX : type->size,
                                   .body = type->layout,
                                   .depth = depth};
    bool deep = depth >= (int64_t)WEFT_COUNT(cursor->shallow);
    cursor->deep = deep ? WEFT_NEW(weft_span, depth + 1) : NULL;
    cursor->top = deep ? cursor->deep : cursor->shallow;
    cursor->grain = grain;
    cursor->skip = bytes ? offset : 0;
    cursor->left = bytes;
    *cursor->top = weft_cursor_enter(cursor, &cursor->buffer, type->first);
}

WEFT_INLINE bool weft_gives_pieces(weft_grain grain, const weft_layout *node) {
    if (grain == WEFT_BY_LEAVES)
        return node->depth == 0 || (node->depth == 1 && !node->parts);
    return grain == WEFT_BY_PIECES;
}

WEFT_INLINE bool weft_cursor_next(weft_cursor *cursor, weft_span *span) {
    if (!cursor->left)
        return false;
    while (cursor->top->index == cursor->top->node->count)
        cursor->top--;
    for (;;) {
        weft_span *top = cursor->top;
        const weft_layout *node = top->node;
        int64_t index = top->index++;
        weft_piece piece = weft_layout_piece(node, index);
        int64_t origin = top->origin + piece.offset;
        bool whole = !cursor->skip && cursor->left >= piece.size;
        if (whole && weft_gives_pieces(cursor->grain, node)) {
            int64_t start = weft_layout_start(node, index), end = start + cursor->left;
            top->index = end >= node->size ? node->count : weft_layout_find(node, end);
            *span = (weft_span){node, top->origin, index, top->index - index,
                                weft_layout_start(node, top->index) - start};
        } else if (!piece.layout) {
            *span = (weft_span){.origin = origin + cursor->skip,
                                .bytes = WEFT_MIN(cursor->left, piece.size - cursor->skip)};
            cursor->skip = 0;
        } else if (whole && weft_gives_pieces(cursor->grain, piece.layout)) {
            *span = (weft_span){piece.layout, origin, 0, piece.layout->count, piece.size};
        } else {
            *++cursor->top = weft_cursor_enter(cursor, piece.layout, origin);
            continue;
        }
        cursor->left -= span->bytes;
        return true;
    }
}

static inline void weft_cursor_close(weft_cursor *cursor) {
    if (cursor->deep)
        free(cursor->deep);
}

// Declares an open cursor, which is closed when it goes out of scope.
#define WEFT_CURSOR(name, ...)                                                                     \
    WEFT_FREED_BY(weft_cursor_close) weft_cursor name;                                             \
    weft_cursor_open(&name, __VA_ARGS__)
