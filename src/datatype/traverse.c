// Following the runs of a stream, and slicing it.
#include "base/array.h"
#include "base/error.h"
#include "datatype/cursor.h"
#include "datatype/layout.h"
#include "datatype/sketch.h"
#include "datatype/type.h"

// A run is held back until the next is known not to continue it.
int weft_type_walk(const weft_type *type, size_t offset, size_t bytes, weft_run_callback *callback,
                   void *context) {
    WEFT_CURSOR(cursor, type, offset, bytes, WEFT_BY_RUNS);
    weft_span held = {0};
    for (weft_span run; weft_cursor_next(&cursor, &run); held = run) {
        if (held.origin + held.bytes == run.origin)
            run = (weft_span){.origin = held.origin, .bytes = held.bytes + run.bytes};
        else if (held.bytes)
            WEFT_TRY(callback(context, held.origin, held.bytes));
    }
    return held.bytes ? callback(context, held.origin, held.bytes) : 0;
}

int64_t weft_type_place(const weft_type *type, size_t position) {
    WEFT_CURSOR(cursor, type, position, 1, WEFT_BY_RUNS);
    weft_span run = {0};
    weft_cursor_next(&cursor, &run);
    return run.origin;
}

int weft_type_slice(const weft_type *type, size_t offset, size_t bytes, weft_type **made) {
    WEFT_CURSOR(cursor, type, offset, bytes, WEFT_BY_PIECES);
    weft_sketch sketch;
    weft_sketch_open(&sketch);
    for (weft_span span; weft_cursor_next(&cursor, &span);) {
        if (!span.node) {
            weft_sketch_append(&sketch, span.origin, (weft_piece){.size = span.bytes});
            continue;
        }
        int64_t each = weft_layout_strided(span.node) ? span.count : 1;
        for (int64_t i = span.index; i < span.index + span.count; i += each) {
            weft_piece piece = weft_layout_piece(span.node, i);
            weft_sketch_append(&sketch, span.origin,
                               weft_sketch_repeat(&sketch, piece, each, span.node->stride));
        }
    }
    weft_sketch_hold(&sketch, (weft_part){0, type}); // for the nodes that the two share
    return weft_sketch_finish(&sketch, weft_sketch_join(&sketch), made);
}
