// Uses each sort of handle, constant and callback that Open MPI's ABI fixes, and what programs lean
// on in Open MPI's behaviour. It passes there too, but for cancelling a null request, which Open
// MPI allows only when it checks no parameters. Prints the name of the library that ran it.
#include "check.h"

#include <mpi.h>
#include <string.h>

#include <mpi-ext.h>

enum { MANY = 300 }; // more than are converted on the stack

static int rank, size, raised;
static MPI_Comm raised_on;

static void test_messages(void) {
    int out[3] = {rank, 7, 8}, in[4], count, done;
    MPI_Request requests[MANY];
    MPI_Status statuses[MANY], status = {.MPI_ERROR = 77};
    for (int i = 0; i < MANY; i++)
        requests[i] = MPI_REQUEST_NULL;
    CHECK(!MPI_Cancel(&requests[0]));
    MPI_Irecv(in, 4, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(out, 3, MPI_INT, (rank + 1) % size, 5, MPI_COMM_WORLD, &requests[MANY - 1]);
    CHECK(MPI_Request_f2c(MPI_Request_c2f(requests[1])) == requests[1]);
    MPI_Waitall(MANY, requests, statuses);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    CHECK(statuses[0].MPI_TAG == MPI_ANY_TAG && statuses[1].MPI_SOURCE == in[0]);
    CHECK(!MPI_Get_count(&statuses[1], MPI_INT, &count) && count == 3);
    CHECK_EQ(statuses[1]._ucount, sizeof out);

    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_SELF, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC && status.MPI_SOURCE == MPI_PROC_NULL);
    MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NULL);

    status = (MPI_Status){.MPI_TAG = 66, .MPI_ERROR = 77};
    MPI_Irecv(in, 1, MPI_INT, 0, 9, MPI_COMM_SELF, &requests[0]);
    CHECK(!MPI_Test(&requests[0], &done, &status) && !done && status.MPI_TAG == 66);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], &status);
    CHECK(!MPI_Test_cancelled(&status, &done) && done && status.MPI_ERROR == 77);

    char room[sizeof out + MPI_BSEND_OVERHEAD];
    MPI_Buffer_attach(room, sizeof room);
    CHECK(!MPI_Bsend(out, 3, MPI_INT, 0, 0, MPI_COMM_SELF));
    MPI_Recv(in, 3, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&(void *){NULL}, &count);
}

static void add_ints(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_INT && *count == 1);
    *(int *)inout += *(int *)in;
}

static void test_collectives(void) {
    int values[size], counts[size], places[size], total = 1;
    MPI_Datatype types[size], garbage = (MPI_Datatype)0x12345678;
    MPI_Op op;
    MPI_Op_create(add_ints, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, op, MPI_COMM_WORLD);
    CHECK(total == size && !MPI_Op_free(&op) && op == MPI_OP_NULL);

    MPI_Gather(&rank, 1, MPI_INT, values, 1, rank ? garbage : MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(rank || values[size - 1] == size - 1);
    for (int i = 0; i < size; i++) {
        values[i] = rank;
        counts[i] = 1;
        places[i] = i * (int)sizeof(int);
        types[i] = MPI_INT;
    }
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, values, counts, places, types, MPI_COMM_WORLD);
    CHECK_EQ(values[size - 1], size - 1);

    MPI_Request request;
    MPIX_Allreduce_init(&rank, &total, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL,
                        &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    CHECK(total == size - 1 && !MPI_Request_free(&request));
}

static void test_leniency(void) {
    int values[size], total = 1;
    memset(values, 0, sizeof values);
    values[rank] = rank + 1;
    MPI_Allgather(&values[rank], 1, MPI_INT, values, 1, MPI_INT, MPI_COMM_WORLD);
    CHECK(values[0] == 1 && values[size - 1] == size);
    MPI_Allreduce(&total, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(total, size);
    unsigned char byte = 2;
    MPI_Allreduce(MPI_IN_PLACE, &byte, 1, MPI_BYTE, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(byte, 2 * size);
}

static MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_free(&type);
    return extent;
}

static void test_datatypes(void) {
    MPI_Datatype type, parts[1];
    int numbers[8], bytes;
    // Blocks of 19, which is the standard ABI's number for the default.
    MPI_Type_create_darray(2, 0, 1, (int[]){50}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){19},
                           (int[]){2}, MPI_ORDER_FORTRAN, MPI_CHAR, &type);
    CHECK(!MPI_Type_size(type, &bytes) && bytes == 31);
    MPI_Type_get_contents(type, 8, 0, 1, numbers, NULL, parts);
    CHECK(numbers[4] == MPI_DISTRIBUTE_CYCLIC && numbers[7] == MPI_ORDER_FORTRAN);
    CHECK(parts[0] == MPI_CHAR);
    MPI_Type_get_envelope(type, &numbers[0], &numbers[1], &numbers[2], &numbers[3]);
    CHECK(numbers[3] == MPI_COMBINER_DARRAY && extent_of(type) == 50);
    CHECK(!MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type) && !MPI_Type_size(type, &bytes));
    CHECK(bytes == 8 && !MPI_Type_size(MPI_2COMPLEX, &bytes) && bytes == 16);

    // Open MPI pads every type to its alignment, after each block.
    MPI_Type_create_hvector(2, 1, 12, MPI_DOUBLE, &type);
    CHECK_EQ(extent_of(type), 24);
    MPI_Type_create_hindexed(2, (int[]){1, 1}, (MPI_Aint[]){0, 5}, MPI_INT, &type);
    CHECK_EQ(extent_of(type), 12);
}

