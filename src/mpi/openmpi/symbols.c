// What Open MPI's library exports beside the functions of the table and its predefined objects.
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "mpi/openmpi/abi.h"

// Compilers align common blocks for vector loads, and the linker expects as much of these.
#define COMMON __attribute__((aligned(32)))
COMMON int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_unweighted_,
    mpi_fortran_weights_empty_, mpi_fortran_errcodes_ignore_;
COMMON char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;
COMMON MPI_Fint mpi_fortran_status_ignore_[6], mpi_fortran_statuses_ignore_[6];

WEFT_EXPORT MPI_Fint *MPI_F_STATUS_IGNORE = mpi_fortran_status_ignore_;
WEFT_EXPORT MPI_Fint *MPI_F_STATUSES_IGNORE = mpi_fortran_statuses_ignore_;
WEFT_EXPORT MPI_Fint *MPI_F08_STATUS_IGNORE = mpi_fortran_status_ignore_;
WEFT_EXPORT MPI_Fint *MPI_F08_STATUSES_IGNORE = mpi_fortran_statuses_ignore_;

#define UNUSED __attribute__((unused))

static int copy_nothing(UNUSED void *handle, UNUSED int key, UNUSED void *state, UNUSED void *value,
                        UNUSED void *copy, int *keep) {
    *keep = false;
    return MPI_SUCCESS;
}

static int copy_value(UNUSED void *handle, UNUSED int key, UNUSED void *state, void *value,
                      void *copy, int *keep) {
    memcpy(copy, &value, sizeof value);
    *keep = true;
    return MPI_SUCCESS;
}

static int delete_nothing(UNUSED void *handle, UNUSED int key, UNUSED void *value,
                          UNUSED void *state) {
    return MPI_SUCCESS;
}

#define CALLBACK(target, name)                                                                     \
    WEFT_EXPORT __typeof__(target) OMPI_C_MPI_##name __attribute__((alias(#target)))
#define ATTRIBUTE_CALLBACKS(sort)                                                                  \
    CALLBACK(copy_nothing, sort##NULL_COPY_FN);                                                    \
    CALLBACK(copy_value, sort##DUP_FN);                                                            \
    CALLBACK(delete_nothing, sort##NULL_DELETE_FN)

ATTRIBUTE_CALLBACKS();
ATTRIBUTE_CALLBACKS(COMM_);
ATTRIBUTE_CALLBACKS(TYPE_);
ATTRIBUTE_CALLBACKS(WIN_);

enum { AFFINITY_ROOM = 1024 };

// Its three descriptions are for people to read, in any format.
WEFT_EXPORT int OMPI_Affinity_str(UNUSED int format, char *launched, char *current, char *all) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        CPU_ZERO(&allowed);
    int length = snprintf(current, AFFINITY_ROOM, "processors");
    for (int cpu = 0; cpu < CPU_SETSIZE && length < AFFINITY_ROOM; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            length += snprintf(current + length, AFFINITY_ROOM - length, " %d", cpu);
    snprintf(launched, AFFINITY_ROOM, "%s", current);
    snprintf(all, AFFINITY_ROOM, "%ld processors", sysconf(_SC_NPROCESSORS_ONLN));
    return MPI_SUCCESS;
}

// Programs that open libmpi.so, such as NEURON, tell Open MPI's by this name. None calls it.
WEFT_EXPORT const char ompi_mpi_init = 0;
