// Finding the pieces of a range of a stream.
#include "base/array.h"
#include "datatype/layout.h"

int64_t weft_layout_find(const weft_layout *layout, int64_t position) {
    if (position == 0)
        return 0;
    if (!layout->starts)
        return position / layout->block;
    int64_t low = 0, high = layout->count;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        *(layout->starts[middle] <= position ? &low : &high) = middle;
    }
    return low;
}

static bool is_leaf(const weft_layout *layout, bool twofold) {
    return !layout || layout->depth == 0 || (twofold && layout->depth == 1 && !layout->parts);
}

int weft_layout_traverse(const weft_type *type, int64_t offset, int64_t bytes, bool twofold,
                         weft_leaf_visitor *visit, void *context) {
    if (bytes == 0)
        return 0;
    weft_layout buffer = {.count = INT64_MAX,
                          .stride = type->extent,
                          .block = type->size,
                          .body = type->layout,
                          .depth = type->layout ? type->layout->depth + 1 : 0};
    struct frame {
        const weft_layout *layout;
        int64_t origin, index;
    } shallow[16], *stack = shallow;
    if (buffer.depth > (int64_t)WEFT_COUNT(shallow))
        stack = weft_resize(NULL, buffer.depth, sizeof *stack);

    weft_piece piece = {type->first, INT64_MAX, type->dense ? NULL : &buffer};
    int64_t height = 0;
    int result;
    for (;;) {
        if (is_leaf(piece.layout, twofold)) {
            int64_t taken = WEFT_MIN(bytes, piece.size - offset);
            result = visit(context, piece.layout, piece.offset, offset, taken);
            bytes -= taken;
            if (result || bytes == 0)
                break;
            offset = 0;
            while (++stack[height - 1].index == stack[height - 1].layout->count)
                height--;
        } else {
            int64_t index = weft_layout_find(piece.layout, offset);
            offset -= weft_layout_start(piece.layout, index);
            stack[height++] = (struct frame){piece.layout, piece.offset, index};
        }
        piece = weft_layout_piece(stack[height - 1].layout, stack[height - 1].index);
        piece.offset += stack[height - 1].origin;
    }
    if (stack != shallow)
        free(stack);
    return result;
}

// A run is held back until the next is known not to continue it.
struct walk {
    weft_run_visitor *visit;
    void *context;
    int64_t offset, bytes;
};

static int add_run(struct walk *walk, int64_t offset, int64_t bytes) {
    if (walk->offset + walk->bytes != offset) {
        if (walk->bytes)
            WEFT_TRY(walk->visit(walk->context, walk->offset, walk->bytes));
        walk->offset = offset;
        walk->bytes = 0;
    }
    walk->bytes += bytes;
    return 0;
}

static int walk_leaf(void *context, const weft_layout *leaf, int64_t origin, int64_t skip,
                     int64_t bytes) {
    if (!leaf)
        return add_run(context, origin + skip, bytes);
    int64_t index = weft_layout_find(leaf, skip);
    for (skip -= weft_layout_start(leaf, index); bytes; index++, skip = 0) {
        weft_piece run = weft_layout_piece(leaf, index);
        int64_t taken = WEFT_MIN(bytes, run.size - skip);
        WEFT_TRY(add_run(context, origin + run.offset + skip, taken));
        bytes -= taken;
    }
    return 0;
}

int weft_type_walk(const weft_type *type, size_t offset, size_t bytes, weft_run_visitor *visit,
                   void *context) {
    struct walk walk = {visit, context, 0, 0};
    WEFT_TRY(weft_layout_traverse(type, offset, bytes, false, walk_leaf, &walk));
    return walk.bytes ? visit(context, walk.offset, walk.bytes) : 0;
}

static int note_place(void *context, int64_t offset, size_t bytes) {
    (void)bytes;
    *(int64_t *)context = offset;
    return 0;
}

int64_t weft_type_place(const weft_type *type, size_t position) {
    int64_t place = 0;
    weft_type_walk(type, position, 1, note_place, &place);
    return place;
}

typedef WEFT_ARRAY(weft_piece) piece_list; // each holds its layout

// Calls itself for the pieces of a leaf, so at most twice over.
static int slice_leaf(void *context, const weft_layout *leaf, int64_t origin, int64_t skip,
                      int64_t bytes) {
    piece_list *slice = context;
    if (!leaf || bytes == leaf->size) {
        WEFT_PUSH(*slice,
                  (weft_piece){origin + skip, bytes, weft_layout_hold((weft_layout *)leaf)});
        return WEFT_OK;
    }
    int64_t index = weft_layout_find(leaf, skip);
    for (skip -= weft_layout_start(leaf, index); bytes; skip = 0) {
        weft_piece piece = weft_layout_piece(leaf, index);
        piece.offset += origin;
        int64_t taken = WEFT_MIN(bytes, piece.size - skip), count = 1;
        if (taken == piece.size && !leaf->offsets && !leaf->starts) {
            count = bytes / piece.size;
            WEFT_TRY(weft_piece_repeat(piece, count, leaf->stride, &piece));
            WEFT_PUSH(*slice, piece);
        } else {
            WEFT_TRY(slice_leaf(context, piece.layout, piece.offset, skip, taken));
        }
        index += count;
        bytes -= count * taken;
    }
    return WEFT_OK;
}

int weft_type_slice(const weft_type *type, size_t offset, size_t bytes, weft_type **made) {
    piece_list slice = {0};
    weft_piece whole;
    int failure = weft_layout_traverse(type, offset, bytes, true, slice_leaf, &slice);
    if (!failure)
        failure = weft_piece_join(slice.items, slice.count, &whole);
    for (size_t i = 0; i < slice.count; i++)
        weft_layout_release(slice.items[i].layout);
    free(slice.items);
    return failure ? failure : weft_type_of_piece(whole, 0, 0, made);
}
