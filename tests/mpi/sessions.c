// Sessions before, beside and after MPI_Init, and one after another.
// ranks: 1 3
#include "outcome.h"

static MPI_Session begin(void) {
    MPI_Session session;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    return session;
}

static void use_and_end(MPI_Session session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info info;
    char name[MPI_MAX_PSET_NAME_LEN], size[16];
    int count, total;
    CHECK(!MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count) && count == 2);
    for (int index = 0; index < count; index++) {
        CHECK_OK(
            MPI_Session_get_nth_pset(session, MPI_INFO_NULL, index, &(int){sizeof name}, name));
        CHECK_OK(MPI_Group_from_session_pset(session, name, &group));
        CHECK_OK(
            MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
        CHECK_OK(MPI_Allreduce(&(int){1}, &total, 1, MPI_INT, MPI_SUM, comm));
        CHECK_EQ(total, strcmp(name, "mpi://SELF") ? size_of(comm) : 1);
        snprintf(size, sizeof size, "%d", total);
        CHECK(!MPI_Session_get_pset_info(session, name, &info) &&
              info_says(info, "mpi_size", size));
        CHECK_FAILS(MPI_Comm_rank(comm, NULL), ARG);
        MPI_Group_free(&group);
        MPI_Comm_free(&comm);
    }
    CHECK_FAILS(MPI_Group_from_session_pset(session, "mpi://NOWHERE", &group), ARG);
    CHECK_FAILS(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &count, name), ARG);
    CHECK(!MPI_Session_finalize(&session) && session == MPI_SESSION_NULL);
}

int main(void) {
    MPI_Info info, used;
    MPI_Session session;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "several");
    CHECK_FAILS(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), ARG);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED");
    CHECK_OK(MPI_Session_init(info, MPI_ERRORS_RETURN, &session));
    MPI_Info_free(&info);
    CHECK_OK(MPI_Session_get_info(session, &used));
    CHECK(info_says(used, "thread_level", "MPI_THREAD_SERIALIZED"));
    use_and_end(session);

    session = begin();
    MPI_Init(NULL, NULL);
    use_and_end(begin());
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_FAILS(MPI_Session_finalize(&(MPI_Session){MPI_SESSION_NULL}), SESSION);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    MPI_Finalize();
    use_and_end(session);
    use_and_end(begin());
    return 0;
}
