// The functions that need more than a conversion of each argument.
#include <string.h>

#include "mpi/openmpi/layer.h"

int weft_openmpi_cancel(MPI_Request *request) {
    bool is_null = request && *request == MPI_REQUEST_NULL;
    return is_null ? MPI_SUCCESS : standard_MPI_Cancel(request);
}

int weft_openmpi_get_version(int *version, int *subversion) {
    int error = standard_MPI_Get_version(version, subversion);
    if (error)
        return error;
    *version = OPENMPI_VERSION;
    *subversion = OPENMPI_SUBVERSION;
    return MPI_SUCCESS;
}

// MPI.jl tells a library's ABI from the first words, and PETSc looks for the version that it was
// built with.
int weft_openmpi_get_library_version(char *version, int *length) {
    static const char text[] = "Open MPI v5.0.0, v4.1 and v4.0 have the ABI that is provided by\n"
                               "Weft " WEFT_VERSION;
    int error = standard_MPI_Get_library_version(version, length);
    if (!error)
        memcpy(version, text, sizeof text);
    return error;
}

// Open MPI's own types of split, OMPI_COMM_TYPE_HWTHREAD to OMPI_COMM_TYPE_CLUSTER. Its boards and
// computational units are hosts.
static const char *const resources[] = {NULL,     "hwthread", "core",    "l1",      "l2",     "l3",
                                        "socket", "numa",     "machine", "machine", "machine"};
enum { WHOLE_CLUSTER = WEFT_COUNT(resources) };

int weft_openmpi_comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *made) {
    if (type == WHOLE_CLUSTER)
        return standard_MPI_Comm_split(comm, 0, key, made);
    if (type < 1 || type > WHOLE_CLUSTER)
        return standard_MPI_Comm_split_type(comm, type, key, info, made);
    MPI_Info guide;
    standard_MPI_Info_create(&guide);
    standard_MPI_Info_set(guide, "mpi_hw_resource_type", resources[type]);
    int error = standard_MPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, key, guide, made);
    standard_MPI_Info_free(&guide);
    // Open MPI leaves a rank that is not bound within one such resource by itself.
    if (!error && *made == MPI_COMM_NULL)
        return standard_MPI_Comm_dup(MPI_COMM_SELF, made);
    return error;
}

int weft_openmpi_type_get_contents(MPI_Datatype type, int most_integers, int most_addresses,
                                   int most_types, int integers[], MPI_Aint addresses[],
                                   MPI_Datatype types[]) {
    int error = standard_MPI_Type_get_contents(type, most_integers, most_addresses, most_types,
                                               integers, addresses, types);
    if (error)
        return error;
    int integer_count, address_count, type_count, combiner;
    standard_MPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &combiner);
    for (int i = 0; i < type_count; i++)
        types[i] = weft_openmpi_out(types[i]);
    if (combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_DARRAY)
        weft_openmpi_ints_out(&integers[integer_count - 1], 1, weft_openmpi_order_out);
    if (combiner == MPI_COMBINER_DARRAY) { // size, rank, ndims, the global sizes, the distributions
        int axes = integers[2];
        weft_openmpi_ints_out(&integers[3 + axes], axes, weft_openmpi_distribution_out);
    }
    return MPI_SUCCESS;
}
