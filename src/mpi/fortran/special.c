// What Fortran has that C has not, or has otherwise.
#include "mpi/fortran/binding.h"

// A predefined callback, as compilers spell it and as it is in MPICH's mpi_f08.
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

// A program may have an address of its own for each name, so every name is looked up.
void *weft_fortran_converter(void *function) {
    bool null = function == alias_mpi_conversion_fn_null_ ||
                function == alias_mpi_conversion_fn_null_c_ ||
                function == alias___mpi_f08_callbacks_MOD_mpi_conversion_fn_null ||
                function == alias___mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c;
    return null ? NULL : function;
}

static void copy_status(const MPI_Status *from, MPI_Status *to, int *error) {
    int code = PMPI_Status_f2f08((const MPI_Fint *)from, (MPI_F08_status *)to);
    if (error)
        *error = code;
}

WEFT_ALIAS(copy_status, mpi_status_f2f08_);
WEFT_ALIAS(copy_status, mpi_status_f082f_);
WEFT_ALIAS(copy_status, __mpi_f08_types_MOD_mpi_status_f2f08);
WEFT_ALIAS(copy_status, __mpi_f08_types_MOD_mpi_status_f082f);

// The procedures of MPICH's mpi module, for programs that were compiled with it. Versions 4 and 5
// name those of MPI_Sizeof differently.

static int equal(const int *first, const int *second) {
    return *first == *second;
}

static int unequal(const int *first, const int *second) {
    return *first != *second;
}

#define COMPARE(handle)                                                                            \
    WEFT_ALIAS(equal, __mpi_constants_MOD_##handle##eq);                                           \
    WEFT_ALIAS(unequal, __mpi_constants_MOD_##handle##neq);

#define SIZEOF(name, bytes)                                                                        \
    void __mpi_sizeofs_MOD_mpi_sizeof_##name(UNUSED void *value, int *size, int *error) {          \
        *size = (bytes);                                                                           \
        *error = MPI_SUCCESS;                                                                      \
    }                                                                                              \
    extern __typeof__(__mpi_sizeofs_MOD_mpi_sizeof_##name) __mpi_sizeofs_MOD_mpi_sizeof_##name##v  \
        __attribute__((alias("__mpi_sizeofs_MOD_mpi_sizeof_" #name)));

// clang-format off
COMPARE(comm) COMPARE(datatype) COMPARE(errhandler) COMPARE(file) COMPARE(group) COMPARE(info)
COMPARE(message) COMPARE(op) COMPARE(request) COMPARE(session) COMPARE(win)
SIZEOF(i1, 1) SIZEOF(i2, 2) SIZEOF(i4, 4) SIZEOF(i8, 8) SIZEOF(r4, 4) SIZEOF(r8, 8) SIZEOF(l4, 4)
SIZEOF(cx8, 8) SIZEOF(cx16, 16) SIZEOF(ch1, 1)
SIZEOF(i, 4) SIZEOF(r, 4) SIZEOF(d, 8) SIZEOF(l, 4) SIZEOF(cx, 8) SIZEOF(ch, 1)
    // clang-format on
