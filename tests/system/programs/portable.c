// Uses each sort of constant, handle and callback that an ABI fixes, in ways that any MPI must
// accept. Prints the name of the library that ran it.
#include <stdio.h>

#include "mpi/outcome.h"

static int rank, size, raised;

static void test_messages(void) {
    int next = (rank + 1) % size, out[3] = {rank, 7, 8}, in[4], count;
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Irecv(in, 4, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Ibsend(out, 3, MPI_INT, next, 5, MPI_COMM_WORLD, &requests[2]);
    MPI_Waitall(3, requests, statuses);
    CHECK(statuses[0].MPI_SOURCE == MPI_ANY_SOURCE && statuses[0].MPI_TAG == MPI_ANY_TAG);
    CHECK(statuses[1].MPI_SOURCE == in[0] && statuses[1].MPI_TAG == 5);
    CHECK(!MPI_Get_count(&statuses[1], MPI_INT, &count) && count == 3);
    CHECK(!MPI_Get_count(&statuses[1], MPI_DOUBLE, &count) && count == MPI_UNDEFINED);
    CHECK(!MPI_Status_set_tag(statuses, 9) && !MPI_Status_get_tag(statuses, &count) && count == 9);
    CHECK(!MPI_Status_get_source(&statuses[1], &count) && count == in[0]);
    void *address;
    CHECK(!MPI_Buffer_detach(&address, &count) && address == MPI_BUFFER_AUTOMATIC);
    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_SELF, &message, statuses);
    CHECK(message == MPI_MESSAGE_NO_PROC && statuses->MPI_SOURCE == MPI_PROC_NULL);
}

static void add_ends(void *in, void *inout, int *count, MPI_Datatype *type) {
    int integers, addresses, types, combiner;
    MPI_Type_get_envelope(*type, &integers, &addresses, &types, &combiner);
    CHECK_EQ(combiner, MPI_COMBINER_VECTOR);
    for (int index = 0; index < 3 * *count; index++)
        if (index % 3 != 1)
            ((int *)inout)[index] += ((int *)in)[index];
}

static void test_reductions(void) {
    int values[3] = {1, -1, rank}, pair[2] = {-rank, rank};
    MPI_Datatype ends;
    MPI_Op op;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Op_create(add_ends, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, values, 1, ends, op, MPI_COMM_WORLD);
    CHECK(values[0] == size && values[1] == -1 && values[2] == size * (size - 1) / 2);
    MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INT, MPI_MINLOC, MPI_COMM_WORLD);
    CHECK_EQ(pair[1], size - 1);
    CHECK(!MPI_Op_free(&op) && op == MPI_OP_NULL);
    CHECK(!MPI_Type_free(&ends) && ends == MPI_DATATYPE_NULL);
}

static void note_error(MPI_Comm *comm, int *code, ...) {
    CHECK_EQ(size_of(*comm), size);
    raised = class_of(*code);
}

static void test_communicators(void) {
    MPI_Comm graph, copy;
    MPI_Errhandler handler;
    int key, found, result, *value, in, out;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &rank, MPI_UNWEIGHTED, 1, &rank,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(graph, key, &rank);
    MPI_Comm_dup(graph, &copy);
    CHECK(!MPI_Comm_get_attr(copy, key, &value, &found) && found && value == &rank);
    CHECK(!MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &value, &found) && *value >= 32767);
    CHECK(!MPI_Topo_test(copy, &result) && result == MPI_DIST_GRAPH);
    CHECK(!MPI_Dist_graph_neighbors_count(copy, &in, &out, &found) && in == 1 && !found);
    CHECK(!MPI_Comm_compare(graph, copy, &result) && result == MPI_CONGRUENT);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(copy)) == copy);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(copy, handler);
    MPI_Comm_call_errhandler(copy, MPI_ERR_ROOT);
    CHECK_EQ(raised, MPI_ERR_ROOT);
    MPI_Errhandler_free(&handler);
    MPI_Comm_free(&graph);
    CHECK(!MPI_Comm_free(&copy) && copy == MPI_COMM_NULL);
}

static void test_windows(void) {
    MPI_Win window;
    int *counter, *flavour, found, before;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &window);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &flavour, &found);
    CHECK(found && *flavour == MPI_WIN_FLAVOR_ALLOCATE);
    *counter = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Fetch_and_op(&(int){1}, &before, MPI_INT, 0, 0, MPI_SUM, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQ(*counter, rank ? 0 : size);
    CHECK(!MPI_Win_free(&window) && window == MPI_WIN_NULL);
}

static void test_files(void) {
    MPI_File file;
    MPI_Offset position;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_FAILS(MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                NO_SUCH_FILE);
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "ranks", mode, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT32_T, MPI_STATUS_IGNORE));
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_OK(MPI_File_seek(file, -1, MPI_SEEK_END));
    CHECK(!MPI_File_get_position(file, &position) && position == 4 * size - 1);
    CHECK(!MPI_File_close(&file) && file == MPI_FILE_NULL);
}

int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int level, length;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
    CHECK_EQ(level, MPI_THREAD_SERIALIZED);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    test_messages();
    test_reductions();
    test_communicators();
    test_windows();
    test_files();
    MPI_Get_library_version(version, &length);
    if (!rank)
        puts(version);
    return MPI_Finalize();
}
