// The special constants of MPICH's Fortran bindings, which are known by their addresses.
#include "mpi/fortran/binding.h"

// Compilers align common blocks for vector loads, and the linker expects as much of these.
#define COMMON __attribute__((aligned(32)))
COMMON struct weft_common_1 mpipriv1_;
COMMON struct {
    MPI_Status statuses;
    int codes;
} mpipriv2_;
COMMON struct { char argvs, argv; } mpiprivc_;
COMMON int mpifcmb5_, mpifcmb9_, mpifcmba_;

int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE, WEFT_F08(buffer_automatic), WEFT_F08(unweighted),
    WEFT_F08(weights_empty), WEFT_F08(errcodes_ignore);
COMMON MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
char WEFT_F08(argv_null), WEFT_F08(argvs_null);

// Programs whose `main` is in C call this by name with MPICH.
__attribute__((constructor)) void mpirinitf_(void) {
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpipriv1_.status;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpipriv2_.statuses;
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
}

void *weft_fortran_status(void *status) {
    bool ignored = status == &mpipriv1_.status || status == &mpipriv2_.statuses ||
                   status == &MPIR_F08_MPI_STATUS_IGNORE_OBJ ||
                   status == &MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    return ignored ? MPI_STATUS_IGNORE : status;
}

int *weft_fortran_weights(int *weights) {
    if (weights == &mpifcmb5_ || weights == &WEFT_F08(unweighted))
        return MPI_UNWEIGHTED;
    return weights == &mpifcmb9_ || weights == &WEFT_F08(weights_empty) ? MPI_WEIGHTS_EMPTY
                                                                        : weights;
}

int *weft_fortran_codes(int *codes) {
    bool ignored = codes == &mpipriv2_.codes || codes == &WEFT_F08(errcodes_ignore);
    return ignored ? MPI_ERRCODES_IGNORE : codes;
}

bool weft_fortran_is_argv_null(const char *texts) {
    return texts == &mpiprivc_.argv || texts == &WEFT_F08(argv_null);
}

bool weft_fortran_is_argvs_null(const char *texts) {
    return texts == &mpiprivc_.argvs || texts == &WEFT_F08(argvs_null);
}