static void test_groups_and_topologies(void) {
    MPI_Group world;
    MPI_Comm comm;
    int result, ranks[2];
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(world, 2, (int[]){MPI_PROC_NULL, 1}, world, ranks);
    CHECK(ranks[0] == MPI_PROC_NULL && ranks[1] == 1 && !MPI_Group_free(&world));
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){0}, 0, &comm);
    CHECK(!MPI_Topo_test(comm, &result) && result == MPI_CART);
    CHECK(!MPI_Comm_compare(comm, MPI_COMM_WORLD, &result) && result == MPI_CONGRUENT);
    CHECK(!MPI_Cart_shift(comm, 0, size, &ranks[0], &ranks[1]) && ranks[1] == MPI_PROC_NULL);
    MPI_Fint number = MPI_Comm_c2f(comm);
    CHECK(number > 2 && number < 1000 && MPI_Comm_f2c(number) == comm);
    MPI_Comm_free(&comm);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &rank, MPI_UNWEIGHTED, 1, &rank,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
    CHECK(!MPI_Dist_graph_neighbors_count(comm, &ranks[0], &ranks[1], &result) && !result);
    MPI_Comm_free(&comm);
    MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_HOST, 0, MPI_INFO_NULL, &comm);
    CHECK(!MPI_Comm_size(comm, &result) && result == size && !MPI_Comm_free(&comm));
}

static void note_error(MPI_Comm *comm, int *code, ...) {
    raised_on = *comm;
    raised = *code;
}

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    CHECK_EQ(key, *(int *)state);
    *(MPI_Comm *)value = comm;
    return MPI_SUCCESS;
}

static void test_callbacks(void) {
    MPI_Comm comm, deleted_from = MPI_COMM_NULL;
    MPI_Errhandler handler;
    int key, found, length, *value;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &key, &key);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &deleted_from);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    CHECK(deleted_from == MPI_COMM_SELF);
    CHECK(!MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, &value, &found) && *value == MPI_PROC_NULL);

    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    CHECK_EQ(MPI_Send(&key, 1, MPI_INT, -3, 0, comm), MPI_ERR_RANK);
    CHECK_EQ(MPI_Recv(&key, 1, MPI_INT, 0, -2, comm, MPI_STATUS_IGNORE), MPI_ERR_TAG);
    CHECK(raised == MPI_ERR_TAG && raised_on == comm);
    char text[MPI_MAX_ERROR_STRING];
    CHECK(!MPI_Error_string(raised, text, &length) && !strncmp(text, "MPI_ERR_TAG: ", 13));
    MPI_Errhandler_free(&handler);

    char name[2 * MPI_MAX_OBJECT_NAME] = {0};
    MPI_Comm_set_name(comm, memset(name, 'n', sizeof name - 1));
    CHECK(!MPI_Comm_get_name(comm, name, &length) && length == MPI_MAX_OBJECT_NAME - 1);
    CHECK(!MPI_Comm_free(&comm) && deleted_from == raised_on);
    CHECK(!MPI_Comm_free_keyval(&key) && key == MPI_KEYVAL_INVALID);
}

static void test_windows_and_files(void) {
    MPI_Win window;
    int *memory, *value, found, mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_Win_allocate(sizeof rank, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    CHECK(!MPI_Win_get_attr(window, MPI_WIN_MODEL, &value, &found) && *value == MPI_WIN_UNIFIED);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &value, &found);
    CHECK_EQ(*value, MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    CHECK_EQ((*memory + 1) % size, rank);
    MPI_Win_unlock(rank, window);
    MPI_Win_free(&window);

    MPI_File file;
    MPI_Offset position;
    MPI_Status status;
    int words[4];
    MPI_File_open(MPI_COMM_WORLD, "words", mode, MPI_INFO_NULL, &file);
    CHECK(!MPI_File_get_amode(file, &found) && found == mode);
    MPI_File_set_size(file, 3 * sizeof *words);
    MPI_File_seek(file, -(int)sizeof *words, MPI_SEEK_END);
    MPI_File_read(file, words, 4, MPI_INT, &status);
    CHECK(!MPI_Get_count(&status, MPI_INT, &found) && found == 1);
    CHECK(!MPI_File_get_position(file, &position) && position == 6 * sizeof *words);
    CHECK(!MPI_File_close(&file) && file == MPI_FILE_NULL);
}

int main(void) {
    int level, count;
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    CHECK(level == MPI_THREAD_FUNNELED && !MPIX_Query_cuda_support());
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    test_messages();
    test_collectives();
    test_leniency();
    test_datatypes();
    test_groups_and_topologies();
    test_callbacks();
    test_windows_and_files();
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &count);
    if (rank == 0)
        puts(version);
    MPI_Finalize();
    return 0;
}
