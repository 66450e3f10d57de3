// What the generated Fortran entry points of Open MPI's ABI use.
#pragma once

#include "mpi/fortran/convert.h"
#include "mpi/openmpi/abi.h"

WEFT_INLINE void *weft_fortran_buffer(void *buffer) {
    if (buffer == &mpi_fortran_bottom_)
        return MPI_BOTTOM;
    return buffer == &mpi_fortran_in_place_ ? MPI_IN_PLACE : buffer;
}

// C's handles for an array of Fortran's, or with none an array of null pointers.
void *weft_openmpi_c_handles(weft_openmpi_room *room, weft_openmpi_sort sort,
                             const MPI_Fint *handles, int count);
// Converts back all but the null pointers.
void weft_openmpi_fortran_handles(weft_openmpi_sort sort, MPI_Fint *to, void *const *handles,
                                  int count);
