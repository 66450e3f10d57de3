// The constructors of derived types, but for those of arrays.
#include "mpi/datatype/recipe.h"

static bool counts_bytes(int combiner) {
    return combiner != MPI_COMBINER_VECTOR && combiner != MPI_COMBINER_INDEXED &&
           combiner != MPI_COMBINER_INDEXED_BLOCK;
}

static bool has_one_length(int combiner) {
    return combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
}

static int to_bytes(int combiner, int64_t distance, const weft_type *old, int64_t *bytes) {
    int64_t unit = counts_bytes(combiner) ? 1 : old->extent;
    return WEFT_REQUIRE(!__builtin_mul_overflow(distance, unit, bytes), ARG,
                        "%lld elements of extent %lld do not fit in 63 bits", (long long)distance,
                        (long long)unit);
}

static int follow_blocks(const weft_recipe *recipe, weft_type *const *types, weft_type **made) {
    bool is_struct = recipe->combiner == MPI_COMBINER_STRUCT;
    bool one_length = has_one_length(recipe->combiner);
    int64_t count = recipe->numbers[0];
    const int64_t *lengths = recipe->numbers + 1, *distances = lengths + (one_length ? 1 : count);
    weft_block *blocks = weft_resize(NULL, count, sizeof *blocks);
    int error = WEFT_OK;
    for (int64_t i = 0; i < count && !error; i++) {
        blocks[i] = (weft_block){0, lengths[one_length ? 0 : i], types[is_struct ? i : 0]};
        error = to_bytes(recipe->combiner, distances[i], blocks[i].type, &blocks[i].offset);
    }
    if (!error)
        error = weft_type_blocks(count, blocks, is_struct, made);
    free(blocks);
    return error;
}

int weft_recipe_follow(const weft_recipe *recipe, weft_type *const *types, weft_type **made) {
    const int64_t *numbers = recipe->numbers;
    int64_t stride;
    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
        *made = weft_type_duplicate(types[0]);
        return WEFT_OK;
    case MPI_COMBINER_CONTIGUOUS:
        return weft_type_contiguous(numbers[0], types[0], made);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        WEFT_TRY(to_bytes(recipe->combiner, numbers[2], types[0], &stride));
        return weft_type_vector(numbers[0], numbers[1], stride, types[0], made);
    case MPI_COMBINER_RESIZED:
        return weft_type_resized(types[0], numbers[0], numbers[1], made);
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        return weft_recipe_follow_array(recipe, types[0], made);
    default:
        return follow_blocks(recipe, types, made);
    }
}

static int mpi_type_contiguous(bool large, int64_t count, weft_type *old, weft_type **made) {
    weft_recipe *recipe = weft_recipe_new(MPI_COMBINER_CONTIGUOUS, large, 1, &old);
    weft_recipe_add(recipe, WEFT_INTEGERS, 1, &count);
    return weft_recipe_finish(recipe, made);
}

static int vector(int combiner, bool large, int64_t count, int64_t length, int64_t stride,
                  weft_type *old, weft_type **made) {
    weft_recipe *recipe = weft_recipe_new(combiner, large, 1, &old);
    weft_recipe_add(recipe, WEFT_INTEGERS, 2, (int64_t[]){count, length});
    weft_recipe_add(recipe, counts_bytes(combiner) ? WEFT_ADDRESSES : WEFT_INTEGERS, 1, &stride);
    return weft_recipe_finish(recipe, made);
}

static int list_blocks(weft_recipe *recipe, int64_t count, const int64_t *lengths,
                       const int64_t *distances, weft_type **made) {
    int combiner = recipe->combiner;
    weft_recipe_add(recipe, WEFT_INTEGERS, 1, &count);
    weft_recipe_add(recipe, WEFT_INTEGERS, has_one_length(combiner) ? 1 : count, lengths);
    weft_recipe_add(recipe, counts_bytes(combiner) ? WEFT_ADDRESSES : WEFT_INTEGERS, count,
                    distances);
    return weft_recipe_finish(recipe, made);
}

static int indexed(int combiner, bool large, int64_t count, const int64_t *lengths,
                   const int64_t *distances, weft_type *old, weft_type **made) {
    return list_blocks(weft_recipe_new(combiner, large, 1, &old), count, lengths, distances, made);
}

static int mpi_type_create_struct(bool large, int64_t count, const int64_t *lengths,
                                  const int64_t *distances, weft_type *const *olds,
                                  weft_type **made) {
    weft_recipe *recipe = weft_recipe_new(MPI_COMBINER_STRUCT, large, count, olds);
    return list_blocks(recipe, count, lengths, distances, made);
}

static int mpi_type_create_resized(bool large, weft_type *old, int64_t lb, int64_t extent,
                                   weft_type **made) {
    weft_recipe *recipe = weft_recipe_new(MPI_COMBINER_RESIZED, large, 1, &old);
    weft_recipe_add(recipe, WEFT_ADDRESSES, 2, (int64_t[]){lb, extent});
    return weft_recipe_finish(recipe, made);
}

static int mpi_type_dup(weft_type *old, weft_type **made) {
    WEFT_TRY(weft_recipe_finish(weft_recipe_new(MPI_COMBINER_DUP, false, 1, &old), made));
    weft_type *type = *made;
    type->committed = old->committed;
    // If a callback fails, the attributes copied so far are deleted, and that needs a handle.
    weft_owner_open(type->owner, type);
    int error = weft_attributes_copy(weft_type_owner(old), type->owner);
    weft_owner_close(type->owner);
    if (error)
        weft_type_release(type);
    return error;
}

#include "api/type_constructor.inc"
