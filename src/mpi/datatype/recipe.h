// A derived type's recipe: the call that made it. A constructor writes the recipe and then follows
// it. MPI_Type_get_contents reports it, and files follow it again with other basic types.
#pragma once

#include "datatype/type.h"
#include "mpi/chapter.h"
#include "mpi/entry/object.h"

// One number or an array of them. A count or an address is wider in a constructor's _c form.
typedef struct {
    enum { WEFT_PLAIN_INTS, WEFT_COUNTS, WEFT_ADDRESSES } sort;
    int64_t count;
    const int64_t *values;
} weft_argument;

typedef struct {
    int combiner;
    bool large;
    int64_t type_count;
    weft_type **types;
    int argument_count;
    const weft_argument *arguments; // in the call's order
} weft_recipe;

// Makes a type, which has no recipe, with `types` in place of the recipe's own.
int weft_recipe_follow(const weft_recipe *recipe, weft_type *const *types, weft_type **made);
int weft_recipe_follow_array(const weft_recipe *recipe, const weft_type *old, weft_type **made);

// Gives a type that has just been made from the recipe the bounds that Open MPI would.
void weft_recipe_bound_as_openmpi(const weft_recipe *recipe, weft_type *const *types,
                                  weft_type *made);

// Gives the type a copy of the recipe, which holds its types.
void weft_recipe_attach(const weft_recipe *recipe, weft_type *type);

// NULL for a predefined type.
static inline const weft_recipe *weft_recipe_of(const weft_type *type) {
    return type->predefined ? NULL : weft_type_owner(type)->detail;
}

// To the standard, the types from MPI_Type_create_f90_real and its kin are predefined too.
static inline bool weft_counts_as_predefined(const weft_type *type) {
    if (type->predefined)
        return true;
    int combiner = weft_recipe_of(type)->combiner;
    return combiner == MPI_COMBINER_F90_INTEGER || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX;
}
