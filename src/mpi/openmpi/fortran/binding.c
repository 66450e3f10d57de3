#include "mpi/openmpi/fortran/binding.h"

void *weft_fortran_status(void *status) {
    return weft_openmpi_is_ignored(status) ? NULL : status;
}

int *weft_fortran_weights(int *weights) {
    if (weights == &mpi_fortran_unweighted_)
        return OPENMPI_UNWEIGHTED;
    return weights == &mpi_fortran_weights_empty_ ? OPENMPI_WEIGHTS_EMPTY : weights;
}

int *weft_fortran_codes(int *codes) {
    return codes == &mpi_fortran_errcodes_ignore_ ? MPI_ERRCODES_IGNORE : codes;
}

bool weft_fortran_is_argv_null(const char *texts) {
    return texts == &mpi_fortran_argv_null_;
}

bool weft_fortran_is_argvs_null(const char *texts) {
    return texts == &mpi_fortran_argvs_null_;
}

void *weft_openmpi_c_handles(weft_openmpi_room *room, weft_openmpi_sort sort,
                             const MPI_Fint *handles, int count) {
    void **converted = weft_openmpi_room_take(room, count, sizeof *converted);
    for (int i = 0; i < count; i++)
        converted[i] = handles ? weft_openmpi_f2c(sort, handles[i]) : NULL;
    return converted;
}

void weft_openmpi_fortran_handles(weft_openmpi_sort sort, MPI_Fint *to, void *const *handles,
                                  int count) {
    for (int i = 0; i < count; i++)
        if (handles[i])
            to[i] = weft_openmpi_c2f(sort, handles[i]);
}
