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

// A communicator draws on its session's buffer, however it came from the session's groups.
static void test_buffer(void) {
    MPI_Session session = begin(), other = begin();
    MPI_Group world, first;
    MPI_Comm whole, alone;
    MPI_Request flushed;
    static char message[1 << 20], room[sizeof message + MPI_BSEND_OVERHEAD];
    void *address;
    int size, done;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_union(MPI_GROUP_EMPTY, world, &first);
    MPI_Comm_create_from_group(first, "buffered", MPI_INFO_NULL, MPI_ERRORS_RETURN, &whole);
    MPI_Comm_split(whole, rank_in(whole), 0, &alone);
    CHECK_OK(MPI_Session_attach_buffer(other, MPI_BUFFER_AUTOMATIC, 0));
    CHECK_FAILS(MPI_Bsend(message, sizeof message, MPI_CHAR, 0, 0, alone), BUFFER);
    CHECK_OK(MPI_Session_attach_buffer(session, room, sizeof room));
    CHECK_OK(MPI_Bsend(message, sizeof message, MPI_CHAR, 0, 0, alone));
    CHECK_OK(MPI_Session_iflush_buffer(session, &flushed));
    CHECK_OK(MPI_Recv(message, sizeof message, MPI_CHAR, 0, 0, alone, MPI_STATUS_IGNORE));
    CHECK_OK(MPI_Session_flush_buffer(session));
    CHECK(!MPI_Test(&flushed, &done, MPI_STATUS_IGNORE) && done);
    CHECK_OK(MPI_Session_detach_buffer(session, &address, &size));
    CHECK(address == room && size == sizeof room);
    MPI_Comm_free(&alone);
    MPI_Comm_free(&whole);
    MPI_Group_free(&first);
    MPI_Group_free(&world);
    CHECK(!MPI_Session_finalize(&other) && !MPI_Session_finalize(&session));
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

    test_buffer();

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
