// How the values of predefined types are stored. For each format F of predefined.h, this defines
// the C type format_F and the constants FORMAT_F, VALUE_BYTES_F and INDEX_BYTES_F.
#pragma once

#include "datatype/type.h"

#ifdef __SIZEOF_FLOAT128__
typedef __float128 weft_quad;
#else
typedef long double weft_quad;
#endif

// clang-format off
#define FORMATS(SCALAR, COMPLEX, PAIR)                                                             \
    SCALAR(I8, int8_t) SCALAR(I16, int16_t) SCALAR(I32, int32_t) SCALAR(I64, int64_t)              \
    SCALAR(U8, uint8_t) SCALAR(U16, uint16_t) SCALAR(U32, uint32_t) SCALAR(U64, uint64_t)          \
    SCALAR(I128, __int128) SCALAR(F16, uint16_t) SCALAR(BF16, uint16_t) SCALAR(F32, float)         \
    SCALAR(F64, double) SCALAR(FLONG, long double) SCALAR(F128, weft_quad)                         \
    COMPLEX(C16, F16) COMPLEX(C32, F32) COMPLEX(C64, F64) COMPLEX(CLONG, FLONG)                    \
    COMPLEX(C128, F128)                                                                            \
    PAIR(I16_I32, I16, I32) PAIR(I32_I32, I32, I32) PAIR(I64_I32, I64, I32)                        \
    PAIR(F32_I32, F32, I32) PAIR(F64_I32, F64, I32) PAIR(FLONG_I32, FLONG, I32)                    \
    PAIR(F32_F32, F32, F32) PAIR(F64_F64, F64, F64)

#define SCALAR(name, type)                                                                         \
    typedef type format_##name;                                                                    \
    enum { VALUE_BYTES_##name = sizeof(type), INDEX_BYTES_##name = 0 };
#define COMPLEX(name, part)                                                                        \
    typedef struct { format_##part real, imaginary; } format_##name;                               \
    enum { VALUE_BYTES_##name = sizeof(format_##name), INDEX_BYTES_##name = 0 };
#define PAIR(name, first, second)                                                                  \
    typedef struct { format_##first value; format_##second index; } format_##name;                 \
    enum { VALUE_BYTES_##name = VALUE_BYTES_##first, INDEX_BYTES_##name = VALUE_BYTES_##second };
FORMATS(SCALAR, COMPLEX, PAIR)
#undef SCALAR
#undef COMPLEX
#undef PAIR

typedef char format_NONE;
enum { VALUE_BYTES_NONE = 0, INDEX_BYTES_NONE = 0 };

#define NUMBER(name, ...) FORMAT_##name,
enum { FORMAT_NONE, FORMATS(NUMBER, NUMBER, NUMBER) FORMAT_COUNT };
#undef NUMBER
// clang-format on

enum {
    FAMILY_OPAQUE,
    FAMILY_INTEGER,
    FAMILY_REAL,
    FAMILY_COMPLEX,
    FAMILY_LOGICAL,
    FAMILY_BYTE,
    FAMILY_PAIR
};
