// Making and destroying types.
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/layout.h"
#include "datatype/sketch.h"
#include "datatype/type.h"

int weft_type_vector(int64_t count, int64_t block, int64_t stride, const weft_type *old,
                     weft_type **made) {
    weft_sketch sketch;
    weft_sketch_open(&sketch);
    weft_piece row =
        weft_sketch_repeat(&sketch, weft_piece_of(old), count ? block : 0, old->extent);
    if (count)
        weft_sketch_include(&sketch, old, block, 0, (weft_wide)(count - 1) * stride);
    return weft_sketch_finish_from(&sketch, old, weft_sketch_repeat(&sketch, row, count, stride),
                                   made);
}

int weft_type_contiguous(int64_t count, const weft_type *old, weft_type **made) {
    return weft_type_vector(1, count, 0, old, made);
}

int weft_type_blocks(int64_t count, const weft_block *blocks, bool padded, weft_type **made) {
    weft_sketch sketch;
    weft_sketch_open(&sketch);
    sketch.type->alignment = 1;
    weft_piece row = {0};
    for (int64_t i = 0; i < count; i++) {
        // Like blocks share a node, which also lets their parent see that they are alike.
        const weft_type *type = blocks[i].type;
        if (i == 0 || type != blocks[i - 1].type || blocks[i].count != blocks[i - 1].count)
            row = weft_sketch_repeat(&sketch, weft_piece_of(type), blocks[i].count, type->extent);
        weft_sketch_append(&sketch, blocks[i].offset, row);
        weft_sketch_add_part(&sketch, (weft_part){row.size, type});
        weft_sketch_include(&sketch, type, blocks[i].count, blocks[i].offset, blocks[i].offset);
    }
    weft_wide excess = (sketch.ub.value - sketch.lb.value) % sketch.type->alignment;
    if (padded && sketch.ub.source != WEFT_MARKED && excess > 0)
        sketch.ub.value += sketch.type->alignment - excess;
    return weft_sketch_finish(&sketch, weft_sketch_join(&sketch), made);
}

static void mark_bounds(weft_sketch *sketch, int64_t lb, int64_t extent) {
    sketch->lb = (weft_bound){lb, WEFT_MARKED};
    sketch->ub = (weft_bound){(weft_wide)lb + extent, WEFT_MARKED};
}

// One dimension of an array, whose indices are `extent` apart.
WEFT_INLINE weft_piece select_from(weft_sketch *sketch, const weft_selection *wanted,
                                   weft_piece piece, int64_t extent) {
    weft_wide first = (weft_wide)wanted->first * extent;
    weft_piece rest = weft_sketch_repeat(sketch, piece, wanted->rest, extent);
    if (!wanted->periods)
        return weft_sketch_shift(sketch, first, rest);
    int64_t stride = wanted->period * extent;
    weft_piece block = weft_sketch_repeat(sketch, piece, wanted->block, extent);
    weft_piece blocks = weft_sketch_repeat(sketch, block, wanted->periods, stride);
    if (!wanted->rest)
        return weft_sketch_shift(sketch, first, blocks);
    weft_sketch_append(sketch, first, blocks);
    weft_sketch_append(sketch, first + (weft_wide)wanted->periods * stride, rest);
    return weft_sketch_join(sketch);
}

int weft_type_array(int dimensions, const weft_selection *selections, const weft_type *old,
                    weft_type **made) {
    weft_sketch sketch;
    weft_sketch_open(&sketch);
    weft_piece whole = weft_piece_of(old);
    int64_t extent = old->extent;
    for (int i = 0; i < dimensions; i++) {
        whole = select_from(&sketch, &selections[i], whole, extent);
        extent *= selections[i].size;
    }
    sketch.type->alignment = whole.size ? old->alignment : 1;
    mark_bounds(&sketch, 0, extent);
    return weft_sketch_finish_from(&sketch, old, whole, made);
}

int weft_type_resized(const weft_type *old, int64_t lb, int64_t extent, weft_type **made) {
    weft_sketch sketch;
    weft_sketch_open(&sketch);
    sketch.type->alignment = old->alignment;
    mark_bounds(&sketch, lb, extent);
    return weft_sketch_finish_from(&sketch, old, weft_piece_of(old), made);
}

int weft_type_duplicate(const weft_type *old, weft_type **made) {
    WEFT_TRY(weft_type_resized(old, old->lb, old->extent, made));
    (*made)->marked_lb = old->marked_lb;
    (*made)->marked_ub = old->marked_ub;
    return WEFT_OK;
}

// One type's end may be that of others in turn. Those are queued, as the chain may be longer than
// the stack is deep.
void weft_type_destroy(weft_type *type) {
    static weft_type *last_queued;
    bool queued = last_queued != NULL;
    if (queued)
        last_queued->next = type;
    last_queued = type;
    if (queued)
        return;
    for (weft_type *next; type; type = next) {
        if (type->release_owner)
            type->release_owner(type->owner);
        for (size_t i = 0; i < type->parts.count; i++)
            weft_type_release(type->parts.items[i].type);
        for (weft_layout *node = type->nodes, *older; node; node = older) {
            older = node->older;
            if (node != &((weft_derived *)type)->first_node)
                free(node);
        }
        next = type->next;
        if (type->parts.count > 1)
            free(type->parts.items);
        free(type);
    }
    last_queued = NULL;
}
