// What the reductions on a segment do with elements. After an error those may be undefined.
#pragma once

#include "base/base.h"
#include "base/copy.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"

enum { WEFT_HOT_BYTES = 8 << 10 }; // that stay in the nearest cache while they are worked on

// Elements lie in a segment as they do in memory, so each must stay within its extent.
WEFT_INLINE bool weft_segment_fits(const weft_type *type) {
    return type->true_lb >= 0 && type->true_lb + type->true_extent <= type->extent &&
           type->extent <= WEFT_SLAB;
}

WEFT_INLINE void weft_segment_copy(const weft_schedule *schedule, void *to, const void *from,
                                   size_t count, const weft_type *type) {
    if (weft_unlikely(schedule->error))
        return;
    if (weft_likely(type->size == type->extent))
        weft_copy(to, from, count * type->size);
    else
        weft_type_copy(to, type, from, type, count * type->size);
}

// Copies elements to what was claimed.
WEFT_INLINE void weft_segment_put(const weft_schedule *schedule, weft_segment *segment, char *out,
                                  const void *from, size_t count, const weft_type *type) {
    size_t bytes = count * type->extent;
    if (type->size == type->extent && !schedule->error)
        weft_segment_write(segment, out, &(weft_data){(char *)from, NULL, bytes}, 0, bytes);
    else
        weft_segment_copy(schedule, out, from, count, type);
}

WEFT_INLINE void weft_segment_add(const weft_schedule *schedule, const weft_call *call, void *out,
                                  const void *a, const void *b, size_t count) {
    if (weft_likely(!schedule->error))
        weft_reduce_into(call->op, out, a, b, count, call->send.type);
}

// The elements of a whole vector that go in one step of a pass, from element `done`.
typedef struct {
    size_t count;
    size_t bytes; // that they span
    size_t total; // the bytes of the whole call
} weft_piece;

// Data that goes `one_way` is cut finer, so that the reader works while the writer does.
WEFT_INLINE weft_piece weft_piece_of(const weft_pass *pass, bool one_way) {
    const weft_buffer *vector = &pass->call->send;
    size_t extent = vector->type->extent;
    size_t count = vector->count - pass->done;
    size_t most = one_way ? weft_segment_piece(vector->count * extent) : WEFT_SLAB;
    if (count * extent > most)
        count = WEFT_MAX(most / extent, 1);
    return (weft_piece){count, count * extent, vector->count * vector->type->size};
}

WEFT_INLINE void weft_give_operand(weft_pass *pass, weft_piece piece) {
    const weft_buffer *vector = &pass->call->send;
    char *out = weft_segment_data(pass->segment, pass->schedule->rank, piece.bytes);
    weft_segment_put(pass->schedule, pass->segment, out,
                     weft_element(vector->base, pass->done, vector->type), piece.count,
                     vector->type);
}

// The piece that another rank has posted.
WEFT_INLINE const void *weft_operand_of(weft_pass *pass, int rank, weft_piece piece) {
    weft_segment_check(pass->schedule, pass->segment, rank, piece.total);
    return weft_segment_data(pass->segment, rank, piece.bytes);
}
