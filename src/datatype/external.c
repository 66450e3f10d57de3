// external32: big-endian values of fixed widths, with long double as IEEE binary128.
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "datatype/format.h"
#include "datatype/type.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "external32 reverses every value");

enum { BATCH_BYTES = 65536 };

struct conversion {
    bool writing;
    uint8_t *native, *external;
    WEFT_ARRAY(weft_part) pending; // the rest of the stream, from last to next
};

static void reverse(uint8_t *restrict to, const uint8_t *restrict from, int bytes) {
    for (int i = 0; i < bytes; i++)
        to[i] = from[bytes - 1 - i];
}

// An integer may be narrower outside: it loses its high bytes, and is extended on the way back.
static void convert_scalar(struct conversion *at, int native, int external, bool is_signed) {
    if (at->writing) {
        reverse(at->external, at->native, external);
    } else {
        reverse(at->native, at->external, external);
        for (int i = external; i < native; i++)
            at->native[i] = is_signed && at->external[0] >= 0x80 ? 0xff : 0;
    }
    at->native += native;
    at->external += external;
}

static void convert_long_double(struct conversion *at) {
    long double native;
    weft_quad quad;
    if (at->writing) {
        memcpy(&native, at->native, sizeof native);
        quad = native;
        reverse(at->external, (uint8_t *)&quad, sizeof quad);
    } else {
        reverse((uint8_t *)&quad, at->external, sizeof quad);
        native = quad;
        memcpy(at->native, &native, sizeof native);
    }
    at->native += sizeof native;
    at->external += sizeof quad;
}

static void convert_basics(struct conversion *at, const weft_type *basic, int64_t count) {
    int format = basic->format;
    int parts = basic->family == FAMILY_COMPLEX ? 2 : 1;
    int native = basic->value_bytes / parts;
    int index_bytes = basic->size - basic->value_bytes;
    int external = (basic->measure[WEFT_IN_EXTERNAL] - index_bytes) / parts;
    bool is_long = format == FORMAT_FLONG || format == FORMAT_CLONG || format == FORMAT_FLONG_I32;
    bool is_signed = format == FORMAT_I64 || format == FORMAT_I64_I32;
    for (int64_t i = 0; i < count * parts; i++) {
        if (is_long)
            convert_long_double(at);
        else
            convert_scalar(at, native, external, is_signed);
        if (index_bytes)
            convert_scalar(at, index_bytes, index_bytes, true);
    }
}

// Converts as many basic elements as lie wholly before `end`.
static void convert_batch(struct conversion *at, const uint8_t *end) {
    while (at->pending.count) {
        weft_part *next = &at->pending.items[at->pending.count - 1];
        const weft_type *type = next->type->basic ?: next->type;
        int64_t count = type->basic ? WEFT_MIN(next->bytes, end - at->native) / type->size : 1;
        if (!count)
            return;
        next->bytes -= count * type->size;
        if (next->bytes <= 0)
            at->pending.count--;
        if (type->basic)
            convert_basics(at, type, count);
        for (size_t i = type->parts.count; i--;)
            WEFT_PUSH(at->pending, type->parts.items[i]);
    }
}

void weft_external_convert(bool writing, void *base, const weft_type *type, size_t total,
                           void *external) {
    WEFT_SCOPED uint8_t *native = weft_alloc(WEFT_MIN(total, BATCH_BYTES));
    struct conversion at = {.writing = writing, .external = external};
    WEFT_PUSH(at.pending, (weft_part){total, type});
    for (size_t done = 0; done < total && at.native != native; done += at.native - native) {
        size_t bytes = WEFT_MIN(BATCH_BYTES, total - done);
        if (writing)
            weft_pack(native, base, type, done, bytes);
        at.native = native;
        convert_batch(&at, native + bytes);
        if (!writing)
            weft_unpack(base, type, done, native, at.native - native);
    }
    free(at.pending.items);
}
