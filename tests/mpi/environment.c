// Start and end, info objects, attributes, error codes and error handlers.
// ranks: 2
#include "outcome.h"

static int state_is(int initialized, int finalized) {
    int first, second;
    return !MPI_Initialized(&first) && !MPI_Finalized(&second) && first == initialized &&
           second == finalized;
}

static void test_info(void) {
    MPI_Info info, copy;
    char text[MPI_MAX_INFO_VAL + 2] = "";
    int number, found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "a", "1");
    MPI_Info_set(info, "b", "2");
    MPI_Info_set(info, "c", "three");
    MPI_Info_set(info, "b", "two");
    MPI_Info_dup(info, &copy);
    CHECK_OK(MPI_Info_delete(info, "a"));
    CHECK(!MPI_Info_get_nkeys(info, &number) && number == 2);
    CHECK(!MPI_Info_get_nthkey(info, 1, text) && !strcmp(text, "c"));
    CHECK(!MPI_Info_get(info, "c", 2, text, &found) && found && !strcmp(text, "th"));
    CHECK(!MPI_Info_get_valuelen(info, "c", &number, &found) && found && number == 5);
    number = 0;
    CHECK(!MPI_Info_get_string(info, "c", &number, NULL, &found) && found && number == 6);
    CHECK_FAILS(MPI_Info_delete(info, "a"), INFO_NOKEY);
    CHECK_FAILS(MPI_Info_get_nthkey(info, 2, text), ARG);
    CHECK_FAILS(MPI_Info_set(info, "", "x"), INFO_KEY);
    memset(text, 'x', sizeof text - 1);
    CHECK_FAILS(MPI_Info_set(info, text, "x"), INFO_KEY);
    CHECK_FAILS(MPI_Info_set(info, "x", text), INFO_VALUE);
    CHECK(info_says(info, "b", "two") && info_says(copy, "a", "1"));
    CHECK_FAILS(MPI_Info_set(info, "x", "stale"), INFO);
    CHECK(!MPI_Info_dup(MPI_INFO_ENV, &info) && info_says(info, "maxprocs", "2"));
}

static char deleted[16];
static int refusal;

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)state;
    CHECK(size_of(comm) > 0 && state_is(1, 0));
    if (!refusal)
        strncat(deleted, value, 2);
    return refusal;
}

static int copy_next(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    (void)comm, (void)key, (void)state;
    *(char **)copy = (char *)value + 1;
    *keep = 1;
    return refusal;
}

static void test_attributes(void) {
    int copied, dropped, for_types, found, *bound;
    char *value;
    MPI_Comm comm, copy;
    MPI_Comm_create_keyval(copy_next, note_deletion, &copied, NULL);
    MPI_Keyval_create(MPI_NULL_COPY_FN, note_deletion, &dropped, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK_OK(MPI_Comm_set_attr(comm, copied, "a"));
    CHECK_OK(MPI_Comm_set_attr(comm, copied, "bc"));
    CHECK_OK(MPI_Attr_put(comm, dropped, "d"));
    refusal = 77;
    CHECK_EQ(MPI_Comm_dup(comm, &copy), 77);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_EQ(MPI_Comm_free(&comm), 77);
    refusal = 0;
    CHECK_OK(MPI_Comm_dup(comm, &copy));
    CHECK(!MPI_Comm_get_attr(copy, copied, &value, &found) && found && !strcmp(value, "c"));
    CHECK(!MPI_Comm_get_attr(copy, dropped, &value, &found) && !found);
    int stale = copied;
    CHECK(!MPI_Comm_free_keyval(&copied) && copied == MPI_KEYVAL_INVALID);
    CHECK_OK(MPI_Comm_free_keyval(&(int){stale}));
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    CHECK(!strcmp(deleted, "adbcc"));
    CHECK_FAILS(MPI_Comm_set_attr(MPI_COMM_WORLD, stale, ""), KEYVAL);

    MPI_Datatype type;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &for_types, NULL);
    CHECK_OK(MPI_Type_set_attr(MPI_INT, for_types, deleted));
    MPI_Type_dup(MPI_INT, &type);
    CHECK(!MPI_Type_get_attr(type, for_types, &value, &found) && found && value == deleted);
    MPI_Type_free(&type);
    CHECK_FAILS(MPI_Comm_set_attr(MPI_COMM_WORLD, for_types, ""), KEYVAL);
    CHECK_FAILS(MPI_Comm_delete_attr(MPI_COMM_WORLD, MPI_TAG_UB), KEYVAL);
    CHECK(!MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found) && *bound == INT32_MAX);

    *deleted = '\0';
    MPI_Comm_set_attr(MPI_COMM_WORLD, dropped, "w");
    MPI_Comm_set_attr(MPI_COMM_SELF, dropped, "s");
}

