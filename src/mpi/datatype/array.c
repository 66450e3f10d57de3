// Types for parts of a many-dimensional array.
#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "mpi/datatype/recipe.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"

// The places of the arguments in a recipe, which are in the standard's order.
enum { SUBARRAY_NDIMS, SUBARRAY_SIZES, SUBARRAY_SUBSIZES, SUBARRAY_STARTS, SUBARRAY_ORDER };
enum {
    DARRAY_SIZE,
    DARRAY_RANK,
    DARRAY_NDIMS,
    DARRAY_GSIZES,
    DARRAY_DISTRIBS,
    DARRAY_DARGS,
    DARRAY_PSIZES,
    DARRAY_ORDER
};

enum { FEW_DIMENSIONS = 8 };

// Every distribution is a cyclic one, with blocks of some length.
static int select_darray(const weft_argument *given, int i, weft_selection *wanted) {
    int64_t size = given[DARRAY_GSIZES].values[i];
    int64_t rank = *given[DARRAY_RANK].values;
    int distribution = given[DARRAY_DISTRIBS].values[i];
    int argument = given[DARRAY_DARGS].values[i];
    const int64_t *grid = given[DARRAY_PSIZES].values;
    int64_t processes = grid[i];
    for (int later = i + 1; later < given[DARRAY_PSIZES].count; later++)
        rank /= grid[later];
    if (size < 0)
        return weft_fail(WEFT_ERR_ARG, "the size is negative");
    if (distribution == MPI_DISTRIBUTE_NONE) {
        *wanted = (weft_selection){.size = size, .rest = size};
        return WEFT_OK;
    }
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return weft_fail(WEFT_ERR_ARG, "%d is not a distribution", distribution);
    int64_t least = distribution == MPI_DISTRIBUTE_BLOCK ? (size - 1) / processes + 1 : 1;
    least = WEFT_MAX(least, 1);
    int64_t block = argument == weft_dialect.default_block ? least : argument;
    if (block < least)
        return weft_fail(WEFT_ERR_ARG,
                         "the distribution's argument is %d, and must be at least %lld", argument,
                         (long long)least);
    int64_t period;
    if (__builtin_mul_overflow(block, processes, &period))
        period = INT64_MAX;
    int64_t first = WEFT_MIN(rank % processes * block, size);
    int64_t after = size - first;
    *wanted = (weft_selection){size,   first, after / period,
                               period, block, WEFT_MIN(after % period, block)};
    return WEFT_OK;
}

static int select_subarray(const weft_argument *given, int i, weft_selection *wanted) {
    int64_t size = given[SUBARRAY_SIZES].values[i];
    int64_t length = given[SUBARRAY_SUBSIZES].values[i];
    int64_t start = given[SUBARRAY_STARTS].values[i];
    int64_t room = WEFT_STRICT ? size : INT64_MAX - 1;
    if (size < 0 || length < 0 || start < 0 || length > room - start)
        return weft_fail(WEFT_ERR_ARG, "%lld indices from %lld do not lie within a size of %lld",
                         (long long)length, (long long)start, (long long)size);
    *wanted = (weft_selection){.size = size, .first = start, .rest = length};
    return WEFT_OK;
}

// Takes `extent` from one index of a dimension to them all. A subarray may hang over the end.
static int span_dimension(const weft_selection *wanted, int64_t *extent) {
    int64_t end = WEFT_MAX(wanted->size, wanted->first + wanted->rest), reach;
    if (__builtin_mul_overflow(end, *extent, &reach))
        return weft_fail(WEFT_ERR_ARG, "the array's size does not fit in 63 bits");
    *extent *= wanted->size;
    return WEFT_OK;
}

static int check_grid(int size, weft_argument grid) {
    int64_t processes = 1;
    for (int i = 0; i < grid.count; i++)
        processes = WEFT_MIN(processes * WEFT_MAX(grid.values[i], 0), (int64_t)size + 1);
    bool suits = WEFT_STRICT ? processes == size : processes >= 1 && processes <= size;
    return WEFT_REQUIRE(suits, ARG, "the process grid does not have %d processes", size);
}

int weft_recipe_follow_array(const weft_recipe *recipe, const weft_type *old, weft_type **made) {
    bool is_subarray = recipe->combiner == MPI_COMBINER_SUBARRAY;
    const weft_argument *given = recipe->arguments;
    int dimensions = given[is_subarray ? SUBARRAY_STARTS : DARRAY_GSIZES].count;
    int order = *given[is_subarray ? SUBARRAY_ORDER : DARRAY_ORDER].values;
    if (!is_subarray)
        WEFT_TRY(check_grid(*given[DARRAY_SIZE].values, given[DARRAY_PSIZES]));
    if (dimensions == 0)
        return weft_fail(WEFT_ERR_ARG, "an array needs at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return weft_fail(WEFT_ERR_ARG, "order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN");
    weft_selection few[FEW_DIMENSIONS];
    WEFT_SCOPED weft_selection *many =
        dimensions > FEW_DIMENSIONS ? WEFT_NEW(weft_selection, dimensions) : NULL;
    weft_selection *selections = many ? many : few;
    int64_t extent = old->extent;
    for (int step = 0; step < dimensions; step++) {
        int i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        weft_selection *wanted = &selections[step];
        int error =
            is_subarray ? select_subarray(given, i, wanted) : select_darray(given, i, wanted);
        if (!error)
            error = span_dimension(wanted, &extent);
        if (error)
            return weft_fail(error, "in dimension %d, %s", i, weft_error_text());
    }
    return weft_type_array(dimensions, selections, old, made);
}
