#include "datatype/signature.h"

#include "datatype/format.h"

static weft_stretch stretch_of(const weft_type *type, int64_t count) {
    return (weft_stretch){count * type->size, type->basic, type->signature};
}

// The measure of what the stretch repeats.
static weft_measure unit_of(weft_stretch stretch) {
    if (stretch.signature)
        return stretch.signature->measure;
    const weft_basic *basic = weft_basic_of(stretch.basic);
    return (weft_measure){{stretch.basic->size, basic->index_bytes ? 2 : 1, basic->external_bytes}};
}

static int64_t measure(weft_stretch stretch, int unit) {
    weft_measure one = unit_of(stretch);
    return stretch.bytes / one.in[WEFT_IN_BYTES] * one.in[unit];
}

void weft_signature_join(weft_type *type, const weft_block *blocks, int64_t count) {
    weft_signature *made = weft_alloc_zero(1, sizeof *made + count * sizeof(weft_stretch));
    weft_stretch *last = NULL;
    for (int64_t i = 0; i < count; i++) {
        weft_stretch stretch = stretch_of(blocks[i].type, blocks[i].count);
        if (last && last->basic == stretch.basic && last->signature == stretch.signature) {
            last->bytes += stretch.bytes;
        } else if (stretch.bytes) {
            last = &made->stretches[made->count++];
            *last = stretch;
        }
    }
    if (made->count <= 1) {
        type->basic = last ? last->basic : NULL;
        type->signature = last ? last->signature : NULL;
        free(made);
    } else {
        for (int64_t i = 0; i < made->count; i++) {
            weft_stretch stretch = made->stretches[i];
            for (int unit = 0; unit < WEFT_UNITS; unit++)
                made->measure.in[unit] += measure(stretch, unit);
            if (stretch.signature) {
                stretch.signature->references++;
                made->depth = WEFT_MAX(made->depth, stretch.signature->depth + 1);
            }
        }
        type->signature = weft_resize(made, 1, sizeof *made + made->count * sizeof(weft_stretch));
    }
    if (type->signature)
        type->signature->references++;
}

static void drop(weft_signature *signature, weft_signature **dead) {
    if (signature && --signature->references == 0) {
        signature->next = *dead;
        *dead = signature;
    }
}

void weft_signature_release(weft_signature *signature) {
    weft_signature *dead = NULL;
    drop(signature, &dead);
    while (dead) {
        signature = dead;
        dead = signature->next;
        for (int64_t i = 0; i < signature->count; i++)
            drop(signature->stretches[i].signature, &dead);
        free(signature);
    }
}

// Expresses the start of a stream in another unit, or gives -1 if it ends inside a basic element.
// From external32, it leaves that element out instead.
static int64_t convert(const weft_type *type, int64_t amount, int from, int to) {
    if (type->size == 0)
        return amount ? -1 : 0;
    weft_stretch stretch = stretch_of(type, 1);
    int64_t result = 0;
    for (;;) {
        weft_measure one = unit_of(stretch);
        int64_t whole;
        if (__builtin_mul_overflow(amount / one.in[from], one.in[to], &whole) ||
            __builtin_add_overflow(result, whole, &result))
            return -1;
        amount %= one.in[from];
        if (amount == 0)
            return result;
        if (!stretch.signature)
            break;
        const weft_stretch *inner = stretch.signature->stretches;
        for (; amount >= measure(*inner, from); inner++) {
            amount -= measure(*inner, from);
            if (__builtin_add_overflow(result, measure(*inner, to), &result))
                return -1;
        }
        stretch = *inner;
    }
    if (from == WEFT_IN_EXTERNAL)
        return result;
    // What is left is less than one basic type, and valid only as the first half of a pair.
    weft_measure half = {{weft_basic_of(stretch.basic)->value_bytes, 1, 0}};
    if (amount != half.in[from] || __builtin_add_overflow(result, half.in[to], &result))
        return -1;
    return result;
}

int64_t weft_type_elements(const weft_type *type, int64_t bytes) {
    return convert(type, bytes, WEFT_IN_BYTES, WEFT_IN_ELEMENTS);
}

int64_t weft_type_element_bytes(const weft_type *type, int64_t elements) {
    return convert(type, elements, WEFT_IN_ELEMENTS, WEFT_IN_BYTES);
}

int64_t weft_external_size(const weft_type *type) {
    return convert(type, type->size, WEFT_IN_BYTES, WEFT_IN_EXTERNAL);
}

int64_t weft_external_stream_bytes(const weft_type *type, int64_t external_bytes) {
    return convert(type, external_bytes, WEFT_IN_EXTERNAL, WEFT_IN_BYTES);
}
