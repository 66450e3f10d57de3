// The table of predefined types, as X(name, index, format, family, bytes in external32).
//
// The index is the low byte of the type's handle in MPICH's ABI, except for the five pairs of mixed
// types, which fill the holes that it leaves. The format says how values are stored, and the family
// which reductions apply.
#pragma once

#include <limits.h>

#if CHAR_MIN < 0
#define WEFT_PLAIN_CHAR(X, name, index) X(name, index, I8, INTEGER, 1)
#else
#define WEFT_PLAIN_CHAR(X, name, index) X(name, index, U8, INTEGER, 1)
#endif

#define WEFT_PREDEFINED_TYPES(X)                                                                   \
    WEFT_PLAIN_CHAR(X, CHAR, 0x01)                                                                 \
    X(UNSIGNED_CHAR, 0x02, U8, INTEGER, 1)                                                         \
    X(SHORT, 0x03, I16, INTEGER, 2)                                                                \
    X(UNSIGNED_SHORT, 0x04, U16, INTEGER, 2)                                                       \
    X(INT, 0x05, I32, INTEGER, 4)                                                                  \
    X(UNSIGNED, 0x06, U32, INTEGER, 4)                                                             \
    X(LONG, 0x07, I64, INTEGER, 4)                                                                 \
    X(UNSIGNED_LONG, 0x08, U64, INTEGER, 4)                                                        \
    X(LONG_LONG_INT, 0x09, I64, INTEGER, 8)                                                        \
    X(FLOAT, 0x0a, F32, REAL, 4)                                                                   \
    X(DOUBLE, 0x0b, F64, REAL, 8)                                                                  \
    X(LONG_DOUBLE, 0x0c, FLONG, REAL, 16)                                                          \
    X(BYTE, 0x0d, U8, BYTE, 1)                                                                     \
    X(WCHAR, 0x0e, U32, OPAQUE, 2)                                                                 \
    X(PACKED, 0x0f, U8, OPAQUE, 1)                                                                 \
    X(LB, 0x10, NONE, OPAQUE, 0)                                                                   \
    X(UB, 0x11, NONE, OPAQUE, 0)                                                                   \
    X(FLOAT_INT, 0x12, F32_I32, PAIR, 8)                                                           \
    X(DOUBLE_INT, 0x13, F64_I32, PAIR, 12)                                                         \
    X(LONG_INT, 0x14, I64_I32, PAIR, 8)                                                            \
    X(SHORT_INT, 0x15, I16_I32, PAIR, 6)                                                           \
    X(2INT, 0x16, I32_I32, PAIR, 8)                                                                \
    X(LONG_DOUBLE_INT, 0x17, FLONG_I32, PAIR, 20)                                                  \
    X(SIGNED_CHAR, 0x18, I8, INTEGER, 1)                                                           \
    X(UNSIGNED_LONG_LONG, 0x19, U64, INTEGER, 8)                                                   \
    X(CHARACTER, 0x1a, I8, INTEGER, 1)                                                             \
    X(INTEGER, 0x1b, I32, INTEGER, 4)                                                              \
    X(REAL, 0x1c, F32, REAL, 4)                                                                    \
    X(LOGICAL, 0x1d, I32, LOGICAL, 4)                                                              \
    X(COMPLEX, 0x1e, C32, COMPLEX, 8)                                                              \
    X(DOUBLE_PRECISION, 0x1f, F64, REAL, 8)                                                        \
    X(2INTEGER, 0x20, I32_I32, PAIR, 8)                                                            \
    X(2REAL, 0x21, F32_F32, PAIR, 8)                                                               \
    X(DOUBLE_COMPLEX, 0x22, C64, COMPLEX, 16)                                                      \
    X(2DOUBLE_PRECISION, 0x23, F64_F64, PAIR, 16)                                                  \
    X(REAL2, 0x26, F16, REAL, 2)                                                                   \
    X(REAL4, 0x27, F32, REAL, 4)                                                                   \
    X(COMPLEX8, 0x28, C32, COMPLEX, 8)                                                             \
    X(REAL8, 0x29, F64, REAL, 8)                                                                   \
    X(COMPLEX16, 0x2a, C64, COMPLEX, 16)                                                           \
    X(REAL16, 0x2b, F128, REAL, 16)                                                                \
    X(COMPLEX32, 0x2c, C128, COMPLEX, 32)                                                          \
    X(INTEGER1, 0x2d, I8, INTEGER, 1)                                                              \
    X(COMPLEX4, 0x2e, C16, COMPLEX, 4)                                                             \
    X(INTEGER2, 0x2f, I16, INTEGER, 2)                                                             \
    X(INTEGER4, 0x30, I32, INTEGER, 4)                                                             \
    X(INTEGER8, 0x31, I64, INTEGER, 8)                                                             \
    X(INTEGER16, 0x32, I128, INTEGER, 16)                                                          \
    X(CXX_BOOL, 0x33, U8, LOGICAL, 1)                                                              \
    X(CXX_FLOAT_COMPLEX, 0x34, C32, COMPLEX, 8)                                                    \
    X(CXX_DOUBLE_COMPLEX, 0x35, C64, COMPLEX, 16)                                                  \
    X(CXX_LONG_DOUBLE_COMPLEX, 0x36, CLONG, COMPLEX, 32)                                           \
    X(INT8_T, 0x37, I8, INTEGER, 1)                                                                \
    X(INT16_T, 0x38, I16, INTEGER, 2)                                                              \
    X(INT32_T, 0x39, I32, INTEGER, 4)                                                              \
    X(INT64_T, 0x3a, I64, INTEGER, 8)                                                              \
    X(UINT8_T, 0x3b, U8, INTEGER, 1)                                                               \
    X(UINT16_T, 0x3c, U16, INTEGER, 2)                                                             \
    X(UINT32_T, 0x3d, U32, INTEGER, 4)                                                             \
    X(UINT64_T, 0x3e, U64, INTEGER, 8)                                                             \
    X(C_BOOL, 0x3f, U8, LOGICAL, 1)                                                                \
    X(C_COMPLEX, 0x40, C32, COMPLEX, 8)                                                            \
    X(C_DOUBLE_COMPLEX, 0x41, C64, COMPLEX, 16)                                                    \
    X(C_LONG_DOUBLE_COMPLEX, 0x42, CLONG, COMPLEX, 32)                                             \
    X(AINT, 0x43, I64, INTEGER, 8)                                                                 \
    X(OFFSET, 0x44, I64, INTEGER, 8)                                                               \
    X(COUNT, 0x45, I64, INTEGER, 8)                                                                \
    X(C_FLOAT16, 0x46, F16, REAL, 2)                                                               \
    X(LOGICAL1, 0x47, I8, LOGICAL, 1)                                                              \
    X(LOGICAL2, 0x48, I16, LOGICAL, 2)                                                             \
    X(LOGICAL4, 0x49, I32, LOGICAL, 4)                                                             \
    X(LOGICAL8, 0x4a, I64, LOGICAL, 8)                                                             \
    X(LOGICAL16, 0x4b, I128, LOGICAL, 16)                                                          \
    X(BFLOAT16, 0x4c, BF16, REAL, 2)

enum {
#define X(name, index, format, family, external) WEFT_##name = index,
    WEFT_PREDEFINED_TYPES(X)
#undef X
        WEFT_TYPE_COUNT
};
