// Building layouts.
#include "datatype/layout.h"

// A piece of at most this many runs is spliced into the node that takes it. That keeps nested
// structs flat, while a node stays within a constant factor of its description.
enum { SPLICED_RUNS = 4 };

int weft_type_overflow(void) {
    return weft_fail(WEFT_ERR_ARG, "the type's size or bounds do not fit in 63 bits");
}

static void drop(weft_layout *layout, weft_layout **dead) {
    if (layout && --layout->references == 0) {
        layout->next = *dead;
        *dead = layout;
    }
}

void weft_layout_release(weft_layout *layout) {
    weft_layout *dead = NULL;
    drop(layout, &dead);
    while (dead) {
        layout = dead;
        dead = layout->next;
        drop(layout->body, &dead);
        for (int64_t i = 0; layout->parts && i < layout->count; i++)
            drop(layout->parts[i], &dead);
        free(layout->offsets);
        free(layout->starts);
        free(layout->parts);
        free(layout);
    }
}

static weft_wide low_of(weft_piece piece) {
    return (weft_wide)piece.offset + (piece.layout ? piece.layout->low : 0);
}

static weft_wide high_of(weft_piece piece) {
    return (weft_wide)piece.offset + (piece.layout ? piece.layout->high : piece.size);
}

static bool piece_fits(weft_wide size, weft_wide low, weft_wide high) {
    return weft_fits(size) && weft_fits(low) && weft_fits(high) && weft_fits(high - low);
}

static weft_layout *new_node(int64_t count, int64_t size, int64_t low, int64_t high) {
    weft_layout *node = weft_alloc(sizeof *node);
    *node = (weft_layout){.count = count, .size = size, .low = low, .high = high, .references = 1};
    return node;
}

// Takes account of `count` pieces like this one, whose next lies `step` further on.
static void note_piece(weft_layout *node, weft_piece piece, int64_t count, int64_t step) {
    const weft_layout *inner = piece.layout;
    weft_order order = step >= high_of(piece) - piece.offset ? WEFT_ASCENDING
                       : step >= 0                           ? WEFT_OVERLAPPING
                                                             : WEFT_UNORDERED;
    node->order = WEFT_MAX(node->order, order);
    node->runs += count * (inner ? inner->runs : 1);
    if (inner) {
        node->order = WEFT_MAX(node->order, inner->order);
        node->depth = WEFT_MAX(node->depth, inner->depth + 1);
    }
}

static bool is_strided(const weft_layout *layout) {
    return layout && !layout->offsets && !layout->starts && !layout->parts;
}

int weft_piece_repeat(weft_piece piece, int64_t count, int64_t stride, weft_piece *made) {
    *made = (weft_piece){0};
    if (count == 0 || piece.size == 0)
        return WEFT_OK;
    weft_wide size = (weft_wide)count * piece.size, reach = (weft_wide)(count - 1) * stride;
    weft_wide low = low_of(piece) + WEFT_MIN(reach, 0), high = high_of(piece) + WEFT_MAX(reach, 0);
    if (!piece_fits(size, low, high))
        return weft_type_overflow();

    *made = (weft_piece){piece.offset, size, NULL};
    if (count == 1 || (!piece.layout && stride == piece.size)) {
        made->layout = weft_layout_hold(piece.layout);
        return WEFT_OK;
    }
    const weft_layout *inner = piece.layout;
    if (is_strided(inner) && (weft_wide)inner->count * inner->stride == stride) {
        count *= inner->count;
        stride = inner->stride;
        piece.size = inner->block;
        piece.layout = inner->body;
    }
    weft_layout *node = new_node(count, size, low - piece.offset, high - piece.offset);
    node->stride = stride;
    node->block = piece.size;
    node->body = weft_layout_hold(piece.layout);
    note_piece(node, piece, count, stride);
    made->layout = node;
    return WEFT_OK;
}

static void append(weft_piece *list, int64_t *length, weft_piece piece) {
    weft_piece *last = *length ? &list[*length - 1] : NULL;
    if (last && !last->layout && !piece.layout && last->offset + last->size == piece.offset)
        last->size += piece.size;
    else
        list[(*length)++] = piece;
}

static bool is_spliced(const weft_layout *layout) {
    return layout && layout->depth == 0 && layout->count <= SPLICED_RUNS;
}

