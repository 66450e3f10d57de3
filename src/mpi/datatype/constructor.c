// The constructors of derived types, but for those of arrays.
#include "mpi/datatype/recipe.h"

static int scale(int64_t value, int64_t unit, int64_t *bytes) {
    return WEFT_REQUIRE(!__builtin_mul_overflow(value, unit, bytes), ARG,
                        "%lld elements of extent %lld do not fit in 63 bits", (long long)value,
                        (long long)unit);
}

static int mpi_type_contiguous(bool large, int64_t count, weft_type *old, weft_type **made) {
    WEFT_TRY(weft_type_contiguous(count, old, made));
    weft_recipe *recipe = weft_recipe_new(*made, MPI_COMBINER_CONTIGUOUS, large, 1, &old);
    weft_recipe_add(recipe, WEFT_INTEGERS, 1, &count);
    return WEFT_OK;
}

static int vector(int combiner, bool large, int64_t count, int64_t length, int64_t stride,
                  weft_type *old, weft_type **made) {
    bool in_bytes = combiner == MPI_COMBINER_HVECTOR;
    int64_t bytes;
    WEFT_TRY(scale(stride, in_bytes ? 1 : old->extent, &bytes));
    WEFT_TRY(weft_type_vector(count, length, bytes, old, made));
    weft_recipe *recipe = weft_recipe_new(*made, combiner, large, 1, &old);
    weft_recipe_add(recipe, WEFT_INTEGERS, 2, (int64_t[]){count, length});
    weft_recipe_add(recipe, in_bytes ? WEFT_ADDRESSES : WEFT_INTEGERS, 1, &stride);
    return WEFT_OK;
}

// Any list of blocks. The combiner says whether `lengths` and `olds` have one entry or `count`.
static int list_blocks(int combiner, bool large, int64_t count, const int64_t *lengths,
                       const int64_t *displacements, weft_type *const *olds, weft_type **made) {
    bool is_struct = combiner == MPI_COMBINER_STRUCT;
    bool in_bytes = combiner != MPI_COMBINER_INDEXED && combiner != MPI_COMBINER_INDEXED_BLOCK;
    bool one_length =
        combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
    weft_block *blocks = weft_resize(NULL, count, sizeof *blocks);
    int error = WEFT_OK;
    for (int64_t i = 0; i < count && !error; i++) {
        blocks[i] = (weft_block){0, lengths[one_length ? 0 : i], olds[is_struct ? i : 0]};
        error = scale(displacements[i], in_bytes ? 1 : olds[0]->extent, &blocks[i].offset);
    }
    if (!error)
        error = weft_type_blocks(count, blocks, is_struct, made);
    free(blocks);
    WEFT_TRY(error);

    weft_recipe *recipe = weft_recipe_new(*made, combiner, large, is_struct ? count : 1, olds);
    weft_recipe_add(recipe, WEFT_INTEGERS, 1, &count);
    weft_recipe_add(recipe, WEFT_INTEGERS, one_length ? 1 : count, lengths);
    weft_recipe_add(recipe, in_bytes ? WEFT_ADDRESSES : WEFT_INTEGERS, count, displacements);
    return WEFT_OK;
}

static int indexed(int combiner, bool large, int64_t count, const int64_t *lengths,
                   const int64_t *displacements, weft_type *old, weft_type **made) {
    return list_blocks(combiner, large, count, lengths, displacements, &old, made);
}

static int mpi_type_create_struct(bool large, int64_t count, const int64_t *lengths,
                                  const int64_t *displacements, weft_type *const *olds,
                                  weft_type **made) {
    return list_blocks(MPI_COMBINER_STRUCT, large, count, lengths, displacements, olds, made);
}

static int mpi_type_create_resized(bool large, weft_type *old, int64_t lb, int64_t extent,
                                   weft_type **made) {
    WEFT_TRY(weft_type_resized(old, lb, extent, made));
    weft_recipe *recipe = weft_recipe_new(*made, MPI_COMBINER_RESIZED, large, 1, &old);
    weft_recipe_add(recipe, WEFT_ADDRESSES, 2, (int64_t[]){lb, extent});
    return WEFT_OK;
}

static int mpi_type_dup(weft_type *old, weft_type **made) {
    weft_type *type = weft_type_duplicate(old);
    type->committed = old->committed;
    weft_recipe_new(type, MPI_COMBINER_DUP, false, 1, &old);
    // If a callback fails, the attributes copied so far are deleted, and that needs a handle.
    weft_owner_open(type->owner, type);
    int error = weft_attributes_copy(weft_type_owner(old), type->owner);
    weft_owner_close(type->owner);
    if (error)
        weft_type_release(type);
    else
        *made = type;
    return error;
}

#include "api/type_constructor.inc"
