// A derived type's recipe: the call that made it, as MPI_Type_get_contents reports it.
#pragma once

#include "mpi/chapter.h"

// The arrays of MPI_Type_get_contents_c.
enum { WEFT_INTEGERS, WEFT_ADDRESSES, WEFT_LARGE_COUNTS, WEFT_NUMBER_ARRAYS };

typedef struct weft_recipe {
    int combiner;
    bool large;
    int64_t lengths[WEFT_NUMBER_ARRAYS], *numbers[WEFT_NUMBER_ARRAYS];
    int64_t type_count;
    struct weft_recipe *next; // scratch for freeing
    const weft_type *types[];
} weft_recipe;

// Gives a new type its recipe, which holds the types that it was made from.
weft_recipe *weft_recipe_new(weft_type *made, int combiner, bool large, int64_t type_count,
                             weft_type *const *types);

// These append the call's arguments, in its order. `array` is where the plain form reports them.
void weft_recipe_add(weft_recipe *recipe, int array, int64_t count, const int64_t *numbers);
void weft_recipe_add_ints(weft_recipe *recipe, int64_t count, const int *numbers); // in both forms

// NULL for a predefined type.
static inline const weft_recipe *weft_recipe_of(const weft_type *type) {
    return weft_type_owner(type)->detail;
}
