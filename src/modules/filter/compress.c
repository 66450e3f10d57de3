// Compresses each payload with LZ4, unless that would not shorten it. A last byte says which.
#include "base/copy.h"
#include "base/error.h"
#include "base/load.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "modules/filter/lz4_calls.h"

enum { STORED, COMPRESSED };
enum { SHORTEST = 64 }; // worth trying

static const weft_lz4_calls *lz4;

static int prepare(void) {
    const void *calls = lz4;
    if (!calls)
        WEFT_TRY(weft_load("lz4", "weft_lz4", &calls));
    lz4 = calls;
    return WEFT_OK;
}

static size_t encode(const weft_frame *frame, const void *in, void *out, size_t room) {
    (void)room;
    if (prepare())
        weft_panic("cannot compress: %s", weft_error_text());
    int whole = (int)frame->bytes;
    int shortened = whole >= SHORTEST ? lz4->compress(in, out, whole, whole - 1) : 0;
    size_t bytes = (size_t)(shortened ? shortened : whole);
    if (!shortened)
        weft_copy(out, in, bytes);
    ((uint8_t *)out)[bytes] = shortened ? COMPRESSED : STORED;
    return bytes + 1;
}

static size_t decode(const weft_frame *frame, const void *in, void *out, size_t room) {
    if (prepare())
        weft_panic("cannot decompress: %s", weft_error_text());
    size_t bytes = frame->bytes - (size_t)1;
    int form = frame->bytes ? ((const uint8_t *)in)[bytes] : -1;
    if (form == STORED && bytes <= room) {
        weft_copy(out, in, bytes);
        return bytes;
    }
    int expanded = form == COMPRESSED ? lz4->expand(in, out, (int)bytes, (int)room) : -1;
    if (expanded >= 0)
        return (size_t)expanded;
    weft_fail(WEFT_ERR_OTHER, "it does not decompress");
    return SIZE_MAX;
}

const weft_filter weft_filter_compress = {
    .module = {.name = "compress", .summary = "Shortens payloads with LZ4"},
    .prepare = prepare,
    .encode = encode,
    .decode = decode,
};
