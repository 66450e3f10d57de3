// ranks: 1 4
// local: it divides one host
// Splits by hardware, with the ranks bound to two processors in turn.
#include "mpi/outcome.h"

#include <sched.h>

// The size of this rank's part, or 0 if it has none.
static int part_size(int type, MPI_Info info) {
    MPI_Comm part;
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &part));
    int size = part == MPI_COMM_NULL ? 0 : size_of(part);
    CHECK(!size || !MPI_Comm_free(&part));
    return size;
}

static int guided_size(const char *resource) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", resource);
    int size = part_size(MPI_COMM_TYPE_HW_GUIDED, info);
    MPI_Info_free(&info);
    return size;
}

static int confined_to(const char *resource, const char *answer) {
    MPI_Info info;
    CHECK_OK(MPI_Get_hw_resource_info(&info));
    return info_says(info, resource, answer);
}

int main(void) {
    MPI_Init(NULL, NULL);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD), cpus[2], known = 0;
    cpu_set_t mask;
    CHECK(!sched_getaffinity(0, sizeof mask, &mask));
    MPI_Allreduce(MPI_IN_PLACE, &mask, sizeof mask, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    for (int cpu = 0; cpu < CPU_SETSIZE && known < 2; cpu++)
        if (CPU_ISSET(cpu, &mask))
            cpus[known++] = cpu;

    CHECK(known && !sched_setaffinity(0, sizeof mask, &mask));
    CHECK(confined_to("hwloc://Machine", "true"));
    CHECK(confined_to("hwloc://PU", known == 1 ? "true" : "false"));
    CHECK_EQ(guided_size("hwloc://PU"), known == 1 ? size : 0);
    CHECK_EQ(part_size(MPI_COMM_TYPE_HW_UNGUIDED, MPI_INFO_NULL), 0);

    CPU_ZERO(&mask);
    CPU_SET(cpus[rank % known], &mask);
    CHECK(!sched_setaffinity(0, sizeof mask, &mask));
    int sharers = (size + known - 1) / known;
    CHECK(confined_to("hwloc://PU", "true") && confined_to("hwloc://Core", "true"));
    CHECK(guided_size("hwloc://PU") == sharers && guided_size("hwthread") == sharers);
    CHECK(guided_size("core") >= sharers && guided_size("Package") >= guided_size("Core"));
    CHECK(guided_size("mpi_shared_memory") == size && guided_size("abacus") == 0);

    MPI_Info info;
    char chosen[MPI_MAX_INFO_VAL];
    int room = sizeof chosen, found;
    MPI_Info_create(&info);
    CHECK_EQ(part_size(MPI_COMM_TYPE_HW_UNGUIDED, info), sharers < size ? sharers : 0);
    MPI_Info_get_string(info, "mpi_hw_resource_type", &room, chosen, &found);
    CHECK(sharers < size ? found && guided_size(chosen) == sharers : !found);
    MPI_Info_free(&info);
    return MPI_Finalize();
}
