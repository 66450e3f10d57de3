// The predefined callbacks, and the other procedures that do nothing, in any ABI.
#include "mpi/fortran/convert.h"

// A predefined callback, as compilers spell it and as it is in mpi_f08.
#define CALLBACK(target, lower)                                                                    \
    WEFT_ALIAS(target, mpi_##lower);                                                               \
    WEFT_ALIAS(target, mpi_##lower##_);                                                            \
    WEFT_ALIAS(target, pmpi_##lower##_);                                                           \
    WEFT_ALIAS(target, mpi_##lower##__);                                                           \
    WEFT_ALIAS(target, __mpi_f08_callbacks_MOD_mpi_##lower)
#define UNUSED __attribute__((unused))

static void copy_nothing(UNUSED int *handle, UNUSED int *key, UNUSED void *state,
                         UNUSED void *value, UNUSED void *copy, int *keep, int *error) {
    *keep = false;
    *error = MPI_SUCCESS;
}

static void copy_value(UNUSED int *handle, UNUSED int *key, UNUSED void *state,
                       const MPI_Aint *value, MPI_Aint *copy, int *keep, int *error) {
    *copy = *value;
    *keep = true;
    *error = MPI_SUCCESS;
}

static void copy_integer(UNUSED int *handle, UNUSED int *key, UNUSED void *state, const int *value,
                         int *copy, int *keep, int *error) {
    *copy = *value;
    *keep = true;
    *error = MPI_SUCCESS;
}

static void delete_nothing(UNUSED int *handle, UNUSED int *key, UNUSED void *value,
                           UNUSED void *state, int *error) {
    *error = MPI_SUCCESS;
}

// Only its address matters, or for MPI_F_sync_reg that the compiler cannot see into it.
static void nothing(void) {}

#define ATTRIBUTE_CALLBACKS(sort, copy)                                                            \
    CALLBACK(copy_nothing, sort##null_copy_fn);                                                    \
    CALLBACK(copy, sort##dup_fn);                                                                  \
    CALLBACK(delete_nothing, sort##null_delete_fn)

ATTRIBUTE_CALLBACKS(, copy_integer);
ATTRIBUTE_CALLBACKS(comm_, copy_value);
ATTRIBUTE_CALLBACKS(type_, copy_value);
ATTRIBUTE_CALLBACKS(win_, copy_value);
CALLBACK(nothing, conversion_fn_null);
CALLBACK(nothing, conversion_fn_null_c);
WEFT_ALIAS(nothing, mpi_f_sync_reg_);
WEFT_ALIAS(nothing, mpi_f_sync_reg_f08ts_);
WEFT_ALIAS(nothing, mpi_f_sync_reg_f08_);
WEFT_ALIAS(nothing, pmpi_f_sync_reg_);
WEFT_ALIAS(nothing, pmpi_f_sync_reg_f08_);

// A program may have an address of its own for each name, so every name is looked up.
void *weft_fortran_converter(void *function) {
    bool null = function == alias_mpi_conversion_fn_null_ ||
                function == alias_mpi_conversion_fn_null_c_ ||
                function == alias___mpi_f08_callbacks_MOD_mpi_conversion_fn_null ||
                function == alias___mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c;
    return null ? NULL : function;
}
