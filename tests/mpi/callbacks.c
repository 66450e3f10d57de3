// ranks: 1 3
// Every kind of callback calls MPI on its own object, and frees it. A sanitized build sees the
// rest.
#pragma GCC diagnostic ignored "-Wunused-parameter" // MPI dictates them
#include <stdbool.h>

#include "outcome.h"

static int calls;

// Attributes.

typedef enum {
    DELETE_ITSELF,
    DELETE_AND_FREE_KEY,
    REPLACE_ITSELF,
    FREE_OBJECT,
    MISCHIEFS
} mischief;
static mischief chosen;
static int plain_key, wild_key;

static int misbehave(MPI_Comm comm, int key) {
    if (calls++)
        return MPI_SUCCESS;
    if (chosen == FREE_OBJECT)
        return MPI_Comm_free(&comm);
    if (chosen == REPLACE_ITSELF)
        return MPI_Comm_set_attr(comm, key, &chosen);
    CHECK_OK(MPI_Comm_delete_attr(comm, key));
    return chosen == DELETE_AND_FREE_KEY ? MPI_Comm_free_keyval(&wild_key) : MPI_SUCCESS;
}

static int wild_copy(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    *(void **)copy = &calls;
    *keep = true;
    return misbehave(comm, key);
}

static int wild_delete(MPI_Comm comm, int key, void *value, void *state) {
    return misbehave(comm, key);
}

static MPI_Comm comm_with_attributes(MPI_Comm_copy_attr_function *copy,
                                     MPI_Comm_delete_attr_function *discard) {
    MPI_Comm comm;
    calls = 0;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_keyval(copy, discard, &wild_key, NULL);
    MPI_Comm_set_attr(comm, plain_key, &plain_key);
    MPI_Comm_set_attr(comm, wild_key, NULL);
    return comm;
}

static bool has(MPI_Comm comm, int key) {
    void *value;
    int found;
    CHECK_OK(MPI_Comm_get_attr(comm, key, &value, &found));
    return found;
}

static void clean_up(MPI_Comm comm) {
    CHECK(calls > 0);
    if (comm != MPI_COMM_NULL)
        CHECK_EQ(class_of(MPI_Comm_free(&comm)), chosen == FREE_OBJECT ? MPI_ERR_COMM : 0);
    if (wild_key != MPI_KEYVAL_INVALID)
        CHECK_OK(MPI_Comm_free_keyval(&wild_key));
}

static void test_copying(bool blocking) {
    MPI_Comm comm = comm_with_attributes(wild_copy, MPI_COMM_NULL_DELETE_FN), copy;
    MPI_Request request = MPI_REQUEST_NULL;
    int key = wild_key;
    CHECK_OK(blocking ? MPI_Comm_dup(comm, &copy) : MPI_Comm_idup(comm, &copy, &request));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(has(copy, key));
    CHECK_EQ(has(copy, plain_key), chosen != FREE_OBJECT);
    CHECK_OK(MPI_Barrier(copy));
    CHECK_OK(MPI_Comm_free(&copy));
    clean_up(comm);
}

static void test_deleting(void) {
    MPI_Comm comm = comm_with_attributes(MPI_COMM_NULL_COPY_FN, wild_delete);
    CHECK_OK(MPI_Comm_delete_attr(comm, wild_key));
    CHECK_EQ(calls, 1);
    clean_up(comm);
    comm = comm_with_attributes(MPI_COMM_NULL_COPY_FN, wild_delete);
    CHECK_OK(MPI_Comm_set_attr(comm, wild_key, NULL));
    clean_up(comm);
    comm = comm_with_attributes(MPI_COMM_NULL_COPY_FN, wild_delete);
    CHECK_OK(MPI_Comm_free(&comm));
    clean_up(comm);
    comm = comm_with_attributes(MPI_COMM_NULL_COPY_FN, wild_delete);
    CHECK_OK(MPI_Comm_disconnect(&comm));
    clean_up(comm);
}

