#include "datatype/format.h"
#include "datatype/layout.h"

// Of all the pairs, only this one has a gap between its value and its index.
static weft_layout short_int = {
    .count = 2,
    .size = sizeof(short) + sizeof(int),
    .high = sizeof(format_I16_I32),
    .stride = offsetof(format_I16_I32, index),
    .starts = (int64_t[]){0, sizeof(short), sizeof(short) + sizeof(int)},
    .runs = 2,
    .references = 1,
};

#define SIZE(format) (VALUE_BYTES_##format + INDEX_BYTES_##format)
#define EXTENT(format) (SIZE(format) ? sizeof(format_##format) : 0)

weft_type weft_types[WEFT_TYPE_COUNT] = {
#define X(name, index, format, family, external)                                                   \
    [index] = {                                                                                    \
        .size = SIZE(format),                                                                      \
        .extent = EXTENT(format),                                                                  \
        .true_extent = index == WEFT_SHORT_INT ? sizeof(format_I16_I32) : SIZE(format),            \
        .dense = SIZE(format) == EXTENT(format),                                                   \
        .committed = true,                                                                         \
        .predefined = true,                                                                        \
        .basic = SIZE(format) ? &weft_types[index] : NULL,                                         \
        .layout = index == WEFT_SHORT_INT ? &short_int : NULL,                                     \
        .alignment = _Alignof(format_##format),                                                    \
        .marked_lb = index == WEFT_LB,                                                             \
        .marked_ub = index == WEFT_UB,                                                             \
    },
    WEFT_PREDEFINED_TYPES(X)
#undef X
};

const weft_basic weft_basics[WEFT_TYPE_COUNT] = {
#define X(name, index, format, family, external)                                                   \
    [index] = {                                                                                    \
        #name,   FORMAT_##format, FAMILY_##family, VALUE_BYTES_##format, INDEX_BYTES_##format,     \
        external},
    WEFT_PREDEFINED_TYPES(X)
#undef X
};

const char *weft_type_name(const weft_type *type) {
    return weft_basic_of(type)->name;
}
