// What the bodies must know of their callers. The code that is compiled for the standard ABI also
// lies under Open MPI's, whose layer converts arguments and results. It cannot convert what reaches
// a program later, in a callback, an attribute or an error code, so the bodies do that through
// these. Each library links one definition of them: dialect.c, or ../openmpi/dialect.c.
#pragma once

#include "mpi/entry/foreign.h"

typedef struct {
    bool openmpi;
    int last_code; // MPI_ERR_LASTCODE
    int bsend_overhead;
    int default_block; // MPI_DISTRIBUTE_DFLT_DARG
} weft_dialect_facts;

extern __attribute__((visibility("hidden"))) const weft_dialect_facts weft_dialect;

// The handle that callers in `language` have for a number. A key is numbered as in Fortran.
uintptr_t weft_callers_handle(uint32_t number, weft_language language);
// The reverse, for C.
uint32_t weft_callers_number(uintptr_t handle);

WEFT_EXPORT int weft_callers_class(int class);

// The value of an attribute that MPI defines.
MPI_Aint weft_callers_attribute(int key, MPI_Aint value);

// These convert in place.
void weft_status_to_callers(MPI_Status *status);
void weft_status_from_callers(MPI_Status *status);
