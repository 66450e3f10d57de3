// The predefined operations against plain C, with each instruction set that this processor has.
#include "check.h"
#include "datatype/op.h"
#include "datatype/type.h"

#include <complex.h>
#include <limits.h>
#include <string.h>

enum { MOST = 150 };

static uint64_t seed = 1;

static long double expect(int op, long double a, long double b) {
    switch (op) {
    case WEFT_OP_MAX:
        return a > b ? a : b;
    case WEFT_OP_MIN:
        return a < b ? a : b;
    case WEFT_OP_SUM:
        return a + b;
    case WEFT_OP_PROD:
        return a * b;
    case WEFT_OP_LAND:
        return a && b;
    case WEFT_OP_LOR:
        return a || b;
    case WEFT_OP_LXOR:
        return !a != !b;
    case WEFT_OP_BAND:
        return (int)a & (int)b;
    case WEFT_OP_BOR:
        return (int)a | (int)b;
    case WEFT_OP_BXOR:
        return (int)a ^ (int)b;
    default:
        return op == WEFT_OP_REPLACE ? a : b;
    }
}

// Reduces at odd addresses, into a third buffer or over either operand, and leaves the result in b.
static void reduce_unaligned(int op, int type, const void *a, void *b, size_t count) {
    static char space[3][MOST * 32 + 2];
    size_t bytes = MOST * weft_types[type].extent, used = count * weft_types[type].extent;
    char *out = space[random_below(&seed, 3)] + 1;
    memcpy(space[0] + 1, a, bytes);
    memcpy(space[1] + 1, b, bytes);
    out[used] = 42;
    weft_reduce_into(&weft_ops[op], out, space[0] + 1, space[1] + 1, count, &weft_types[type]);
    CHECK_EQ(out[used], 42);
    memcpy(b, out, used);
}

#define CHECK_TYPE(index, type, least, defined)                                                    \
    do {                                                                                           \
        int seen = 0;                                                                              \
        for (int op = 1; op < WEFT_OP_COUNT; op++) {                                               \
            if (weft_op_check(&weft_ops[op], &weft_types[index]))                                  \
                continue;                                                                          \
            seen++;                                                                                \
            type a[MOST], b[MOST], result[MOST];                                                   \
            size_t count = random_below(&seed, MOST);                                              \
            for (int i = 0; i < MOST; i++) {                                                       \
                a[i] = (least) + (int)random_below(&seed, 11);                                     \
                b[i] = result[i] = (least) + (int)random_below(&seed, 11);                         \
            }                                                                                      \
            reduce_unaligned(op, index, a, result, count);                                         \
            for (size_t i = 0; i < count; i++)                                                     \
                CHECK(result[i] == (type)expect(op, a[i], b[i]));                                  \
        }                                                                                          \
        CHECK_EQ(seen, defined);                                                                   \
    } while (0)

static void test_scalars(void) {
    CHECK_TYPE(WEFT_INT8_T, int8_t, -5, 12);
    CHECK_TYPE(WEFT_SHORT, short, -5, 12);
    CHECK_TYPE(WEFT_INT, int, -5, 12);
    CHECK_TYPE(WEFT_LONG, long, -5, 12);
    CHECK_TYPE(WEFT_INTEGER16, __int128, -5, 12);
    CHECK_TYPE(WEFT_UINT8_T, uint8_t, 0, 12);
    CHECK_TYPE(WEFT_UINT16_T, uint16_t, 0, 12);
    CHECK_TYPE(WEFT_UNSIGNED, unsigned, 0, 12);
    CHECK_TYPE(WEFT_UINT64_T, uint64_t, 0, 12);
    CHECK_TYPE(WEFT_FLOAT, float, -5, 6);
    CHECK_TYPE(WEFT_DOUBLE, double, -5, 6);
    CHECK_TYPE(WEFT_LONG_DOUBLE, long double, -5, 6);
    CHECK_TYPE(WEFT_C_BOOL, bool, -5, 5);
    CHECK_TYPE(WEFT_BYTE, uint8_t, 0, 5);
}

static uint64_t reduce_bits(int op, int type, uint64_t a, uint64_t b) {
    weft_reduce_into(&weft_ops[op], &b, &a, &b, 1, &weft_types[type]);
    return b;
}

static void test_edges(void) {
    CHECK_EQ(reduce_bits(WEFT_OP_MAX, WEFT_UINT64_T, UINT64_MAX, 1), UINT64_MAX);
    CHECK_EQ(reduce_bits(WEFT_OP_MAX, WEFT_INT64_T, UINT64_MAX, 1), 1);
    CHECK_EQ(reduce_bits(WEFT_OP_PROD, WEFT_UINT16_T, 0xffff, 0xffff), 1);
    CHECK_EQ(reduce_bits(WEFT_OP_SUM, WEFT_INT, INT_MAX, 1), 0x80000000);
    CHECK_EQ(reduce_bits(WEFT_OP_SUM, WEFT_REAL2, 0x3c00, 0x4000), 0x4200);     // 1 + 2
    CHECK_EQ(reduce_bits(WEFT_OP_SUM, WEFT_REAL2, 0x6800, 0x3c00), 0x6800);     // 2048 + 1, to even
    CHECK_EQ(reduce_bits(WEFT_OP_SUM, WEFT_REAL2, 0x7bff, 0x4c00), 0x7c00);     // to infinity
    CHECK_EQ(reduce_bits(WEFT_OP_PROD, WEFT_BFLOAT16, 0x4040, 0xc000), 0xc0c0); // 3 * -2
    for (unsigned half = 1; half <= 0x7c00; half++)
        CHECK_EQ(reduce_bits(WEFT_OP_PROD, WEFT_REAL2, half, 0xbc00), half | 0x8000);
}

