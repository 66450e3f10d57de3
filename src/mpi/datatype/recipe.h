// A derived type's recipe: the call that made it. A constructor writes the recipe and then follows
// it. MPI_Type_get_contents reports it, and files follow it again with other basic types.
#pragma once

#include "mpi/chapter.h"

// The arrays of MPI_Type_get_contents_c.
enum { WEFT_INTEGERS, WEFT_ADDRESSES, WEFT_LARGE_COUNTS, WEFT_NUMBER_ARRAYS };

typedef struct {
    int array;
    int64_t count;
} weft_argument;

typedef struct weft_recipe {
    int combiner;
    bool large;
    int64_t number_count, *numbers; // of all the arguments, in the call's order
    int argument_count;
    weft_argument arguments[6]; // as many as MPI_Type_create_darray needs
    int64_t lengths[WEFT_NUMBER_ARRAYS];
    struct weft_recipe *next; // scratch for freeing
    int64_t type_count;
    weft_type *types[];
} weft_recipe;

// Holds the types.
weft_recipe *weft_recipe_new(int combiner, bool large, int64_t type_count, weft_type *const *types);

// These append arguments. `array` is where the form without large counts reports them.
void weft_recipe_add(weft_recipe *recipe, int array, int64_t count, const int64_t *numbers);
void weft_recipe_add_ints(weft_recipe *recipe, int64_t count, const int *numbers); // in both forms

// Makes a type, which has no recipe, with `types` in place of the recipe's own.
int weft_recipe_follow(const weft_recipe *recipe, weft_type *const *types, weft_type **made);
int weft_recipe_follow_array(const weft_recipe *recipe, const weft_type *old, weft_type **made);

// The type takes over the recipe.
void weft_recipe_attach(weft_recipe *recipe, weft_type *type);

// Follows the recipe and attaches it, or on failure frees it.
int weft_recipe_finish(weft_recipe *recipe, weft_type **made);

// NULL for a predefined type.
static inline const weft_recipe *weft_recipe_of(const weft_type *type) {
    return type->predefined ? NULL : weft_type_owner(type)->detail;
}
