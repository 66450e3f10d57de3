// ranks: 1 2
// A program's first session may begin after MPI_Finalize.
#include "outcome.h"

int main(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int ranks;
    MPI_Init(NULL, NULL);
    int expected = size_of(MPI_COMM_WORLD);
    MPI_Finalize();
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    CHECK_OK(MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    CHECK_OK(MPI_Allreduce(&(int){1}, &ranks, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(ranks, expected);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}
