// The dialect of programs that were built with Open MPI.
#include "mpi/entry/dialect.h"

#include <string.h>

#include "datatype/type.h"
#include "mpi/entry/handle.h"
#include "mpi/openmpi/layer.h"

const weft_dialect_facts weft_dialect = {.openmpi = true,
                                         .last_code = OPENMPI_ERR_LASTCODE,
                                         .bsend_overhead = OPENMPI_BSEND_OVERHEAD,
                                         .default_block = OPENMPI_DISTRIBUTE_DFLT_DARG};

static void predefine_pair(MPI_Datatype handle, int half, const char *name) {
    weft_type *pair;
    if (weft_type_contiguous(2, &weft_types[half], &pair))
        return;
    pair->committed = true;
    pair->owner = weft_handle_predefine(&weft_type_table, WEFT_NUMBER(handle), pair, name);
}

__attribute__((constructor)) static void adopt_dialect(void) {
    // Open MPI's handles are addresses, which work for as long as anything holds the object.
    weft_type_table.lingers = true;
    weft_group_table.lingers = true;
    weft_type_table.recycles = true; // as its allocator does
    predefine_pair(MPI_2COMPLEX, WEFT_COMPLEX, "MPI_2COMPLEX");
    predefine_pair(MPI_2DOUBLE_COMPLEX, WEFT_DOUBLE_COMPLEX, "MPI_2DOUBLE_COMPLEX");
}

uintptr_t weft_callers_handle(uint32_t number, weft_language language) {
    if (language == WEFT_C)
        return (uintptr_t)weft_openmpi_out(WEFT_HANDLE(void *, number));
    return (uintptr_t)weft_openmpi_fortran_of(number);
}

uint32_t weft_callers_number(uintptr_t handle) {
    return WEFT_NUMBER(weft_openmpi_in((void *)handle));
}

int weft_callers_class(int class) {
    return (int)weft_openmpi_error_out(class);
}

MPI_Aint weft_callers_attribute(int key, MPI_Aint value) {
    switch (key) {
    case MPI_HOST:
    case MPI_IO:
        return weft_openmpi_rank_out(value);
    case MPI_WIN_CREATE_FLAVOR:
        return weft_openmpi_flavor_out(value);
    case MPI_WIN_MODEL:
        return weft_openmpi_model_out(value);
    default:
        return value;
    }
}

void weft_status_to_callers(MPI_Status *status) {
    weft_openmpi_status theirs = {0};
    weft_openmpi_status_out(&theirs, status);
    memcpy(status, &theirs, sizeof theirs);
}

void weft_status_from_callers(MPI_Status *status) {
    weft_openmpi_status theirs;
    memcpy(&theirs, status, sizeof theirs);
    weft_openmpi_status_in(status, &theirs);
}
