// Handles and statuses between languages, and inquiries about the ABI. A handle's number is its
// value in Fortran, and a status has one layout in all languages.
#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "mpi/chapter.h"
#include "mpi/entry/argument.h"
#include "mpi/info.h"

#ifndef MPI_ABI
// Addresses in Fortran's common blocks, which the Fortran library stores here when it is loaded.
static MPI_F08_status unloaded[4];
MPI_Fint *MPI_F_STATUS_IGNORE = (MPI_Fint *)&unloaded[0];
MPI_Fint *MPI_F_STATUSES_IGNORE = (MPI_Fint *)&unloaded[1];
MPI_F08_status *MPI_F08_STATUS_IGNORE = &unloaded[2], *MPI_F08_STATUSES_IGNORE = &unloaded[3];

static bool is_real(const void *status) {
    return status && status != MPI_STATUS_IGNORE && status != MPI_F_STATUS_IGNORE &&
           status != MPI_F_STATUSES_IGNORE && status != MPI_F08_STATUS_IGNORE &&
           status != MPI_F08_STATUSES_IGNORE;
}

static int copy_status(const void *from, void *to) {
    WEFT_TRY(WEFT_REQUIRE(is_real(from) && is_real(to), ARG, "real statuses are needed"));
    memmove(to, from, sizeof(MPI_Status));
    return WEFT_OK;
}
#endif

static void abi_get_info(weft_info **info) {
    *info = weft_info_new();
    weft_info_set_number(*info, "mpi_aint_size", sizeof(MPI_Aint));
    weft_info_set_number(*info, "mpi_count_size", sizeof(MPI_Count));
    weft_info_set_number(*info, "mpi_offset_size", sizeof(MPI_Offset));
}

// Fortran's types are built in, as gfortran lays them out.
static void abi_get_fortran_info(weft_info **info) {
    static const char *const optional[] = {
        "logical1", "logical2", "logical4",  "logical8",  "logical16",     "integer1", "integer2",
        "integer4", "integer8", "integer16", "real2",     "real4",         "real8",    "real16",
        "complex4", "complex8", "complex16", "complex32", "double_complex"};
    *info = weft_info_new();
    weft_info_set_number(*info, "mpi_logical_size", weft_types[WEFT_LOGICAL].size);
    weft_info_set_number(*info, "mpi_integer_size", weft_types[WEFT_INTEGER].size);
    weft_info_set_number(*info, "mpi_real_size", weft_types[WEFT_REAL].size);
    weft_info_set_number(*info, "mpi_double_precision_size",
                         weft_types[WEFT_DOUBLE_PRECISION].size);
    for (size_t index = 0; index < WEFT_COUNT(optional); index++) {
        char key[64];
        snprintf(key, sizeof key, "mpi_%s_supported", optional[index]);
        weft_info_set(*info, key, "true");
    }
}

static int mpi_abi_get_fortran_booleans(int size, void *yes, void *no, int *is_set) {
    static const unsigned char values[2][16] = {{0}, {1}};
    if (size < 1 || size > 16 || (size & (size - 1)))
        return weft_fail(WEFT_ERR_ARG, "no LOGICAL has %d bytes", size);
    memcpy(yes, values[true], size);
    memcpy(no, values[false], size);
    *is_set = true;
    return WEFT_OK;
}

static int already_set(void) {
    return weft_fail(WEFT_ERR_ABI, "the layout of Fortran's types is built in");
}

#include "api/conversion.inc"