static int says(int code, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_EQ(length, strlen(text));
    return strstr(text, part) != NULL;
}

static void test_codes(void) {
    int class, code = MPI_Send(&class, 1, MPI_INT, 5, 0, MPI_COMM_WORLD), *last, found;
    CHECK(says(code, rank_in(MPI_COMM_WORLD) ? "rank 1: MPI_Send" : "rank 0: MPI_Send"));
    CHECK(says(code, "dest is 5, but the ranks are 0 to 1"));
    for (int later = 0; later < 1000; later++)
        CHECK(MPI_Send(&class, 1, MPI_INT, 0, -7, MPI_COMM_WORLD) <= MPI_ERR_LASTCODE);
    CHECK(class_of(code) == MPI_ERR_RANK && says(code, "bad rank"));

    CHECK_OK(MPI_Add_error_class(&class));
    CHECK_OK(MPI_Add_error_code(class, &code));
    CHECK_OK(MPI_Add_error_string(code, "the mesh is tangled"));
    CHECK(class_of(code) == class && says(code, "tangled"));
    CHECK(!MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &found) && *last == class);
    CHECK_FAILS(MPI_Add_error_string(MPI_ERR_ARG, "mine"), ARG);
    CHECK_FAILS(MPI_Remove_error_class(class), ARG);
    CHECK_FAILS(MPI_Remove_error_code(code), ARG);
    CHECK_OK(MPI_Remove_error_string(code));
    CHECK_OK(MPI_Remove_error_code(code));
    CHECK_OK(MPI_Remove_error_class(class));
    CHECK_EQ(*last, MPI_ERR_LASTCODE);
}

static MPI_Comm raised_on;
static int raised;

static void note_error(MPI_Comm *comm, int *code, ...) {
    raised_on = *comm;
    raised = class_of(*code);
}

static void test_handlers(void) {
    MPI_Errhandler handler, same;
    MPI_Comm comm, child;
    MPI_Request request;
    int pair[2] = {0}, first, me = rank_in(MPI_COMM_WORLD);
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Comm_split(comm, 0, 0, &child);
    CHECK(!MPI_Comm_get_errhandler(child, &same) && same == handler);
    CHECK_FAILS(MPI_File_set_errhandler(MPI_FILE_NULL, handler), ARG);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    MPI_Errhandler_free(&same);

    CHECK_FAILS(MPI_Send(pair, -1, MPI_INT, 0, 0, child), COUNT);
    CHECK(raised_on == child && raised == MPI_ERR_COUNT);
    CHECK_FAILS(MPI_Barrier(MPI_COMM_NULL), COMM);
    CHECK(raised_on == MPI_COMM_SELF && raised == MPI_ERR_COMM);
    MPI_Irecv(&first, 1, MPI_INT, me, 0, child, &request);
    MPI_Send(pair, 2, MPI_INT, me, 0, child);
    CHECK_FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), TRUNCATE);
    CHECK(raised_on == child && raised == MPI_ERR_TRUNCATE);
    CHECK_OK(MPI_Comm_call_errhandler(comm, MPI_ERR_IO));
    CHECK(raised_on == comm && raised == MPI_ERR_IO);
    MPI_Comm_free(&child);
    MPI_Comm_free(&comm);
}

static void test_memory(void) {
    MPI_Info info;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    CHECK(!MPI_Alloc_mem(10, info, &memory) && (uintptr_t)memory % 65536 == 0);
    CHECK_OK(MPI_Free_mem(memory));
    CHECK_FAILS(MPI_Alloc_mem(-1, info, &memory), ARG);
    MPI_Info_free(&info);
}

int main(int count, char **arguments) {
    int level;
    CHECK(state_is(0, 0) && says(MPI_ERR_TRUNCATE, "truncated"));
    MPI_Init_thread(&count, &arguments, MPI_THREAD_FUNNELED, &level);
    CHECK(state_is(1, 0) && level == MPI_THREAD_FUNNELED);
    CHECK(!MPI_Is_thread_main(&level) && level);
    double start = MPI_Wtime();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
#ifndef MPI_ABI
    CHECK_FAILS(MPI_Comm_size(MPI_COMM_SELF, NULL), ARG);
#endif
    CHECK_FAILS(MPI_Init(NULL, NULL), OTHER);
    test_info();
    test_attributes();
    test_codes();
    test_memory();
    test_handlers();
    CHECK(MPI_Wtime() > start && MPI_Wtick() > 0);
    CHECK_OK(MPI_Finalize());
    CHECK(state_is(1, 1) && !strcmp(deleted, "sw"));
    return 0;
}
