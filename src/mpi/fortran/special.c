// The procedures of MPICH's Fortran modules that C has not, or has otherwise.
#include "mpi/fortran/binding.h"

#define UNUSED __attribute__((unused))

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
