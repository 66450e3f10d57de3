// What the reductions on a segment do with elements. After an error those may be undefined.
#pragma once

#include "base/base.h"
#include "base/copy.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/segment.h"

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
