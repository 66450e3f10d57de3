// The bounds that MPICH 5 gives to derived types. They depart from the standard's: a bound that was
// set by hand does not prevail in the types made from it, and members without data may count.
// Each function corrects a type that has just been made by the standard's rules.
#include "base/base.h"
#include "datatype/layout.h"
#include "datatype/sketch.h"
#include "datatype/type.h"

typedef struct {
    weft_wide low, high;
} bounds;

// Of `count` adjacent elements, the first at `offset`.
static bounds bounds_of_block(const weft_type *type, int64_t count, weft_wide offset) {
    weft_wide reach = (weft_wide)(count - 1) * type->extent;
    bounds first = {offset + type->lb, offset + type->lb + type->extent};
    return type->extent < 0 ? (bounds){first.low + reach, first.high}
                            : (bounds){first.low, first.high + reach};
}

// Bounds that do not fit are no use to any program, so the type then keeps the standard's.
void weft_type_impose_bounds(weft_type *type, weft_wide low, weft_wide high) {
    weft_wide extent = high - low;
    if (!weft_fits(low) || !weft_fits(high) || !weft_fits(extent))
        return;
    type->lb = (int64_t)low;
    type->extent = (int64_t)extent;
    type->dense = !type->layout && (type->extent == type->size || type->size == 0);
}

void weft_type_bound_vector_as_mpich(weft_type *type, int64_t count, int64_t block, int64_t stride,
                                     const weft_type *old) {
    bounds all = {0};
    type->alignment = 1;
    if (count && old->size) {
        type->alignment = old->alignment;
        all = bounds_of_block(old, block, 0);
        weft_wide reach = (weft_wide)(count - 1) * stride;
        all.low += WEFT_MIN(reach, 0);
        all.high += WEFT_MAX(reach, 0);
    }
    weft_type_impose_bounds(type, all.low, all.high);
}

static bool is_marker(const weft_type *type) {
    return type == &weft_types[WEFT_LB] || type == &weft_types[WEFT_UB];
}

void weft_type_bound_blocks_as_mpich(weft_type *type, int64_t count, const weft_block *blocks,
                                     bool is_struct) {
    const weft_block *end = blocks + count;
    const weft_type *first_member = NULL;
    bounds all = {0};
    bool found = false, mixed = false;
    int alignment = 1;
    for (const weft_block *block = blocks; block < end; block++) {
        if (is_marker(block->type))
            continue;
        first_member = first_member ?: block->type;
        mixed |= block->type != first_member;
        if (!block->count)
            continue;
        alignment = WEFT_MAX(alignment, block->type->alignment);
        bounds own = bounds_of_block(block->type, block->count, block->offset);
        all.low = found ? WEFT_MIN(all.low, own.low) : own.low;
        all.high = found ? WEFT_MAX(all.high, own.high) : own.high;
        found = true;
    }
    if (!type->size) {
        all = (bounds){0};
        alignment = 1;
    }
    // MPICH treats a struct whose members have one type as an indexed type, which is not padded.
    weft_wide excess = (all.high - all.low) % alignment;
    if (mixed && excess)
        all.high += alignment - excess;
    for (const weft_block *block = blocks; is_struct && block < end; block++) {
        if (block->type == &weft_types[WEFT_LB])
            all.low = block->offset;
        if (block->type == &weft_types[WEFT_UB])
            all.high = block->offset;
    }
    type->alignment = (uint8_t)alignment;
    weft_type_impose_bounds(type, all.low, all.high);
}