// Drops the empty pieces, splices the small ones and merges adjacent runs.
static weft_piece *simplify(const weft_piece *pieces, int64_t count, int64_t *length) {
    int64_t room = 0;
    for (int64_t i = 0; i < count; i++)
        room += is_spliced(pieces[i].layout) ? pieces[i].layout->count : 1;
    weft_piece *list = weft_resize(NULL, room, sizeof *list);
    *length = 0;
    for (int64_t i = 0; i < count; i++) {
        if (is_spliced(pieces[i].layout)) {
            for (int64_t j = 0; j < pieces[i].layout->count; j++) {
                weft_piece run = weft_layout_piece(pieces[i].layout, j);
                run.offset += pieces[i].offset;
                append(list, length, run);
            }
        } else if (pieces[i].size) {
            append(list, length, pieces[i]);
        }
    }
    return list;
}

// Gives the node an array for each respect in which its pieces differ.
static void fill_node(weft_layout *node, const weft_piece *list) {
    bool same_stride = true, same_size = true, same_layout = true;
    node->stride = list[1].offset - list[0].offset;
    node->block = list[0].size;
    for (int64_t i = 1; i < node->count; i++) {
        same_stride &= list[i].offset - list[i - 1].offset == node->stride;
        same_size &= list[i].size == node->block;
        same_layout &= list[i].layout == list[0].layout;
    }
    if (!same_stride)
        node->offsets = weft_resize(NULL, node->count, sizeof *node->offsets);
    if (!same_size)
        node->starts = weft_alloc_zero(node->count + 1, sizeof *node->starts);
    if (!same_layout)
        node->parts = weft_resize(NULL, node->count, sizeof *node->parts);
    else
        node->body = weft_layout_hold(list[0].layout);
    for (int64_t i = 0; i < node->count; i++) {
        if (node->offsets)
            node->offsets[i] = list[i].offset - list[0].offset;
        if (node->starts)
            node->starts[i + 1] = node->starts[i] + list[i].size;
        if (node->parts)
            node->parts[i] = weft_layout_hold(list[i].layout);
        note_piece(node, list[i], 1,
                   i + 1 < node->count ? list[i + 1].offset - list[i].offset : INT64_MAX);
    }
}

int weft_piece_join(const weft_piece *pieces, int64_t count, weft_piece *made) {
    *made = (weft_piece){0};
    weft_wide size = 0, low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!pieces[i].size)
            continue;
        low = size ? WEFT_MIN(low, low_of(pieces[i])) : low_of(pieces[i]);
        high = size ? WEFT_MAX(high, high_of(pieces[i])) : high_of(pieces[i]);
        size += pieces[i].size;
    }
    if (!piece_fits(size, low, high))
        return weft_type_overflow();
    if (!size)
        return WEFT_OK;

    int64_t length;
    weft_piece *list = simplify(pieces, count, &length);
    *made = (weft_piece){list[0].offset, size, NULL};
    if (length == 1) {
        made->layout = weft_layout_hold(list[0].layout);
    } else {
        made->layout = new_node(length, size, low - made->offset, high - made->offset);
        fill_node(made->layout, list);
    }
    free(list);
    return WEFT_OK;
}

int weft_type_of_piece(weft_piece piece, weft_wide lb, weft_wide ub, weft_type **made) {
    if (!piece_fits(piece.size, low_of(piece), high_of(piece)) || !piece_fits(0, lb, ub)) {
        weft_layout_release(piece.layout);
        return weft_type_overflow();
    }
    *made = weft_alloc(sizeof **made);
    **made = (weft_type){
        .size = piece.size,
        .lb = lb,
        .extent = ub - lb,
        .true_lb = low_of(piece),
        .true_extent = high_of(piece) - low_of(piece),
        .dense = !piece.layout && (ub - lb == piece.size || piece.size == 0),
        .references = 1,
        .layout = piece.layout,
        .first = piece.offset,
        .alignment = 1,
    };
    return WEFT_OK;
}

weft_order weft_type_order(const weft_type *type) {
    return type->layout ? type->layout->order : WEFT_ASCENDING;
}

int64_t weft_type_runs(const weft_type *type) {
    return type->layout ? type->layout->runs : 1;
}
