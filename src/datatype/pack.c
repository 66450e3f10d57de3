// Gathering and scattering: the walk over a type, which hands its leaves to the loops of move.h.
#include "base/base.h"
#include "base/copy.h"
#include "datatype/cursor.h"
#include "datatype/layout.h"
#include "datatype/move.h"
#include "datatype/type.h"

enum {
    FEW_RUNS = 16,       // an element of no more runs is moved a column at a time
    COLUMN_BYTES = 4096, // of the stream for each batch of columns, which so stays in cache
    COPY_BYTES = 8192,
};

// The pieces [index, index + count) of a node whose pieces are of one size.
static weft_blocks blocks_of(const weft_layout *node, char *packed, char *origin, int64_t index,
                             int64_t count) {
    return (weft_blocks){packed,
                         node->offsets ? origin : weft_address(origin, index * node->stride),
                         node->offsets ? node->offsets + index : NULL,
                         node->block,
                         node->stride,
                         count};
}

static void move_runs(bool packing, const weft_layout *node, char *packed, char *origin,
                      int64_t index, int64_t count) {
    if (node->starts) {
        weft_move_uneven(packing, node, packed, origin, index, count);
    } else {
        weft_blocks blocks = blocks_of(node, packed, origin, index, count);
        weft_move_blocks(packing, &blocks, node->block);
    }
}

// Moves the first run of each element, then the second, and so on: each is one tight loop.
static void move_columns(bool packing, const weft_layout *node, char *packed, char *origin,
                         int64_t index, int64_t count) {
    for (int64_t i = 0; i < node->body->count; i++) {
        weft_piece run = weft_layout_piece(node->body, i);
        weft_blocks column = blocks_of(node, packed + weft_layout_start(node->body, i),
                                       weft_address(origin, run.offset), index, count);
        weft_move_blocks(packing, &column, run.size);
    }
}

// Pieces that share one node of runs.
static void move_elements(bool packing, const weft_layout *node, char *packed, char *origin,
                          int64_t index, int64_t count) {
    int64_t transposed = weft_move_transposed(packing, node, packed, origin, index, count);
    packed += transposed * node->block;
    index += transposed;
    count -= transposed;
    int64_t batch = node->body->count <= FEW_RUNS ? COLUMN_BYTES / node->block : 0;
    while (count) {
        int64_t taken = WEFT_MIN(count, batch);
        if (taken >= 4) {
            move_columns(packing, node, packed, origin, index, taken);
        } else {
            taken = 1;
            char *element = weft_address(origin, weft_layout_piece(node, index).offset);
            move_runs(packing, node->body, packed, element, 0, node->body->count);
        }
        packed += taken * node->block;
        index += taken;
        count -= taken;
    }
}

static bool is_one_run(const weft_type *type, size_t end) {
    return type->dense || (!type->layout && end <= (size_t)type->size);
}

static WEFT_NOINLINE void move_range(bool packing, char *packed, const void *base,
                                     const weft_type *type, size_t offset, size_t bytes) {
    WEFT_CURSOR(cursor, type, offset, bytes, WEFT_BY_LEAVES);
    for (weft_span span; weft_cursor_next(&cursor, &span); packed += span.bytes) {
        char *origin = weft_address(base, span.origin);
        if (!span.node)
            weft_move(packing, packed, origin, span.bytes);
        else if (!span.node->body)
            move_runs(packing, span.node, packed, origin, span.index, span.count);
        else
            move_elements(packing, span.node, packed, origin, span.index, span.count);
    }
}

void weft_pack(void *packed, const void *base, const weft_type *type, size_t offset, size_t bytes) {
    if (!is_one_run(type, offset + bytes))
        move_range(true, packed, base, type, offset, bytes);
    else if (bytes)
        weft_copy(packed, weft_address(base, type->first + offset), bytes);
}

void weft_unpack(void *base, const weft_type *type, size_t offset, const void *packed,
                 size_t bytes) {
    if (!is_one_run(type, offset + bytes))
        move_range(false, (char *)packed, base, type, offset, bytes);
    else if (bytes)
        weft_copy(weft_address(base, type->first + offset), packed, bytes);
}

void weft_type_copy(void *to, const weft_type *to_type, const void *from,
                    const weft_type *from_type, size_t bytes) {
    if (to == from && to_type == from_type)
        return;
    if (is_one_run(to_type, bytes)) {
        weft_pack(weft_address(to, to_type->first), from, from_type, 0, bytes);
    } else if (is_one_run(from_type, bytes)) {
        weft_unpack(to, to_type, 0, weft_address(from, from_type->first), bytes);
    } else {
        char chunk[COPY_BYTES];
        for (size_t done = 0; done < bytes; done += sizeof chunk) {
            size_t taken = WEFT_MIN(sizeof chunk, bytes - done);
            weft_pack(chunk, from, from_type, done, taken);
            weft_unpack(to, to_type, done, chunk, taken);
        }
    }
}
