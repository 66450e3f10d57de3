// Making and destroying types.
#include "datatype/layout.h"
#include "datatype/signature.h"

static weft_piece piece_of(const weft_type *type) {
    return (weft_piece){type->first, type->size, type->layout};
}

// One bound of a type in the making. A bound set by hand prevails over those that follow from data.
struct bound {
    weft_wide value;
    enum { UNSET, FROM_DATA, MARKED } source;
};

struct bounds {
    struct bound lb, ub;
    int alignment;
};

static void offer(struct bound *bound, weft_wide value, bool marked, bool lower) {
    unsigned source = marked ? MARKED : FROM_DATA;
    if (source > bound->source || (source == bound->source && (value < bound->value) == lower))
        *bound = (struct bound){value, source};
}

// Takes in `count` elements at every offset from `one` to `other`.
static void include(struct bounds *bounds, const weft_type *type, int64_t count, weft_wide one,
                    weft_wide other) {
    if (count == 0 || (type->size == 0 && !type->marked_lb && !type->marked_ub))
        return;
    weft_wide reach = (weft_wide)(count - 1) * type->extent;
    weft_wide low = WEFT_MIN(one, other) + WEFT_MIN(reach, 0) + type->lb;
    weft_wide high = WEFT_MAX(one, other) + WEFT_MAX(reach, 0) + type->lb + type->extent;
    offer(&bounds->lb, low, type->marked_lb, true);
    offer(&bounds->ub, high, type->marked_ub, false);
    bounds->alignment = WEFT_MAX(bounds->alignment, type->alignment);
}

static int finish(weft_piece piece, const struct bounds *bounds, weft_type **made) {
    WEFT_TRY(weft_type_of_piece(piece, bounds->lb.value, bounds->ub.value, made));
    (*made)->marked_lb = bounds->lb.source == MARKED;
    (*made)->marked_ub = bounds->ub.source == MARKED;
    (*made)->alignment = bounds->alignment;
    return WEFT_OK;
}

static void inherit_signature(weft_type *type, const weft_type *old) {
    type->basic = old->basic;
    type->signature = old->signature;
    if (type->signature)
        type->signature->references++;
}

int weft_type_vector(int64_t count, int64_t block, int64_t stride, const weft_type *old,
                     weft_type **made) {
    weft_piece row, whole;
    WEFT_TRY(weft_piece_repeat(piece_of(old), count ? block : 0, old->extent, &row));
    int failure = weft_piece_repeat(row, count, stride, &whole);
    weft_layout_release(row.layout);
    WEFT_TRY(failure);
    struct bounds bounds = {.alignment = 1};
    if (count)
        include(&bounds, old, block, 0, (weft_wide)(count - 1) * stride);
    WEFT_TRY(finish(whole, &bounds, made));
    inherit_signature(*made, old);
    return WEFT_OK;
}

int weft_type_contiguous(int64_t count, const weft_type *old, weft_type **made) {
    return weft_type_vector(1, count, 0, old, made);
}

static int join_blocks(int64_t count, const weft_block *blocks, weft_piece *whole) {
    weft_piece *pieces = weft_alloc_zero(count, sizeof *pieces), row = {0};
    int failure = WEFT_OK;
    for (int64_t i = 0; i < count && !failure; i++) {
        // Like blocks share a node, which also lets their parent see that they are alike.
        const weft_type *type = blocks[i].type;
        if (i > 0 && type == blocks[i - 1].type && blocks[i].count == blocks[i - 1].count)
            weft_layout_hold(row.layout);
        else
            failure = weft_piece_repeat(piece_of(type), blocks[i].count, type->extent, &row);
        pieces[i] = row;
        if (__builtin_add_overflow(row.offset, blocks[i].offset, &pieces[i].offset))
            failure = weft_type_overflow();
    }
    if (!failure)
        failure = weft_piece_join(pieces, count, whole);
    for (int64_t i = 0; i < count; i++)
        weft_layout_release(pieces[i].layout);
    free(pieces);
    return failure;
}

int weft_type_blocks(int64_t count, const weft_block *blocks, bool padded, weft_type **made) {
    weft_piece whole;
    WEFT_TRY(join_blocks(count, blocks, &whole));
    struct bounds bounds = {.alignment = 1};
    for (int64_t i = 0; i < count; i++)
        include(&bounds, blocks[i].type, blocks[i].count, blocks[i].offset, blocks[i].offset);
    weft_wide excess = (bounds.ub.value - bounds.lb.value) % bounds.alignment;
    if (padded && bounds.ub.source != MARKED && excess > 0)
        bounds.ub.value += bounds.alignment - excess;
    WEFT_TRY(finish(whole, &bounds, made));
    weft_signature_join(*made, blocks, count);
    return WEFT_OK;
}

int weft_type_resized(const weft_type *old, int64_t lb, int64_t extent, weft_type **made) {
    struct bounds bounds = {{lb, MARKED}, {(weft_wide)lb + extent, MARKED}, old->alignment};
    weft_layout_hold(old->layout);
    WEFT_TRY(finish(piece_of(old), &bounds, made));
    inherit_signature(*made, old);
    return WEFT_OK;
}

weft_type *weft_type_duplicate(const weft_type *old) {
    weft_type *type = weft_alloc(sizeof *type);
    *type = *old;
    type->committed = type->predefined = false;
    type->references = 1;
    type->owner = NULL;
    type->release_owner = NULL;
    weft_layout_hold(old->layout);
    inherit_signature(type, old);
    return type;
}

void weft_type_destroy(weft_type *type) {
    if (type->release_owner)
        type->release_owner(type->owner);
    weft_layout_release(type->layout);
    weft_signature_release(type->signature);
    free(type);
}