static int free_type(MPI_Datatype type, int key, void *value, void *state) {
    calls++;
    return MPI_Type_free(&type);
}

static int free_old_type(MPI_Datatype type, int key, void *state, void *value, void *copy,
                         int *keep) {
    *keep = false;
    return free_type(type, key, value, state);
}

static int free_window(MPI_Win win, int key, void *value, void *state) {
    calls++;
    return MPI_Win_free(&win);
}

static MPI_Datatype new_pair(void) {
    MPI_Datatype type;
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void test_types_and_windows(void) {
    int on_delete, on_copy, on_window;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, free_type, &on_delete, NULL);
    MPI_Type_create_keyval(free_old_type, MPI_TYPE_NULL_DELETE_FN, &on_copy, NULL);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, free_window, &on_window, NULL);
    calls = 0;
    for (int freeing = 0; freeing < 2; freeing++) {
        MPI_Datatype type = new_pair();
        MPI_Type_set_attr(type, on_delete, NULL);
        CHECK_OK(freeing ? MPI_Type_free(&type) : MPI_Type_delete_attr(type, on_delete));
        MPI_Win win;
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        MPI_Win_set_attr(win, on_window, NULL);
        CHECK_OK(freeing ? MPI_Win_free(&win) : MPI_Win_delete_attr(win, on_window));
    }
    MPI_Datatype type = new_pair(), copy;
    MPI_Type_set_attr(type, on_copy, NULL);
    CHECK_OK(MPI_Type_dup(type, &copy));
    CHECK_OK(MPI_Type_free(&copy));
    CHECK_EQ(calls, 5);
    MPI_Type_free_keyval(&on_delete);
    MPI_Type_free_keyval(&on_copy);
    MPI_Win_free_keyval(&on_window);
}

// Error handlers.

static void free_comm_on_error(MPI_Comm *comm, int *code, ...) {
    calls++;
    CHECK_OK(MPI_Comm_set_errhandler(*comm, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_free(comm));
}

static void test_error_handlers(void) {
    calls = 0;
    for (int way = 0; way < 3; way++) {
        MPI_Comm comm;
        MPI_Errhandler handler;
        MPI_Request request;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_create_errhandler(free_comm_on_error, &handler);
        MPI_Comm_set_errhandler(comm, handler);
        MPI_Errhandler_free(&handler);
        if (way == 0) {
            CHECK_FAILS(MPI_Send(NULL, 0, MPI_INT, 5, 0, comm), RANK);
        } else if (way == 1) {
            CHECK_OK(MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER));
        } else {
            MPI_Irecv(NULL, 0, MPI_INT, 0, 0, comm, &request);
            MPI_Send(&way, 1, MPI_INT, 0, 0, comm);
            CHECK_FAILS(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), IN_STATUS);
        }
    }
    CHECK_EQ(calls, 3);
}

// Generalized requests.

typedef enum { IN_QUERY, IN_FREE, IN_CANCEL, PLACES } place;

typedef struct {
    MPI_Request request;
    place where;
    bool waits;
    int frees;
} operation;

static int end_request(operation *own, place here) {
    MPI_Request request = own->request;
    if (here != own->where)
        return MPI_SUCCESS;
    return own->waits ? MPI_Wait(&request, MPI_STATUS_IGNORE) : MPI_Request_free(&request);
}

static int on_query(void *state, MPI_Status *status) {
    return end_request(state, IN_QUERY);
}

static int on_free(void *state) {
    ((operation *)state)->frees++;
    return end_request(state, IN_FREE);
}

static int on_cancel(void *state, int complete) {
    return end_request(state, IN_CANCEL);
}

static void test_generalized(place where, bool waits) {
    operation own = {.where = where, .waits = waits};
    MPI_Grequest_start(on_query, on_free, on_cancel, &own, &own.request);
    MPI_Grequest_complete(own.request);
    MPI_Request request = own.request, later[2];
    CHECK_OK(where == IN_CANCEL ? MPI_Cancel(&request) : MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(own.frees, 1);
    // A request that went back to the pool twice would now be given out twice.
    for (int i = 0; i < 2; i++)
        MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &later[i]);
    CHECK(later[0] != later[1]);
    for (int i = 0; i < 2; i++)
        CHECK_OK(MPI_Request_free(&later[i]));
}

