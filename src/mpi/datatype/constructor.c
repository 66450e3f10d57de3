// The constructors of derived types. The table writes each one's recipe.
#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "mpi/attribute.h"
#include "mpi/datatype/recipe.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"

static int to_bytes(weft_argument distances, int64_t index, const weft_type *old, int64_t *bytes) {
    int64_t distance = distances.values[index];
    int64_t unit = distances.sort == WEFT_ADDRESSES ? 1 : old->extent;
    return WEFT_REQUIRE(!__builtin_mul_overflow(distance, unit, bytes), ARG,
                        "%lld elements of extent %lld do not fit in 63 bits", (long long)distance,
                        (long long)unit);
}

enum { FEW_BLOCKS = 16 };

// One length, or one type, serves every block.
static int follow_blocks(const weft_recipe *recipe, weft_type *const *types, weft_type **made) {
    bool is_struct = recipe->combiner == MPI_COMBINER_STRUCT;
    weft_argument lengths = recipe->arguments[1], distances = recipe->arguments[2];
    weft_block few[FEW_BLOCKS];
    WEFT_SCOPED weft_block *many =
        distances.count > FEW_BLOCKS ? weft_resize(NULL, distances.count, sizeof *many) : NULL;
    weft_block *blocks = many ? many : few;
    for (int64_t i = 0; i < distances.count; i++) {
        blocks[i].count = lengths.values[lengths.count == 1 ? 0 : i];
        blocks[i].type = types[is_struct ? i : 0];
        WEFT_TRY(to_bytes(distances, i, blocks[i].type, &blocks[i].offset));
    }
    WEFT_TRY(weft_type_blocks(distances.count, blocks, is_struct, made));
    if (WEFT_LIKE_MPICH)
        weft_type_bound_blocks_as_mpich(*made, distances.count, blocks, is_struct);
    return WEFT_OK;
}

static weft_type *try_indexed(weft_argument lengths, weft_argument distances,
                              const weft_type *old) {
    weft_index_list list = {.count = distances.count,
                            .unit = distances.sort == WEFT_ADDRESSES ? 1 : old->extent,
                            .distances = distances.values};
    if (lengths.count == 1)
        list.length = *lengths.values;
    else
        list.lengths = lengths.values;
    return weft_type_try_indexed(&list, old);
}

static int follow_vector(int64_t count, int64_t block, int64_t stride, const weft_type *old,
                         weft_type **made) {
    WEFT_TRY(weft_type_vector(count, block, stride, old, made));
    if (WEFT_LIKE_MPICH)
        weft_type_bound_vector_as_mpich(*made, count, block, stride, old);
    return WEFT_OK;
}

static int follow(const weft_recipe *recipe, weft_type *const *types, weft_type **made) {
    const weft_argument *given = recipe->arguments;
    int64_t stride;
    switch (recipe->combiner) {
    case MPI_COMBINER_DUP:
        return weft_type_duplicate(types[0], made);
    case MPI_COMBINER_CONTIGUOUS:
        return follow_vector(*given[0].values > 0, *given[0].values, 0, types[0], made);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        WEFT_TRY(to_bytes(given[2], 0, types[0], &stride));
        return follow_vector(*given[0].values, *given[1].values, stride, types[0], made);
    case MPI_COMBINER_RESIZED:
        return weft_type_resized(types[0], *given[0].values, *given[1].values, made);
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        return weft_recipe_follow_array(recipe, types[0], made);
    case MPI_COMBINER_STRUCT:
        return follow_blocks(recipe, types, made);
    default:
        *made = try_indexed(given[1], given[2], types[0]);
        return *made ? WEFT_OK : follow_blocks(recipe, types, made);
    }
}

int weft_recipe_follow(const weft_recipe *recipe, weft_type *const *types, weft_type **made) {
    WEFT_TRY(follow(recipe, types, made));
    if (WEFT_LIKE_OPENMPI)
        weft_recipe_bound_as_openmpi(recipe, types, *made);
    return WEFT_OK;
}

static int construct(const weft_recipe *recipe, weft_type **made) {
    WEFT_TRY(weft_recipe_follow(recipe, recipe->types, made));
    weft_recipe_attach(recipe, *made);
    return WEFT_OK;
}

#define ARGUMENTS(...) ((const weft_argument[]){__VA_ARGS__})
#define CONSTRUCT(combiner, large, made, type_count, types, ...)                                   \
    construct(&(weft_recipe){MPI_COMBINER_##combiner, large, type_count, types,                    \
                             WEFT_COUNT(ARGUMENTS(__VA_ARGS__)), ARGUMENTS(__VA_ARGS__)},          \
              made)
#define MANY(sort, count, values) ((weft_argument){WEFT_##sort, count, values})
#define ONE(sort, value) MANY(sort, 1, &(int64_t){value})

static int mpi_type_dup(weft_type *old, weft_type **made) {
    WEFT_TRY(CONSTRUCT(DUP, false, made, 1, &old, {0}));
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
