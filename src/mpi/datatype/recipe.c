#include "mpi/datatype/recipe.h"

// Releasing a recipe's types may free their recipes in turn. Those are queued, as the chain may be
// longer than the stack is deep.
static void free_recipe(void *detail) {
    static weft_recipe *queue;
    static bool draining;
    ((weft_recipe *)detail)->next = queue;
    queue = detail;
    if (draining)
        return;
    draining = true;
    while (queue) {
        weft_recipe *recipe = queue;
        queue = recipe->next;
        for (int64_t i = 0; i < recipe->type_count; i++)
            weft_type_release(recipe->types[i]);
        free(recipe->numbers);
        free(recipe);
    }
    draining = false;
}

weft_recipe *weft_recipe_new(int combiner, bool large, int64_t type_count,
                             weft_type *const *types) {
    weft_recipe *recipe = weft_alloc(sizeof *recipe + type_count * sizeof *types);
    *recipe = (weft_recipe){.combiner = combiner, .large = large, .type_count = type_count};
    for (int64_t i = 0; i < type_count; i++) {
        recipe->types[i] = types[i];
        weft_type_hold(types[i]);
    }
    return recipe;
}

static int64_t *extend(weft_recipe *recipe, int array, int64_t count) {
    recipe->arguments[recipe->argument_count++] = (weft_argument){array, count};
    recipe->lengths[array] += count;
    recipe->number_count += count;
    recipe->numbers = weft_resize(recipe->numbers, recipe->number_count, sizeof *recipe->numbers);
    return recipe->numbers + recipe->number_count - count;
}

void weft_recipe_add(weft_recipe *recipe, int array, int64_t count, const int64_t *numbers) {
    if (count)
        memcpy(extend(recipe, recipe->large ? WEFT_LARGE_COUNTS : array, count), numbers,
               count * sizeof *numbers);
}

void weft_recipe_add_ints(weft_recipe *recipe, int64_t count, const int *numbers) {
    int64_t *room = extend(recipe, WEFT_INTEGERS, count);
    for (int64_t i = 0; i < count; i++)
        room[i] = numbers[i];
}

void weft_recipe_attach(weft_recipe *recipe, weft_type *type) {
    weft_type_table.free_detail = free_recipe;
    weft_type_owner(type)->detail = recipe;
}

int weft_recipe_finish(weft_recipe *recipe, weft_type **made) {
    int error = weft_recipe_follow(recipe, recipe->types, made);
    if (error)
        free_recipe(recipe);
    else
        weft_recipe_attach(recipe, *made);
    return error;
}

static int mpi_type_get_envelope_c(const weft_type *type, MPI_Count *integers, MPI_Count *addresses,
                                   MPI_Count *large_counts, MPI_Count *types, int *combiner) {
    static const weft_recipe named = {.combiner = MPI_COMBINER_NAMED};
    const weft_recipe *recipe = type->predefined ? &named : weft_recipe_of(type);
    *integers = recipe->lengths[WEFT_INTEGERS];
    *addresses = recipe->lengths[WEFT_ADDRESSES];
    *large_counts = recipe->lengths[WEFT_LARGE_COUNTS];
    *types = recipe->type_count;
    *combiner = recipe->combiner;
    return WEFT_OK;
}

static int check_small(const weft_type *type) {
    return WEFT_REQUIRE(type->predefined || !weft_recipe_of(type)->large, TYPE,
                        "the type was made with large counts: use the _c form of this call");
}

static int mpi_type_get_envelope(const weft_type *type, int *integers, int *addresses, int *types,
                                 int *combiner) {
    WEFT_TRY(check_small(type));
    MPI_Count counts[4];
    mpi_type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], combiner);
    WEFT_TRY(WEFT_NARROW(integers, counts[0]));
    WEFT_TRY(WEFT_NARROW(addresses, counts[1]));
    return WEFT_NARROW(types, counts[3]);
}

static int mpi_type_get_contents_c(const weft_type *type, int64_t most_integers,
                                   int64_t most_addresses, int64_t most_large_counts,
                                   int64_t most_types, int *integers, MPI_Aint *addresses,
                                   MPI_Count *large_counts, MPI_Datatype *types) {
    if (type->predefined)
        return weft_fail(WEFT_ERR_TYPE, "a predefined type has no contents");
    const weft_recipe *recipe = weft_recipe_of(type);
    const int64_t *lengths = recipe->lengths;
    if (most_integers < lengths[WEFT_INTEGERS] || most_addresses < lengths[WEFT_ADDRESSES] ||
        most_large_counts < lengths[WEFT_LARGE_COUNTS] || most_types < recipe->type_count)
        return weft_fail(WEFT_ERR_ARG, "an array is shorter than MPI_Type_get_envelope asks");
    const int64_t *number = recipe->numbers;
    for (int i = 0; i < recipe->argument_count; i++) {
        weft_argument argument = recipe->arguments[i];
        for (const int64_t *end = number + argument.count; number < end; number++) {
            if (argument.array == WEFT_INTEGERS)
                *integers++ = *number;
            else if (argument.array == WEFT_ADDRESSES)
                *addresses++ = *number;
            else
                *large_counts++ = *number;
        }
    }
    for (int64_t i = 0; i < recipe->type_count; i++) {
        weft_type_hold(recipe->types[i]);
        types[i] = weft_type_handle(recipe->types[i]);
    }
    return WEFT_OK;
}

static int mpi_type_get_contents(const weft_type *type, int most_integers, int most_addresses,
                                 int most_types, int *integers, MPI_Aint *addresses,
                                 MPI_Datatype *types) {
    WEFT_TRY(check_small(type));
    return mpi_type_get_contents_c(type, most_integers, most_addresses, 0, most_types, integers,
                                   addresses, NULL, types);
}

#include "api/type_recipe.inc"