// Operations.

static MPI_Op own_op;
static MPI_Datatype own_type;
static MPI_Comm own_comm;

static void free_all(void) {
    if (own_op == MPI_OP_NULL)
        return;
    CHECK_OK(MPI_Op_free(&own_op));
    CHECK_OK(MPI_Type_free(&own_type));
    CHECK_OK(MPI_Comm_free(&own_comm));
}

static void add_and_free(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes;
    CHECK_OK(MPI_Type_size(*type, &bytes));
    for (int i = 0; i < *count * bytes / (int)sizeof(int); i++)
        ((int *)inout)[i] += ((int *)in)[i];
    free_all();
}

static void test_operations(void) {
    enum { PAIRS = 40000 };
    static int ones[2 * PAIRS], sums[2 * PAIRS];
    for (int way = 0; way < 3; way++) {
        MPI_Request request = MPI_REQUEST_NULL;
        for (int i = 0; i < 2 * PAIRS; i++)
            ones[i] = sums[i] = 1;
        MPI_Op_create(add_and_free, false, &own_op);
        MPI_Comm_dup(MPI_COMM_WORLD, &own_comm);
        own_type = new_pair();
        if (way == 0)
            CHECK_OK(MPI_Reduce_local(ones, sums, PAIRS, own_type, own_op));
        else if (way == 1)
            CHECK_OK(MPI_Allreduce(ones, sums, PAIRS, own_type, own_op, own_comm));
        else
            CHECK_OK(MPI_Iallreduce(ones, sums, PAIRS, own_type, own_op, own_comm, &request));
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(sums[2 * PAIRS - 1], way ? size_of(MPI_COMM_WORLD) : 2);
        free_all();
    }
}

// Representations of data.

static MPI_File own_file;

static int extent_and_free(MPI_Datatype type, MPI_Aint *extent, void *state) {
    CHECK_FAILS(MPI_File_close(&own_file), FILE_IN_USE);
    *extent = sizeof(int);
    return own_type == MPI_DATATYPE_NULL ? MPI_SUCCESS : MPI_Type_free(&own_type);
}

static int convert(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                   void *state) {
    CHECK_OK(MPI_Type_size(type, &calls));
    CHECK_FAILS(MPI_File_set_view(own_file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                FILE_IN_USE);
    memcpy(stored, memory, count * sizeof(int));
    return MPI_SUCCESS;
}

static void test_representations(void) {
    MPI_Aint extent;
    MPI_Register_datarep("wild", MPI_CONVERSION_FN_NULL, convert, extent_and_free, NULL);
    CHECK_OK(MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &own_file));
    own_type = new_pair();
    CHECK_OK(MPI_File_set_view(own_file, 0, MPI_INT, own_type, "wild", MPI_INFO_NULL));
    own_type = new_pair();
    CHECK_OK(MPI_File_get_type_extent(own_file, own_type, &extent));
    CHECK_EQ(extent, 8);
    own_type = new_pair();
    calls = 0;
    CHECK_OK(MPI_File_write(own_file, (int[]){1, 2}, 1, own_type, MPI_STATUS_IGNORE));
    CHECK_EQ(calls, 8);
    CHECK_OK(MPI_File_close(&own_file));
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &plain_key, NULL);
    for (chosen = 0; chosen < MISCHIEFS; chosen++) {
        test_copying(true);
        test_copying(false);
        test_deleting();
    }
    MPI_Comm_free_keyval(&plain_key);
    test_types_and_windows();
    test_error_handlers();
    for (place where = 0; where < PLACES; where++) {
        test_generalized(where, false);
        test_generalized(where, true);
    }
    test_operations();
    test_representations();
    return MPI_Finalize();
}
