// The predefined operations, by MPI_Reduce_local: op.OPERATION-TYPE
#include <complex.h>
#include <stdint.h>

#include "harness.h"

// A step that combines `first` with `second` and expects `result`, all three in terms of `value`.
#define STEP(name, Type, datatype, op, first, second, result)                                      \
    static void name(void) {                                                                       \
        typedef Type element;                                                                      \
        element *input = (element *)out, *total = (element *)in;                                   \
        int count = (int)((size_t)length * sizeof(double) / sizeof(element));                      \
        int start = (int)(step_number % 61), wrong = 0;                                            \
        for (int i = 0; i < count; i++) {                                                          \
            int value = start + (i & 63);                                                          \
            input[i] = (element)(first);                                                           \
            total[i] = (element)(second);                                                          \
        }                                                                                          \
        MPI_Reduce_local(input, total, count, datatype, op);                                       \
        for (int i = 0; i < count; i++) {                                                          \
            int value = start + (i & 63);                                                          \
            wrong |= total[i] != (element)(result);                                                \
        }                                                                                          \
        require(!wrong);                                                                           \
    }

STEP(sum_double, double, MPI_DOUBLE, MPI_SUM, value, 3, value + 3)
STEP(sum_float, float, MPI_FLOAT, MPI_SUM, value, 3, value + 3)
STEP(sum_int, int, MPI_INT, MPI_SUM, value, 3, value + 3)
STEP(max_double, double, MPI_DOUBLE, MPI_MAX, value, 60, value > 60 ? value : 60)
STEP(min_int64, int64_t, MPI_INT64_T, MPI_MIN, value, 60, value < 60 ? value : 60)
STEP(bor_uint8, uint8_t, MPI_UINT8_T, MPI_BOR, value, 9, value | 9)
STEP(land_int, int, MPI_INT, MPI_LAND, value % 2, 5, value % 2)
STEP(prod_complex, double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, value, 2, 2 * value)

static void maxloc(void) {
    struct pair {
        double value;
        int index;
    } *input = (struct pair *)out, *total = (struct pair *)in;
    int count = length / 2, start = (int)(step_number % 61), wrong = 0;
    for (int i = 0; i < count; i++) {
        input[i] = (struct pair){start + (i & 63), 1};
        total[i] = (struct pair){60, 2};
    }
    MPI_Reduce_local(input, total, count, MPI_DOUBLE_INT, MPI_MAXLOC);
    for (int i = 0; i < count; i++)
        wrong |= total[i].index != (start + (i & 63) >= 60 ? 1 : 2);
    require(!wrong);
}

void time_operation(void) {
    static const struct named_step steps[] = {
        {"sum-double", sum_double}, {"sum-float", sum_float},       {"sum-int", sum_int},
        {"max-double", max_double}, {"min-int64", min_int64},       {"bor-uint8", bor_uint8},
        {"land-int", land_int},     {"prod-complex", prod_complex}, {"maxloc", maxloc},
    };
    make_buffers((size_t)length);
    measure(find_step(steps, COUNT_OF(steps)));
}
