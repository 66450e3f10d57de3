// The dialect of programs that use the values in mpi.h.
#include "mpi/entry/dialect.h"

#include "mpi/entry/abi.h"

const weft_dialect_facts weft_dialect = {.last_code = MPI_ERR_LASTCODE,
                                         .bsend_overhead = MPI_BSEND_OVERHEAD,
                                         .default_block = MPI_DISTRIBUTE_DFLT_DARG};

uintptr_t weft_callers_handle(uint32_t number, weft_language language) {
    (void)language;
    return number;
}

uint32_t weft_callers_number(uintptr_t handle) {
    return WEFT_NUMBER(handle);
}

int weft_callers_class(int class) {
    return class;
}

MPI_Aint weft_callers_attribute(int key, MPI_Aint value) {
    (void)key;
    return value;
}

void weft_status_to_callers(MPI_Status *status) {
    (void)status;
}

void weft_status_from_callers(MPI_Status *status) {
    (void)status;
}
