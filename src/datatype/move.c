// Each loop is written once for both directions, and the compiler makes a copy for each direction
// and for each class of size. It makes plain loads and stores of a memcpy whose size it knows.
#include "datatype/move.h"

#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/base.h"
#include "datatype/layout.h"
#include "datatype/type.h"
#include "datatype/vectors.h"

WEFT_INLINE void move_exactly(bool packing, void *packed, void *memory, size_t constant) {
    memcpy(packing ? packed : memory, packing ? memory : packed, constant);
}

// Blocks

// A block is moved as its first `head` bytes and its last `tail`, which are constants and may
// overlap. With no head, it is moved by a call.
WEFT_INLINE void move_block(bool packing, char *packed, char *memory, size_t size, size_t head,
                            size_t tail) {
    if (!head) {
        weft_move(packing, packed, memory, size);
        return;
    }
    move_exactly(packing, packed, memory, head);
    move_exactly(packing, packed + size - tail, memory + size - tail, tail);
}

WEFT_INLINE void move_class(bool packing, weft_blocks blocks, size_t size, size_t head,
                            size_t tail) {
    if (blocks.offsets) {
#pragma GCC unroll 2
        for (int64_t i = 0; i < blocks.count; i++)
            move_block(packing, blocks.packed + i * blocks.step,
                       weft_address(blocks.memory, blocks.offsets[i]), size, head, tail);
    } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < blocks.count; i++)
            move_block(packing, blocks.packed + i * blocks.step,
                       weft_address(blocks.memory, i * blocks.stride), size, head, tail);
    }
}

WEFT_INLINE void move_by_size(bool packing, weft_blocks blocks, size_t size) {
    if (size == 8)
        move_class(packing, blocks, size, 8, 0);
    else if (size == 4)
        move_class(packing, blocks, size, 4, 0);
    else if (size == 16)
        move_class(packing, blocks, size, 16, 0);
    else if (size == 1)
        move_class(packing, blocks, size, 1, 0);
    else if (size == 2)
        move_class(packing, blocks, size, 2, 0);
    else if (size < 8 || size > 128)
        move_class(packing, blocks, size, 0, 0);
    else if (size < 16)
        move_class(packing, blocks, size, 8, 8);
    else if (size <= 32)
        move_class(packing, blocks, size, 16, 16);
    else if (size <= 48)
        move_class(packing, blocks, size, 32, 16);
    else if (size <= 64)
        move_class(packing, blocks, size, 32, 32);
    else if (size <= 96)
        move_class(packing, blocks, size, 64, 32);
    else
        move_class(packing, blocks, size, 64, 64);
}

void weft_move_blocks(bool packing, const weft_blocks *blocks, size_t size) {
    if (packing)
        move_by_size(true, *blocks, size);
    else
        move_by_size(false, *blocks, size);
}

// Runs of several sizes

// A macro, since an inline function could not take on its caller's instruction set.
#define FOR_EACH_RUN(copy)                                                                         \
    const int64_t *starts = node->starts, *offsets = node->offsets;                                \
    for (int64_t i = index, stride = node->stride; i < index + count; i++) {                       \
        char *memory = weft_address(origin, offsets ? offsets[i] : i * stride);                    \
        size_t size = starts[i + 1] - starts[i];                                                   \
        copy(packing ? packed : memory, packing ? memory : packed, size);                          \
        packed += size;                                                                            \
    }

#ifdef __x86_64__
// Masks take the place of the branches on a run's size, which a processor cannot predict.
WEFT_TARGET_avx512 WEFT_INLINE void copy_masked(char *to, const char *from, size_t size) {
    if (size > 128) {
        weft_copy_long(to, from, size);
        return;
    }
    __mmask64 first = _bzhi_u64(UINT64_MAX, size);
    __mmask64 second = _bzhi_u64(UINT64_MAX, WEFT_MAX(size, 64) - 64);
    __m512i head = _mm512_maskz_loadu_epi8(first, from);
    __m512i tail = _mm512_maskz_loadu_epi8(second, weft_address(from, 64));
    _mm512_mask_storeu_epi8(to, first, head);
    _mm512_mask_storeu_epi8(weft_address(to, 64), second, tail);
}

