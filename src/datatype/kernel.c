// The loops of the predefined operations. Those that a processor can vectorise are compiled once
// for each instruction set, and the table is filled with the widest that this processor has.
#include <limits.h>
#include <math.h>

#include "base/copy.h"
#include "datatype/format.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "datatype/vectors.h"

weft_kernel *weft_kernels[WEFT_TYPE_COUNT][WEFT_OP_COUNT];
int weft_vector_bits;

typedef weft_kernel *kernel_table[FORMAT_COUNT][WEFT_OP_COUNT];

// The processors' own conversions of 16-bit reals are too recent to rely on.

typedef union {
    uint32_t bits;
    float value;
} single;

static float widen_BF16(uint16_t half) {
    return (single){.bits = (uint32_t)half << 16}.value;
}

static uint16_t narrow_BF16(float value) {
    uint32_t bits = (single){.value = value}.bits;
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static float widen_F16(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                     : ldexpf(fraction, -24);
    return half & 0x8000 ? -magnitude : magnitude;
}

static uint16_t narrow_F16(float value) {
    int sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (!(magnitude < 65536))
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    // A fraction that rounds up to 2048 carries into the exponent, as it should.
    int exponent = magnitude < 0x1p-14f ? -14 : ilogbf(magnitude);
    return sign | (((exponent + 14) << 10) + lrintf(ldexpf(magnitude, 10 - exponent)));
}

WEFT_INLINE void in_aligned_parts(weft_kernel *kernel, char *out, const char *a, const char *b,
                                  size_t count, size_t size) {
    size_t head = count * size >= 16 * WEFT_LINE ? -(uintptr_t)out % WEFT_LINE / size : 0;
    if (head)
        kernel(out, a, b, head);
    kernel(out + head * size, a + head * size, b + head * size, count - head);
}

// clang-format off
#define DO_MAX(x, y) ((x) > (y) ? (x) : (y))
#define DO_MIN(x, y) ((x) < (y) ? (x) : (y))
#define DO_SUM(x, y) ((x) + (y))
#define DO_PROD(x, y) (1u * (x) * (y)) // unsigned, since narrow operands would multiply as int
#define DO_LAND(x, y) (((x) != 0) & ((y) != 0))
#define DO_LOR(x, y) (((x) != 0) | ((y) != 0))
#define DO_LXOR(x, y) (((x) != 0) ^ ((y) != 0))
#define DO_BAND(x, y) ((x) & (y))
#define DO_BOR(x, y) ((x) | (y))
#define DO_BXOR(x, y) ((x) ^ (y))

// A kernel whose `body` sets out[i] from a[i] and b[i], which are all of `type`, unaligned.
#define KERNEL(attribute, name, type, pragma, body)                                                \
    attribute static void name(void *result, const void *left, const void *right, size_t count) {  \
        typedef type element __attribute__((aligned(1)));                                          \
        element *out = result;                                                                     \
        const element *a = left, *b = right;                                                       \
        pragma for (size_t i = 0; i < count; i++) { body; }                                        \
    }

// A store that straddles two cache lines takes twice as long, so a long array is done in two parts,
// of which the second starts a line.
#define DEFINE_VECTOR(set, op, format)                                                             \
    KERNEL(WEFT_TARGET_##set WEFT_NOINLINE, set##_##op##_##format##_part, format_##format, WEFT_INDEPENDENT,     \
           element x = a[i]; element y = b[i]; out[i] = DO_##op(x, y))                             \
    static void set##_##op##_##format(void *out, const void *a, const void *b, size_t count) {     \
        in_aligned_parts(set##_##op##_##format##_part, out, a, b, count, sizeof(format_##format)); \
    }
#define LIST_VECTOR(set, op, format) [FORMAT_##format][WEFT_OP_##op] = set##_##op##_##format,

// Signed integers borrow the unsigned kernels for all but comparisons, and so wrap round.
#define ORDERED(X, set, format) X(set, MAX, format) X(set, MIN, format)
#define REAL(X, set, format) ORDERED(X, set, format) X(set, SUM, format) X(set, PROD, format)
#define BITS(X, set, format)                                                                       \
    X(set, LAND, format) X(set, LOR, format) X(set, LXOR, format)                                  \
    X(set, BAND, format) X(set, BOR, format) X(set, BXOR, format)
#define INTEGER(X, set, width)                                                                     \
    ORDERED(X, set, I##width) REAL(X, set, U##width) BITS(X, set, U##width)
#define VECTORISED(X, set)                                                                         \
    INTEGER(X, set, 8) INTEGER(X, set, 16) INTEGER(X, set, 32) INTEGER(X, set, 64)                 \
    REAL(X, set, F32) REAL(X, set, F64)

#define INSTRUCTION_SET(set)                                                                       \
    VECTORISED(DEFINE_VECTOR, set)                                                                 \
    static const kernel_table set##_kernels = {VECTORISED(LIST_VECTOR, set)};

INSTRUCTION_SET(baseline)
#ifdef __x86_64__
INSTRUCTION_SET(avx2)
INSTRUCTION_SET(avx512)
#endif

// The other formats are computed one value at a time, in the type that widen_F gives.
#define widen_F32
#define narrow_F32
#define widen_F64
#define narrow_F64
#define widen_FLONG
#define narrow_FLONG
#define widen_F128
#define narrow_F128
#define widen_I128 (unsigned __int128)
#define narrow_I128

#define DEFINE_SCALAR(set, op, format)                                                             \
    KERNEL(, set##_##op##_##format, format_##format, ,                                             \
           out[i] = narrow_##format(DO_##op(widen_##format(a[i]), widen_##format(b[i]))))
#define SCALARS(X)                                                                                 \
    REAL(X, scalar, F16) REAL(X, scalar, BF16) REAL(X, scalar, FLONG) REAL(X, scalar, F128)        \
    X(scalar, SUM, I128) X(scalar, PROD, I128) BITS(X, scalar, I128)
SCALARS(DEFINE_SCALAR)
ORDERED(DEFINE_VECTOR, baseline, I128)

// A complex sum is a real one of twice the length.
#define DEFINE_COMPLEX(format, part)                                                               \
    static void SUM_##format(void *out, const void *a, const void *b, size_t count) {              \
        part##_sum(out, a, b, 2 * count);                                                          \
    }                                                                                              \
    KERNEL(, PROD_##format, format_##format, WEFT_INDEPENDENT,                                          \
           __auto_type p = widen_##part(a[i].real); __auto_type q = widen_##part(a[i].imaginary);  \
           __auto_type r = widen_##part(b[i].real); __auto_type s = widen_##part(b[i].imaginary);  \
           out[i].real = narrow_##part(p * r - q * s);                                             \
           out[i].imaginary = narrow_##part(p * s + q * r))
#define F16_sum scalar_SUM_F16
#define F32_sum weft_kernels[WEFT_FLOAT][WEFT_OP_SUM]
#define F64_sum weft_kernels[WEFT_DOUBLE][WEFT_OP_SUM]
#define FLONG_sum scalar_SUM_FLONG
#define F128_sum scalar_SUM_F128

#define DEFINE_COPIES(format, ...)                                                                 \
    static void REPLACE_##format(void *out, const void *a, const void *b, size_t count) {          \
        (void)b;                                                                                   \
        if (out != a && count)                                                                     \
            weft_copy(out, a, count * sizeof(format_##format));                                       \
    }                                                                                              \
    static void NO_OP_##format(void *out, const void *a, const void *b, size_t count) {            \
        REPLACE_##format(out, b, a, count);                                                        \
    }

// A pair's padding is not part of the buffer, so its fields are moved one by one.
#define CHOOSE(name, format, take_a)                                                               \
    KERNEL(, name, format_##format, ,                                                              \
           const element *chosen = (take_a) ? &a[i] : &b[i];                                       \
           if (chosen != &out[i]) { out[i].value = chosen->value; out[i].index = chosen->index; })
#define WINS(order)                                                                                \
    a[i].value order b[i].value || (a[i].value == b[i].value && a[i].index < b[i].index)
#define DEFINE_PAIR(format, ...)                                                                   \
    CHOOSE(MINLOC_##format, format, WINS(<)) CHOOSE(MAXLOC_##format, format, WINS(>))              \
    CHOOSE(REPLACE_##format, format, true) CHOOSE(NO_OP_##format, format, false)

#define NOTHING(...)
FORMATS(DEFINE_COPIES, DEFINE_COPIES, DEFINE_PAIR)
FORMATS(NOTHING, DEFINE_COMPLEX, NOTHING)

#define LIST(op, format) [FORMAT_##format][WEFT_OP_##op] = op##_##format,
#define LIST_COPIES(format, ...) LIST(REPLACE, format) LIST(NO_OP, format)
#define LIST_COMPLEX(format, ...) LIST_COPIES(format) LIST(SUM, format) LIST(PROD, format)
#define LIST_PAIR(format, ...) LIST_COPIES(format) LIST(MINLOC, format) LIST(MAXLOC, format)
static const kernel_table other_kernels = {
    SCALARS(LIST_VECTOR)
    ORDERED(LIST_VECTOR, baseline, I128)
    FORMATS(LIST_COPIES, LIST_COMPLEX, LIST_PAIR)
};
// clang-format on

// The operations that the standard defines on each family, as sets of bits.
enum {
    COMPARISONS = 1 << WEFT_OP_MAX | 1 << WEFT_OP_MIN,
    ARITHMETIC = 1 << WEFT_OP_SUM | 1 << WEFT_OP_PROD,
    LOGIC = 1 << WEFT_OP_LAND | 1 << WEFT_OP_LOR | 1 << WEFT_OP_LXOR,
    BITWISE = 1 << WEFT_OP_BAND | 1 << WEFT_OP_BOR | 1 << WEFT_OP_BXOR,
};
static const int defined_on[] = {
    [FAMILY_INTEGER] = COMPARISONS | ARITHMETIC | LOGIC | BITWISE,
    [FAMILY_REAL] = COMPARISONS | ARITHMETIC,
    [FAMILY_COMPLEX] = ARITHMETIC,
    [FAMILY_LOGICAL] = LOGIC,
    [FAMILY_BYTE] = BITWISE,
    [FAMILY_PAIR] = 1 << WEFT_OP_MINLOC | 1 << WEFT_OP_MAXLOC,
};

static int install(const kernel_table vectorised, int bits) {
    for (int type = 0; type < WEFT_TYPE_COUNT; type++) {
        int format = weft_types[type].format;
        bool is_signed = format >= FORMAT_I8 && format <= FORMAT_I64;
        for (int op = 0; op < WEFT_OP_COUNT; op++) {
            weft_kernel *kernel = vectorised[format][op];
            if (!kernel && is_signed)
                kernel = vectorised[format - FORMAT_I8 + FORMAT_U8][op];
            if (weft_op_is_one_sided(op) || defined_on[weft_types[type].family] >> op & 1)
                weft_kernels[type][op] = kernel ? kernel : other_kernels[format][op];
        }
    }
    weft_vector_bits = bits;
    return bits;
}

int weft_kernels_choose(int widest) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (widest >= 512 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("bmi2"))
        return install(avx512_kernels, 512);
    if (widest >= 256 && __builtin_cpu_supports("avx2"))
        return install(avx2_kernels, 256);
#else
    (void)widest;
#endif
    return install(baseline_kernels, 128);
}

__attribute__((constructor)) static void choose_widest(void) {
    weft_kernels_choose(INT_MAX);
}
