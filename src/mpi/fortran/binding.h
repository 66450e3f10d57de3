// What the generated Fortran entry points use. Fortran has MPICH's ABI, in which its handles and
// statuses are C's, so most arguments pass straight through.
#pragma once

#include "base/base.h"
#include "mpi/fortran/convert.h"

// The constants that are known by their addresses: first as mpif.h and the mpi module have them,
// then as mpi_f08 does. A program's own copies take the place of the library's.
#define WEFT_F08(name) __mpi_f08_link_constants_MOD_mpi_##name
extern struct weft_common_1 {
    int bottom, in_place;
    MPI_Status status;
} mpipriv1_;
extern int mpifcmba_, MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE, WEFT_F08(buffer_automatic);

WEFT_INLINE void *weft_fortran_buffer(void *buffer) {
    return buffer == &mpipriv1_.bottom     ? MPI_BOTTOM
           : buffer == &mpipriv1_.in_place ? MPI_IN_PLACE
           : buffer == &mpifcmba_          ? MPI_BUFFER_AUTOMATIC
                                           : buffer;
}

// A buffer of mpi_f08, which may be an array section.
typedef struct {
    const struct weft_descriptor *descriptor;
    void *base; // to give to MPI
    bool contiguous;
    bool changed;    // by the call, so that a copy must be written back
    char *copy;      // or NULL
    MPI_Count count; // of `type`; both are set by weft_section_describe
    MPI_Datatype type;
    bool own_type;
} weft_section;

weft_section weft_section_of(const struct weft_descriptor *array, bool changed);

// Either of these makes a section with gaps fit for a call. The first makes a contiguous copy. The
// second makes a datatype for the first `count` of `type`, and gives 1 if there can be none.
void weft_section_copy(weft_section *section);
int weft_section_describe(weft_section *section, MPI_Count count, MPI_Datatype type);

// Undoes them: now, or when a nonblocking call's request finishes. `request` is NULL if it failed.
void weft_section_end(weft_section *section);
void weft_section_end_later(weft_section *section, MPI_Request *request);

int weft_section_refuse(const char *call);