static void test_complex(void) {
    double complex a[MOST], b[MOST], sum[MOST], product[MOST];
    for (int i = 0; i < MOST; i++) {
        a[i] = i + 2 * I;
        b[i] = sum[i] = product[i] = 3 - i * I;
    }
    reduce_unaligned(WEFT_OP_SUM, WEFT_C_DOUBLE_COMPLEX, a, sum, MOST - 1);
    reduce_unaligned(WEFT_OP_PROD, WEFT_C_DOUBLE_COMPLEX, a, product, MOST - 1);
    for (int i = 0; i < MOST - 1; i++)
        CHECK(sum[i] == a[i] + b[i] && product[i] == a[i] * b[i]);
}

// Every second pair of a buffer longer than one chunk, by reduction and by accumulation.
static void test_pairs_with_gaps(void) {
    enum { PAIRS = 2000 };
    static struct {
        double value;
        int index;
    } a[PAIRS], b[PAIRS], reduced[PAIRS], accumulated[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        a[i].value = random_below(&seed, 3);
        b[i].value = random_below(&seed, 3);
        a[i].index = random_below(&seed, 100);
        b[i].index = random_below(&seed, 100);
        reduced[i] = accumulated[i] = b[i];
    }
    weft_type *type;
    const weft_op *op = &weft_ops[WEFT_OP_MINLOC];
    CHECK(!weft_type_vector(PAIRS / 2, 1, 2 * sizeof *a, &weft_types[WEFT_DOUBLE_INT], &type));
    CHECK(!weft_op_check(op, type));
    CHECK_EQ(weft_op_check(&weft_ops[WEFT_OP_SUM], type), WEFT_ERR_OP);
    weft_reduce_into(op, reduced, a, reduced, 1, type);
    static char packed[PAIRS / 2 * 12];
    weft_pack(packed, a, type, 0, sizeof packed);
    weft_accumulate(op, accumulated, type, 0, packed, 36);
    weft_accumulate(op, accumulated, type, 36, packed + 36, sizeof packed - 36);
    for (int i = 0; i < PAIRS; i++) {
        bool less = a[i].value == b[i].value ? a[i].index < b[i].index : a[i].value < b[i].value;
        __auto_type best = i % 2 == 0 && less ? a[i] : b[i];
        CHECK(reduced[i].value == best.value && reduced[i].index == best.index);
        CHECK(accumulated[i].value == best.value && accumulated[i].index == best.index);
    }
    weft_type_release(type);
}

static void subtract(const weft_op *op, const void *in, void *inout, size_t count,
                     const weft_type *type) {
    CHECK(!op->commutative && type->size == sizeof(int));
    for (size_t i = 0; i < count; i++)
        ((int *)inout)[i] = ((const int *)in)[i] - ((int *)inout)[i];
}

static void test_operand_order(void) {
    weft_op op = {.index = WEFT_OP_USER, .apply = subtract};
    for (int out = 0; out < 3; out++) {
        int values[3] = {10, 3, 0};
        weft_reduce_into(&op, &values[out], &values[0], &values[1], 1, &weft_types[WEFT_INT]);
        for (int i = 0; i < 3; i++)
            CHECK_EQ(values[i], i == out ? 7 : ((int[]){10, 3, 0})[i]);
    }
}

// Long arrays are split where a cache line of the result begins.
static void test_every_alignment(void) {
    enum { COUNT = 700, ROOM = COUNT * sizeof(int) + 2 * WEFT_LINE };
    int ramp[COUNT];
    for (int i = 0; i < COUNT; i++)
        ramp[i] = i;
    for (int shift = 0; shift < WEFT_LINE; shift++) {
        char total[ROOM] = {0}, expected[ROOM] = {0};
        memcpy(total + shift, ramp, sizeof ramp);
        weft_reduce_into(&weft_ops[WEFT_OP_SUM], total + shift, ramp, total + shift, COUNT,
                         &weft_types[WEFT_INT]);
        for (int i = 0; i < COUNT; i++)
            memcpy(expected + shift + i * sizeof i, &(int){2 * i}, sizeof i);
        CHECK(memcmp(total, expected, ROOM) == 0);
    }
}

int main(void) {
    for (int width = 128; width <= 512 && weft_kernels_choose(width) == width; width *= 2) {
        for (int round = 0; round < 20; round++)
            test_scalars();
        test_every_alignment();
        test_edges();
        test_complex();
    }
    test_pairs_with_gaps();
    test_operand_order();
    return 0;
}
