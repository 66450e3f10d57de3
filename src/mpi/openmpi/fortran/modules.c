// The procedures and data of Open MPI's modules, as gfortran expects to find them.
#include "mpi/openmpi/fortran/binding.h"

static int equal(const MPI_Fint *first, const MPI_Fint *second) {
    return *first == *second;
}

static int unequal(const MPI_Fint *first, const MPI_Fint *second) {
    return !equal(first, second);
}

static void succeed(int *error) {
    if (error)
        *error = MPI_SUCCESS;
}

#define SIZE_OF(name, bytes)                                                                       \
    static void size_of_##name(const void *value, int *size, int *error) {                         \
        (void)value;                                                                               \
        *size = (bytes);                                                                           \
        succeed(error);                                                                            \
    }

// What describes a type to code that has it as a polymorphic value.
typedef struct {
    int hash;
    size_t size;
    void *parent, *initial, *copy, *finalize, *deallocate;
} type_table;

#define DERIVED_TYPE(module, name, hash, layout)                                                   \
    layout module##__def_init_##name;                                                              \
    void module##__copy_##name(const layout *from, __typeof__(layout) *to) {                       \
        *to = *from;                                                                               \
    }                                                                                              \
    type_table module##__vtab_##name = {(hash), sizeof(layout),                                    \
                                        .initial = &module##__def_init_##name,                     \
                                        .copy = module##__copy_##name}

#include "openmpi/modules.inc"

static void convert_status(const MPI_Fint *from, weft_openmpi_status *to, int *error) {
    int code = PMPI_Status_f2f08(from, to);
    if (error)
        *error = code;
}

#define STATUS_CONVERSION(name)                                                                    \
    WEFT_ALIAS(convert_status, mpi_status_##name##_);                                              \
    WEFT_ALIAS(convert_status, pmpi_status_##name##_);                                             \
    WEFT_ALIAS(convert_status, mpi_status_##name##_f08_);                                          \
    WEFT_ALIAS(convert_status, pmpi_status_##name##_f08_)

STATUS_CONVERSION(f2f08);
STATUS_CONVERSION(f082f);
