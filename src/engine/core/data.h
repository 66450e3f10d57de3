// A buffer as the engine sees it: a stream of bytes, of which any range can be read or written.
#pragma once

#include <stdlib.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "datatype/type.h"

typedef struct {
    char *base;
    weft_type *type; // NULL if the bytes lie in one run from `base`
    size_t bytes;
} weft_data;

WEFT_INLINE weft_data weft_data_bytes(const void *base, size_t bytes) {
    return (weft_data){(char *)base, NULL, bytes};
}

WEFT_INLINE weft_data weft_data_of(const void *base, int64_t count, weft_type *type) {
    size_t bytes = (size_t)count * (size_t)type->size;
    if (weft_likely(weft_type_is_run(type, (size_t)count)))
        return weft_data_bytes(weft_address(base, type->true_lb), bytes);
    return (weft_data){(char *)base, type, bytes};
}

WEFT_INLINE void weft_data_read(const weft_data *data, size_t offset, void *out, size_t bytes) {
    if (weft_unlikely(data->type))
        weft_pack(out, data->base, data->type, offset, bytes);
    else if (bytes)
        weft_copy(out, data->base + offset, bytes);
}

WEFT_INLINE void weft_data_write(const weft_data *data, size_t offset, const void *in,
                                 size_t bytes) {
    if (weft_unlikely(data->type))
        weft_unpack(data->base, data->type, offset, in, bytes);
    else if (bytes)
        weft_copy(data->base + offset, in, bytes);
}

// Packs the data into fresh memory, after `header` bytes for the caller's use. The caller frees it.
static inline int weft_data_snapshot(const weft_data *data, size_t header, void **memory) {
    *memory = malloc(header + data->bytes + 1);
    if (!*memory)
        return weft_fail(WEFT_ERR_NO_MEM, "no memory for a copy of %zu bytes", data->bytes);
    weft_data_read(data, 0, (char *)*memory + header, data->bytes);
    return WEFT_OK;
}