WEFT_TARGET_avx512 static void move_masked(bool packing, const weft_layout *node, char *packed,
                                           char *origin, int64_t index, int64_t count) {
    FOR_EACH_RUN(copy_masked)
}
#endif

void weft_move_uneven(bool packing, const weft_layout *node, char *packed, char *origin,
                      int64_t index, int64_t count) {
#ifdef __x86_64__
    if (weft_vector_bits == 512) {
        move_masked(packing, node, packed, origin, index, count);
        return;
    }
#endif
    FOR_EACH_RUN(weft_copy)
}

// Transposition

typedef uint64_t pair __attribute__((vector_size(16)));

// Exchanges the rows and columns of two by two entries.
WEFT_INLINE void turn_square(char *to, int64_t to_step, const char *from, int64_t from_step,
                             size_t entry) {
    if (entry == sizeof(uint64_t)) {
        pair upper, lower;
        memcpy(&upper, from, sizeof upper);
        memcpy(&lower, from + from_step, sizeof lower);
        pair first = {upper[0], lower[0]}, second = {upper[1], lower[1]};
        memcpy(to, &first, sizeof first);
        memcpy(to + to_step, &second, sizeof second);
        return;
    }
    memcpy(to, from, entry);
    memcpy(to + entry, from + from_step, entry);
    memcpy(to + to_step, from + entry, entry);
    memcpy(to + to_step + entry, from + from_step + entry, entry);
}

// Goes down `width` columns together, and so visits each line of the matrix once for all of them.
WEFT_INLINE void move_strip(bool packing, const weft_layout *column, char *packed, char *memory,
                            size_t entry, int width) {
    int64_t rows = column->count, stride = column->stride, step = column->size, row = 0;
    for (; row + 2 <= rows; row += 2) {
#pragma GCC unroll 4
        for (int i = 0; i < width; i += 2) {
            char *in_stream = packed + i * step + row * entry;
            char *in_memory = weft_address(memory, row * stride + i * entry);
            if (packing)
                turn_square(in_stream, step, in_memory, stride, entry);
            else
                turn_square(in_memory, stride, in_stream, step, entry);
        }
    }
    for (int i = 0; row < rows && i < width; i++)
        move_exactly(packing, packed + i * step + row * entry,
                     weft_address(memory, row * stride + i * entry), entry);
}

WEFT_INLINE int64_t move_strips(bool packing, const weft_layout *column, char *packed, char *memory,
                                int64_t count, size_t entry) {
    int64_t done = 0;
    for (; done + 8 <= count; done += 8)
        move_strip(packing, column, packed + done * column->size, memory + done * entry, entry, 8);
    for (; done + 2 <= count; done += 2)
        move_strip(packing, column, packed + done * column->size, memory + done * entry, entry, 2);
    return done;
}

WEFT_INLINE int64_t move_matrix(bool packing, const weft_layout *column, char *packed, char *memory,
                                int64_t count) {
    switch (column->block) {
    case 4:
        return move_strips(packing, column, packed, memory, count, 4);
    case 8:
        return move_strips(packing, column, packed, memory, count, 8);
    case 16:
        return move_strips(packing, column, packed, memory, count, 16);
    default:
        return 0;
    }
}

int64_t weft_move_transposed(bool packing, const weft_layout *node, char *packed, char *origin,
                             int64_t index, int64_t count) {
    const weft_layout *column = node->body;
    if (node->offsets || !weft_layout_strided(column) || node->stride != column->block)
        return 0;
    char *memory = weft_address(origin, index * node->stride);
    if (packing)
        return move_matrix(true, column, packed, memory, count);
    return move_matrix(false, column, packed, memory, count);
}
