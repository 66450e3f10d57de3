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

static int select_all(int dimensions, const struct selection *wanted, int order,
                      const weft_type *old, weft_type **made) {
    if (dimensions == 0)
        return weft_fail(WEFT_ERR_ARG, "an array needs at least one dimension");
    if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
        return weft_fail(WEFT_ERR_ARG, "order is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN");
    weft_type_hold(old);
    for (int i = 0; i < dimensions; i++) {
        int error = select_from(wanted[order == MPI_ORDER_C ? dimensions - 1 - i : i], old, made);
        weft_type_release(old);
        WEFT_TRY(error);
        old = *made;
    }
    return WEFT_OK;
}

static int mpi_type_create_subarray(bool large, int dimensions, const int64_t *sizes,
                                    const int64_t *lengths, const int64_t *starts, int order,
                                    weft_type *old, weft_type **made) {
    for (int i = 0; i < dimensions; i++)
        if (sizes[i] < 0 || lengths[i] < 0 || starts[i] < 0 || lengths[i] > sizes[i] - starts[i])
            return weft_fail(
                WEFT_ERR_ARG,
                "in dimension %d, %lld indices from %lld do not lie within a size of %lld", i,
                (long long)lengths[i], (long long)starts[i], (long long)sizes[i]);
    struct selection *wanted = weft_resize(NULL, dimensions, sizeof *wanted);
    for (int i = 0; i < dimensions; i++)
        wanted[i] = (struct selection){sizes[i], starts[i], lengths[i], INT64_MAX};
    int error = select_all(dimensions, wanted, order, old, made);
    free(wanted);
    WEFT_TRY(error);

    weft_recipe *recipe = weft_recipe_new(*made, MPI_COMBINER_SUBARRAY, large, 1, &old);
    weft_recipe_add_ints(recipe, 1, &dimensions);
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, sizes);
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, lengths);
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, starts);
    weft_recipe_add_ints(recipe, 1, &order);
    return WEFT_OK;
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

static int mpi_type_create_darray(bool large, int size, int rank, int dimensions,
                                  const int64_t *sizes, const int *distributions,
                                  const int *arguments, const int *grid, int order, weft_type *old,
                                  weft_type **made) {
    int64_t processes = 1;
    for (int i = 0; i < dimensions && processes <= size; i++)
        processes *= WEFT_MAX(grid[i], 0);
    if (processes != size)
        return weft_fail(WEFT_ERR_ARG, "the process grid does not have %d processes", size);
    struct selection *wanted = weft_resize(NULL, dimensions, sizeof *wanted);
    int error = WEFT_OK;
    for (int i = dimensions - 1, rest = rank; i >= 0 && !error; rest /= grid[i--])
        if (distribute(sizes[i], distributions[i], arguments[i], grid[i], rest % grid[i],
                       &wanted[i]))
            error = weft_fail(WEFT_ERR_ARG, "in dimension %d, %s", i, weft_error_text());
    if (!error)
        error = select_all(dimensions, wanted, order, old, made);
    free(wanted);
    WEFT_TRY(error);

    weft_recipe *recipe = weft_recipe_new(*made, MPI_COMBINER_DARRAY, large, 1, &old);
    weft_recipe_add_ints(recipe, 3, (int[]){size, rank, dimensions});
    weft_recipe_add(recipe, WEFT_INTEGERS, dimensions, sizes);
    weft_recipe_add_ints(recipe, dimensions, distributions);
    weft_recipe_add_ints(recipe, dimensions, arguments);
    weft_recipe_add_ints(recipe, dimensions, grid);
    weft_recipe_add_ints(recipe, 1, &order);
    return WEFT_OK;
}

#include "api/type_array.inc"
