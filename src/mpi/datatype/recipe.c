#include "mpi/datatype/recipe.h"

#include <stdlib.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "engine/core/data.h"
#include "mpi/entry/handle.h"

// The arrays of MPI_Type_get_contents_c.
enum { INTEGERS, ADDRESSES, LARGE_COUNTS, ARRAYS };

static void free_recipe(void *detail) {
    weft_recipe *recipe = detail;
    for (int64_t i = 0; i < recipe->type_count; i++)
        weft_type_release(recipe->types[i]);
    free(recipe);
}

static int array_of(const weft_recipe *recipe, weft_argument argument) {
    if (recipe->large && argument.sort != WEFT_PLAIN_INTS)
        return LARGE_COUNTS;
    return argument.sort == WEFT_ADDRESSES ? ADDRESSES : INTEGERS;
}

// Adds up each array's length.
static void measure(const weft_recipe *recipe, int64_t lengths[ARRAYS]) {
    for (int i = 0; i < recipe->argument_count; i++)
        lengths[array_of(recipe, recipe->arguments[i])] += recipe->arguments[i].count;
}

// The copy is one block of memory: the recipe, its arguments, their numbers and its types.
void weft_recipe_attach(const weft_recipe *recipe, weft_type *type) {
    int64_t words = recipe->type_count;
    for (int i = 0; i < recipe->argument_count; i++)
        words += recipe->arguments[i].count;
    weft_recipe *copy = weft_alloc(sizeof *copy + recipe->argument_count * sizeof(weft_argument) +
                                   words * sizeof(int64_t));
    weft_argument *arguments = (weft_argument *)(copy + 1);
    int64_t *word = (int64_t *)(arguments + recipe->argument_count);
    copy->combiner = recipe->combiner;
    copy->large = recipe->large;
    copy->type_count = recipe->type_count;
    copy->argument_count = recipe->argument_count;
    copy->arguments = arguments;
    for (int i = 0; i < recipe->argument_count; i++) {
        const weft_argument *given = &recipe->arguments[i];
        arguments[i] = (weft_argument){given->sort, given->count, word};
        weft_copy(word, given->values, given->count * sizeof *word);
        word += given->count;
    }
    copy->types = (weft_type **)word;
    for (int64_t i = 0; i < recipe->type_count; i++) {
        copy->types[i] = recipe->types[i];
        weft_type_hold(copy->types[i]);
    }
    weft_type_table.free_detail = free_recipe;
    weft_type_owner(type)->detail = copy;
}

static void get_envelope(const weft_type *type, int64_t *integers, int64_t *addresses,
                         int64_t *large_counts, int64_t *types, int *combiner) {
    static const weft_recipe named = {.combiner = MPI_COMBINER_NAMED};
    const weft_recipe *recipe = weft_recipe_of(type) ?: &named;
    int64_t lengths[ARRAYS] = {0};
    measure(recipe, lengths);
    *integers = lengths[INTEGERS];
    *addresses = lengths[ADDRESSES];
    *large_counts = lengths[LARGE_COUNTS];
    *types = recipe->type_count;
    *combiner = recipe->combiner;
}

static int mpi_type_get_contents_c(const weft_type *type, int64_t most_integers,
                                   int64_t most_addresses, int64_t most_large_counts,
                                   int64_t most_types, int *integers, MPI_Aint *addresses,
                                   MPI_Count *large_counts, MPI_Datatype *types) {
    if (type->predefined)
        return weft_fail(WEFT_ERR_TYPE, "a predefined type has no contents");
    const weft_recipe *recipe = weft_recipe_of(type);
    int64_t lengths[ARRAYS] = {0};
    measure(recipe, lengths);
    if (most_integers < lengths[INTEGERS] || most_addresses < lengths[ADDRESSES] ||
        most_large_counts < lengths[LARGE_COUNTS] || most_types < recipe->type_count)
        return weft_fail(WEFT_ERR_ARG, "an array is shorter than MPI_Type_get_envelope asks");
    for (int i = 0; i < recipe->argument_count; i++) {
        weft_argument argument = recipe->arguments[i];
        for (int64_t j = 0; j < argument.count; j++) {
            if (array_of(recipe, argument) == INTEGERS)
                *integers++ = argument.values[j];
            else if (array_of(recipe, argument) == ADDRESSES)
                *addresses++ = argument.values[j];
            else
                *large_counts++ = argument.values[j];
        }
    }
    for (int64_t i = 0; i < recipe->type_count; i++) {
        weft_type_hold(recipe->types[i]);
        types[i] = weft_type_handle(recipe->types[i]);
    }
    return WEFT_OK;
}

#include "api/type_recipe.inc"
