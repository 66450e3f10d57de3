// The order of the basic types in a stream, with their places forgotten. The stream of a type with
// no one `basic` is its parts over and over.
#include "base/array.h"
#include "datatype/layout.h"
#include "datatype/sketch.h"
#include "datatype/type.h"

static int64_t measure(weft_part part, int unit) {
    return part.bytes / part.type->size * part.type->measure[unit];
}

void weft_sketch_hold(weft_sketch *sketch, weft_part part) {
    weft_derived *derived = (weft_derived *)sketch->type;
    weft_type *type = sketch->type;
    weft_type_hold(part.type);
    if (type->parts.count == 0) {
        derived->first_part = part;
        type->parts.items = &derived->first_part;
        type->parts.count = 1;
        return;
    }
    if (type->parts.count == 1) {
        type->parts.items = NULL;
        type->parts.count = 0;
        WEFT_PUSH(type->parts, derived->first_part);
    }
    WEFT_PUSH(type->parts, part);
}

void weft_sketch_add_part(weft_sketch *sketch, weft_part part) {
    weft_type *type = sketch->type;
    if (!part.bytes || sketch->failed)
        return;
    weft_part *last = type->parts.count ? &type->parts.items[type->parts.count - 1] : NULL;
    bool one_basic_type = !last || type->basic == part.type->basic;
    type->basic = one_basic_type ? part.type->basic : NULL;
    int64_t elements = part.bytes / part.type->size;
    for (int unit = 0; unit < WEFT_UNITS; unit++)
        type->measure[unit] += elements * part.type->measure[unit];
    if (last && last->type == part.type)
        last->bytes += part.bytes;
    else
        weft_sketch_hold(sketch, part);
}

int64_t weft_type_convert(const weft_type *type, int64_t amount, int from, int to) {
    if (type->size == 0)
        return amount ? -1 : 0;
    weft_wide result = 0;
    for (;;) {
        if (type->basic)
            type = type->basic;
        result += (weft_wide)(amount / type->measure[from]) * type->measure[to];
        amount %= type->measure[from];
        if (amount == 0 || type->predefined)
            break;
        const weft_part *part = type->parts.items;
        for (; amount >= measure(*part, from); part++) {
            amount -= measure(*part, from);
            result += measure(*part, to);
        }
        type = part->type;
    }
    if (amount && from != WEFT_IN_EXTERNAL) {
        // What is left is less than one basic type, and valid only as the first half of a pair.
        const int64_t half[WEFT_UNITS] = {type->value_bytes, 1, 0};
        if (amount != half[from])
            return -1;
        result += half[to];
    }
    return weft_fits(result) ? (int64_t)result : -1;
}
