// Each rank prints its number, and how many ranks share its socket, NUMA node, L3 cache and core,
// by MPI_Comm_split_type; then the resource that an unguided split takes.
#include <mpi.h>
#include <stdio.h>

static int part_size(int type, MPI_Info info) {
    MPI_Comm part;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &part);
    if (part != MPI_COMM_NULL) {
        MPI_Comm_size(part, &size);
        MPI_Comm_free(&part);
    }
    return size;
}

int main(void) {
    const char *const resources[] = {"socket", "numa", "l3", "core"};
    int rank, found;
    MPI_Info info;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Info_create(&info);
    printf("%d", rank);
    for (int i = 0; i < 4; i++) {
        MPI_Info_set(info, "mpi_hw_resource_type", resources[i]);
        printf(" %d", part_size(MPI_COMM_TYPE_HW_GUIDED, info));
    }
    char chosen[MPI_MAX_INFO_VAL] = "none";
    MPI_Info_delete(info, "mpi_hw_resource_type");
    part_size(MPI_COMM_TYPE_HW_UNGUIDED, info);
    MPI_Info_get_string(info, "mpi_hw_resource_type", &(int){sizeof chosen}, chosen, &found);
    printf(" %s\n", chosen);
    MPI_Info_free(&info);
    return MPI_Finalize();
}
