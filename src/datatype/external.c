// external32: big-endian values of fixed widths, with long double as IEEE binary128.
#include "datatype/format.h"
#include "datatype/signature.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "external32 reverses every value");

enum { BATCH_BYTES = 65536 };

struct conversion {
    bool writing;
    uint8_t *native, *external;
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

static void convert_basics(struct conversion *at, const weft_type *type, int64_t count) {
    const weft_basic *basic = weft_basic_of(type);
    int format = basic->format, parts = basic->family == FAMILY_COMPLEX ? 2 : 1;
    int native = basic->value_bytes / parts;
    int external = (basic->external_bytes - basic->index_bytes) / parts;
    bool is_long = format == FORMAT_FLONG || format == FORMAT_CLONG || format == FORMAT_FLONG_I32;
    bool is_signed = format == FORMAT_I64 || format == FORMAT_I64_I32;
    for (int64_t i = 0; i < count * parts; i++) {
        if (is_long)
            convert_long_double(at);
        else
            convert_scalar(at, native, external, is_signed);
        if (basic->index_bytes)
            convert_scalar(at, basic->index_bytes, basic->index_bytes, true);
    }
}

static void convert_stretch(struct conversion *at, weft_stretch whole) {
    if (!whole.signature) {
        convert_basics(at, whole.basic, whole.bytes / whole.basic->size);
        return;
    }
    struct frame {
        const weft_signature *signature;
        const uint8_t *end;
        int64_t index;
    } *stack = weft_resize(NULL, whole.signature->depth + 1, sizeof *stack);
    int64_t height = 0;
    stack[height++] = (struct frame){whole.signature, at->native + whole.bytes, 0};
    while (height) {
        struct frame *top = &stack[height - 1];
        if (at->native == top->end) {
            height--;
            continue;
        }
        weft_stretch stretch = top->signature->stretches[top->index++ % top->signature->count];
        stretch.bytes = WEFT_MIN(stretch.bytes, top->end - at->native);
        if (stretch.signature)
            stack[height++] = (struct frame){stretch.signature, at->native + stretch.bytes, 0};
        else
            convert_basics(at, stretch.basic, stretch.bytes / stretch.basic->size);
    }
    free(stack);
}

static void convert(bool writing, void *base, const weft_type *type, size_t total, void *external) {
    if (total == 0)
        return;
    size_t unit = type->signature ? type->signature->measure.in[WEFT_IN_BYTES] : type->basic->size;
    size_t batch = WEFT_MIN(total, weft_round_up(BATCH_BYTES, unit));
    uint8_t *native = weft_alloc(batch);
    struct conversion at = {.writing = writing, .external = external};
    for (size_t done = 0; done < total; done += batch) {
        size_t bytes = WEFT_MIN(batch, total - done);
        if (writing)
            weft_pack(native, base, type, done, bytes);
        at.native = native;
        convert_stretch(&at, (weft_stretch){bytes, type->basic, type->signature});
        if (!writing)
            weft_unpack(base, type, done, native, bytes);
    }
    free(native);
}

void weft_external_pack(void *external, const void *base, const weft_type *type, size_t bytes) {
    convert(true, (void *)base, type, bytes, external);
}

void weft_external_unpack(void *base, const weft_type *type, size_t bytes, const void *external) {
    convert(false, base, type, bytes, (void *)external);
}
