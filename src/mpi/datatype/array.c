// Types for parts of a many-dimensional array, built one dimension at a time from the fastest.
#include "mpi/datatype/recipe.h"

// Of `size` indices: `block` of them from `first`, and again every `period`.
struct selection {
    int64_t size, first, block, period;
};

static int select_from(struct selection wanted, const weft_type *old, weft_type **made) {
    int64_t extent;
    if (__builtin_mul_overflow(wanted.size, old->extent, &extent))
        return weft_fail(WEFT_ERR_ARG, "the array's size does not fit in 63 bits");
    int64_t after = wanted.size - wanted.first, periods = after / wanted.period;
    int64_t rest = WEFT_MIN(after % wanted.period, wanted.block);
    weft_type *whole, *both;
    WEFT_TRY(weft_type_vector(periods, wanted.block, periods ? wanted.period * old->extent : 0, old,
                              &whole));
    weft_block blocks[] = {{wanted.first * old->extent, 1, whole},
                           {(wanted.first + periods * wanted.period) * old->extent, rest, old}};
    int error = weft_type_blocks(2, blocks, false, &both);
    weft_type_release(whole);
    WEFT_TRY(error);
    error = weft_type_resized(both, 0, extent, made);
    weft_type_release(both);
    return error;
}

// Every distribution is a cyclic one, with blocks of some length.
static int distribute(int64_t size, int distribution, int argument, int processes, int coordinate,
                      struct selection *wanted) {
    if (size < 0)
        return weft_fail(WEFT_ERR_ARG, "the size is negative");
    if (distribution == MPI_DISTRIBUTE_NONE) {
        *wanted = (struct selection){size, 0, size, INT64_MAX};
        return WEFT_OK;
    }
    if (distribution != MPI_DISTRIBUTE_BLOCK && distribution != MPI_DISTRIBUTE_CYCLIC)
        return weft_fail(WEFT_ERR_ARG, "%d is not a distribution", distribution);
    int64_t least = distribution == MPI_DISTRIBUTE_BLOCK ? (size - 1) / processes + 1 : 1;
    least = WEFT_MAX(least, 1);
    int64_t block = argument == MPI_DISTRIBUTE_DFLT_DARG ? least : argument, period;
    if (block < least)
        return weft_fail(WEFT_ERR_ARG,
                         "the distribution's argument is %d, and must be at least %lld", argument,
                         (long long)least);
    if (__builtin_mul_overflow(block, processes, &period))
        period = INT64_MAX;
    *wanted = (struct selection){size, WEFT_MIN(coordinate * block, size), block, period};
    return WEFT_OK;
}

// The numbers are ndims, sizes, subsizes, starts and order.
static int select_subarray(const int64_t *numbers, int i, struct selection *wanted) {
    int64_t dimensions = numbers[0], size = numbers[1 + i];
    int64_t length = numbers[1 + dimensions + i], start = numbers[1 + 2 * dimensions + i];
    if (size < 0 || length < 0 || start < 0 || length > size - start)
        return weft_fail(WEFT_ERR_ARG, "%lld indices from %lld do not lie within a size of %lld",
                         (long long)length, (long long)start, (long long)size);
    *wanted = (struct selection){size, start, length, INT64_MAX};
    return WEFT_OK;
}

// The numbers are size, rank, ndims, gsizes, distribs, dargs, psizes and order.
static int select_darray(const int64_t *numbers, int i, struct selection *wanted) {
    int64_t rank = numbers[1], dimensions = numbers[2];
    const int64_t *sizes = numbers + 3, *distributions = sizes + dimensions;
    const int64_t *arguments = distributions + dimensions, *grid = arguments + dimensions;
    for (int later = i + 1; later < dimensions; later++)
        rank /= grid[later];
    return distribute(sizes[i], distributions[i], arguments[i], grid[i], rank % grid[i], wanted);
}

int weft_recipe_follow_array(const weft_recipe *recipe, const weft_type *old, weft_type **made) {
    bool is_subarray = recipe->combiner == MPI_COMBINER_SUBARRAY;
    const int64_t *numbers = recipe->numbers;
    int dimensions = numbers[is_subarray ? 0 : 2], order = numbers[recipe->number_count - 1];
    if (dimensions == 0)
        return weft_fail(WEFT_ERR_ARG, "an array needs at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return weft_fail(WEFT_ERR_ARG, "order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN");
    weft_type_hold(old);
    for (int step = 0; step < dimensions; step++) {
        int i = order == MPI_ORDER_C ? dimensions - 1 - step : step;
        struct selection wanted;
        int error = (is_subarray ? select_subarray : select_darray)(numbers, i, &wanted);
        if (!error)
            error = select_from(wanted, old, made);
        weft_type_release(old);
        if (error)
            return weft_fail(error, "in dimension %d, %s", i, weft_error_text());
        old = *made;
    }
    return WEFT_OK;
}

static int mpi_type_create_subarray(bool large, int dimensions, const int64_t *sizes,
                                    const int64_t *lengths, const int64_t *starts, int order,
                                    weft_type *old, weft_type **made) {
    weft_recipe *recipe = weft_recipe_new(MPI_COMBINER_SUBARRAY, large, 1, &old);
    weft_recipe_add_ints(recipe, 1, &dimensions);
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, sizes);
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, lengths);
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, starts);
    weft_recipe_add_ints(recipe, 1, &order);
    return weft_recipe_finish(recipe, made);
}

static int mpi_type_create_darray(bool large, int size, int rank, int dimensions,
                                  const int64_t *sizes, const int *distributions,
                                  const int *arguments, const int *grid, int order, weft_type *old,
                                  weft_type **made) {
    int64_t processes = 1;
    for (int i = 0; i < dimensions; i++)
        processes = WEFT_MIN(processes * WEFT_MAX(grid[i], 0), (int64_t)size + 1);
    if (processes != size)
        return weft_fail(WEFT_ERR_ARG, "the process grid does not have %d processes", size);
    weft_recipe *recipe = weft_recipe_new(MPI_COMBINER_DARRAY, large, 1, &old);
    weft_recipe_add_ints(recipe, 3, (int[]){size, rank, dimensions});
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, sizes);
    weft_recipe_add_ints(recipe, dimensions, distributions);
    weft_recipe_add_ints(recipe, dimensions, arguments);
    weft_recipe_add_ints(recipe, dimensions, grid);
    weft_recipe_add_ints(recipe, 1, &order);
    return weft_recipe_finish(recipe, made);
}

#include "api/type_array.inc"
