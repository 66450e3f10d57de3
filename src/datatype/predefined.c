#include "datatype/predefined.h"
#include "datatype/format.h"
#include "datatype/layout.h"
#include "datatype/type.h"

// Of all the pairs, only this one has a gap between its value and its index.
static weft_layout short_int = {
    .count = 2,
    .size = sizeof(short) + sizeof(int),
    .high = sizeof(format_I16_I32),
    .stride = offsetof(format_I16_I32, index),
    .starts = (int64_t[]){0, sizeof(short), sizeof(short) + sizeof(int)},
    .runs = 2,
};

#define SIZE(format) (VALUE_BYTES_##format + INDEX_BYTES_##format)
#define EXTENT(format) (SIZE(format) ? sizeof(format_##format) : 0)

weft_type weft_types[WEFT_TYPE_COUNT] = {
#define X(title, index, form, kin, external)                                                       \
    [index] = {                                                                                    \
        .size = SIZE(form),                                                                        \
        .extent = EXTENT(form),                                                                    \
        .true_extent = index == WEFT_SHORT_INT ? sizeof(format_I16_I32) : SIZE(form),              \
        .dense = SIZE(form) == EXTENT(form),                                                       \
        .committed = true,                                                                         \
        .predefined = true,                                                                        \
        .basic = SIZE(form) ? &weft_types[index] : NULL,                                           \
        .name = #title,                                                                            \
        .measure = {SIZE(form), INDEX_BYTES_##form ? 2 : 1, external},                             \
        .format = FORMAT_##form,                                                                   \
        .family = FAMILY_##kin,                                                                    \
        .value_bytes = VALUE_BYTES_##form,                                                         \
        .layout = index == WEFT_SHORT_INT ? &short_int : NULL,                                     \
        .alignment = _Alignof(format_##form),                                                      \
        .marked_lb = index == WEFT_LB,                                                             \
        .marked_ub = index == WEFT_UB,                                                             \
    },
    WEFT_PREDEFINED_TYPES(X)
#undef X
};
