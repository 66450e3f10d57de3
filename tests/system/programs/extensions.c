// MPICH's extensions, as a program built with its header calls them.
#include "mpi/outcome.h"

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm world = MPI_COMM_WORLD, survivors;
    MPI_Group failed;
    MPI_Request request;
    int rank = rank_in(world), flag = ~(1 << rank), result;
    CHECK(!MPIX_Query_cuda_support());
    CHECK(!MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &result) && !result);
    CHECK(!MPIX_Comm_agree(world, &flag) && flag == -(1 << size_of(world)));
    CHECK(!MPIX_Comm_get_failed(world, &failed) && failed == MPI_GROUP_EMPTY);
    CHECK_OK(MPIX_Comm_shrink(world, &survivors));
    CHECK(!MPI_Comm_compare(world, survivors, &result) && result == MPI_CONGRUENT);

    MPI_Irecv(&result, 1, MPI_INT, rank, 0, world, &request);
    CHECK(!MPIX_Request_is_complete(request));
    MPI_Ssend(&rank, 1, MPI_INT, rank, 0, world);
    CHECK(MPIX_Request_is_complete(request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Comm_set_errhandler(survivors, MPI_ERRORS_RETURN);
    CHECK_FAILS(MPIX_Comm_revoke(survivors), UNSUPPORTED_OPERATION);
    CHECK_FAILS(MPIX_Send_enqueue(&rank, 1, MPI_INT, 0, 0, survivors), UNSUPPORTED_OPERATION);
    CHECK_FAILS(MPIX_Allreduce_enqueue_c(&rank, &result, 1, MPI_INT, MPI_SUM, survivors),
                UNSUPPORTED_OPERATION);
    return MPI_Finalize();
}
