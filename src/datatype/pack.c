// Gathering and scattering. Each function is written once for both directions, and the compiler
// makes a copy for each direction and for each common size of block.
#include <string.h>

#include "base/base.h"
#include "base/copy.h"
#include "datatype/cursor.h"
#include "datatype/layout.h"
#include "datatype/type.h"

enum {
    FEW_RUNS = 16,       // an element of no more runs is moved a column at a time
    COLUMN_BYTES = 4096, // of the stream for each batch of columns, which so stays in cache
    COPY_BYTES = 8192,
};

// The compiler makes plain loads and stores of a memcpy whose size it knows.
WEFT_INLINE void move(bool packing, char *packed, char *memory, size_t bytes) {
    char *to = packing ? packed : memory;
    const char *from = packing ? memory : packed;
    if (__builtin_constant_p(bytes))
        memcpy(to, from, bytes);
    else
        weft_copy(to, from, bytes);
}

// Blocks of one size, `step` apart in the stream, and in memory at `offsets` or `stride` apart.
struct blocks {
    char *packed, *memory;
    const int64_t *offsets;
    int64_t step, stride, count;
};

WEFT_INLINE void move_sized(bool packing, struct blocks blocks, size_t size) {
    if (blocks.offsets) {
#pragma GCC unroll 2
        for (int64_t i = 0; i < blocks.count; i++)
            move(packing, blocks.packed + i * blocks.step,
                 weft_address(blocks.memory, blocks.offsets[i]), size);
    } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < blocks.count; i++)
            move(packing, blocks.packed + i * blocks.step,
                 weft_address(blocks.memory, i * blocks.stride), size);
    }
}

WEFT_INLINE void move_any(bool packing, struct blocks blocks, size_t size) {
    switch (size) {
#define CASE(constant)                                                                             \
    case constant:                                                                                 \
        move_sized(packing, blocks, constant);                                                     \
        break
        CASE(1);
        CASE(2);
        CASE(4);
        CASE(8);
        CASE(12);
        CASE(16);
        CASE(24);
        CASE(32);
#undef CASE
    default:
        move_sized(packing, blocks, size);
    }
}

static WEFT_NOINLINE void move_blocks(bool packing, const struct blocks *blocks, size_t size) {
    if (packing)
        move_any(true, *blocks, size);
    else
        move_any(false, *blocks, size);
}

// The pieces [index, index + count) of a node whose pieces are of one size.
static struct blocks blocks_of(const weft_layout *node, char *packed, char *origin, int64_t index,
                               int64_t count) {
    return (struct blocks){packed,
                           node->offsets ? origin : weft_address(origin, index * node->stride),
                           node->offsets ? node->offsets + index : NULL,
                           node->block,
                           node->stride,
                           count};
}

WEFT_INLINE void move_uneven_runs(bool packing, const weft_layout *node, char *packed, char *origin,
                                  int64_t index, int64_t count) {
    for (int64_t i = index; i < index + count; i++) {
        weft_piece run = weft_layout_piece(node, i);
        move(packing, packed, weft_address(origin, run.offset), run.size);
        packed += run.size;
    }
}

static void move_runs(bool packing, const weft_layout *node, char *packed, char *origin,
                      int64_t index, int64_t count) {
    if (!node->starts) {
        struct blocks blocks = blocks_of(node, packed, origin, index, count);
        move_blocks(packing, &blocks, node->block);
    } else if (packing) {
        move_uneven_runs(true, node, packed, origin, index, count);
    } else {
        move_uneven_runs(false, node, packed, origin, index, count);
    }
}

// Moves the first run of each element, then the second, and so on: each is one tight loop.
static void move_columns(bool packing, const weft_layout *node, char *packed, char *origin,
                         int64_t index, int64_t count) {
    for (int64_t i = 0; i < node->body->count; i++) {
        weft_piece run = weft_layout_piece(node->body, i);
        struct blocks column = blocks_of(node, packed + weft_layout_start(node->body, i),
                                         weft_address(origin, run.offset), index, count);
        move_blocks(packing, &column, run.size);
    }
}

// Pieces that share one node of runs.
static void move_elements(bool packing, const weft_layout *node, char *packed, char *origin,
                          int64_t index, int64_t count) {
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
            move(packing, packed, origin, span.bytes);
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
