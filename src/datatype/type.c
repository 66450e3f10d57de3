// Making and destroying types.
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/layout.h"
#include "datatype/type.h"

static weft_piece piece_of(const weft_type *type) {
    return (weft_piece){type->first, type->size, type->layout};
}

static void offer(weft_bound *bound, weft_wide value, bool marked, bool lower) {
    unsigned source = marked ? WEFT_MARKED : WEFT_FROM_DATA;
    if (source > bound->source || (source == bound->source && (value < bound->value) == lower))
        *bound = (weft_bound){value, source};
}

// Widens the bounds for `count` elements at every offset from `one` to `other`.
static void include(weft_sketch *sketch, const weft_type *type, int64_t count, weft_wide one,
                    weft_wide other) {
    if (count == 0 || (type->size == 0 && !type->marked_lb && !type->marked_ub))
        return;
    weft_wide reach = (weft_wide)(count - 1) * type->extent;
    weft_wide low = WEFT_MIN(one, other) + WEFT_MIN(reach, 0) + type->lb;
    weft_wide high = WEFT_MAX(one, other) + WEFT_MAX(reach, 0) + type->lb + type->extent;
    offer(&sketch->lb, low, type->marked_lb, true);
    offer(&sketch->ub, high, type->marked_ub, false);
    sketch->type.alignment = WEFT_MAX(sketch->type.alignment, type->alignment);
}

// For a type of one other, whose basic type it keeps even if it is empty.
static int finish_from(weft_sketch *sketch, const weft_type *old, weft_piece whole,
                       weft_type **made) {
    weft_sketch_add_part(sketch, (weft_part){whole.size, old});
    sketch->type.basic = old->basic;
    return weft_sketch_finish(sketch, whole, made);
}

int weft_type_vector(int64_t count, int64_t block, int64_t stride, const weft_type *old,
                     weft_type **made) {
    weft_sketch sketch = {0};
    weft_piece row = weft_sketch_repeat(&sketch, piece_of(old), count ? block : 0, old->extent);
    if (count)
        include(&sketch, old, block, 0, (weft_wide)(count - 1) * stride);
    return finish_from(&sketch, old, weft_sketch_repeat(&sketch, row, count, stride), made);
}

int weft_type_contiguous(int64_t count, const weft_type *old, weft_type **made) {
    return weft_type_vector(1, count, 0, old, made);
}

int weft_type_blocks(int64_t count, const weft_block *blocks, bool padded, weft_type **made) {
    weft_sketch sketch = {.type.alignment = 1};
    weft_piece row = {0};
    for (int64_t i = 0; i < count; i++) {
        // Like blocks share a node, which also lets their parent see that they are alike.
        const weft_type *type = blocks[i].type;
        if (i == 0 || type != blocks[i - 1].type || blocks[i].count != blocks[i - 1].count)
            row = weft_sketch_repeat(&sketch, piece_of(type), blocks[i].count, type->extent);
        weft_sketch_append(&sketch, blocks[i].offset, row);
        weft_sketch_add_part(&sketch, (weft_part){row.size, type});
        include(&sketch, type, blocks[i].count, blocks[i].offset, blocks[i].offset);
    }
    weft_wide excess = (sketch.ub.value - sketch.lb.value) % sketch.type.alignment;
    if (padded && sketch.ub.source != WEFT_MARKED && excess > 0)
        sketch.ub.value += sketch.type.alignment - excess;
    return weft_sketch_finish(&sketch, weft_sketch_join(&sketch), made);
}

int weft_type_resized(const weft_type *old, int64_t lb, int64_t extent, weft_type **made) {
    weft_sketch sketch = {.type.alignment = old->alignment,
                          .lb = {lb, WEFT_MARKED},
                          .ub = {(weft_wide)lb + extent, WEFT_MARKED}};
    return finish_from(&sketch, old, piece_of(old), made);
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
            free(node);
        }
        next = type->next;
        free(type->parts.items);
        free(type);
    }
    last_queued = NULL;
}
