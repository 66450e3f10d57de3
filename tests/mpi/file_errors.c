// ranks: 1 3
// Refused paths, misuse and short writes give the standard's classes, on every rank of a collective
// call, and leave the file usable.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "scratch.h"

#define FAILS(call, name) CHECK_EQ(class_of(call), MPI_ERR_##name)

static const MPI_Comm world = MPI_COMM_WORLD;
static const int create = MPI_MODE_CREATE | MPI_MODE_RDWR;
static MPI_Status status;
static int values[1 << 16];

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static int try_open(const char *name, int mode) {
    MPI_File file;
    int code = MPI_File_open(world, name, mode, MPI_INFO_NULL, &file);
    CHECK(file == MPI_FILE_NULL);
    return code;
}

static void refused_paths(void) {
    MPI_File file = open_scratch();
    char text[MPI_MAX_ERROR_STRING], long_name[5000] = {0};
    int length;
    MPI_Error_string(try_open("absent", MPI_MODE_RDONLY), text, &length);
    CHECK(strstr(text, "'absent'") && strstr(text, "No such file"));
    FAILS(try_open("absent/data", create), NO_SUCH_FILE);
    FAILS(try_open(rank == ranks - 1 ? "absent" : "data", MPI_MODE_RDWR), NO_SUCH_FILE);
    FAILS(MPI_File_delete("absent", MPI_INFO_NULL), NO_SUCH_FILE);
    FAILS(try_open("data", create | MPI_MODE_EXCL), FILE_EXISTS);
    FAILS(try_open("data/inner", create), BAD_FILE);
    FAILS(try_open(".", MPI_MODE_RDONLY), BAD_FILE);
    FAILS(try_open("", create), BAD_FILE);
    FAILS(try_open(memset(long_name, 'x', sizeof long_name - 1), create), BAD_FILE);
    FAILS(try_open("data", MPI_MODE_RDONLY | MPI_MODE_CREATE), AMODE);
    FAILS(try_open("data", MPI_MODE_RDONLY | MPI_MODE_RDWR), AMODE);
    if (ranks > 1)
        FAILS(try_open("data", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR), NOT_SAME);

    uid_t user = geteuid(); // root is refused nothing
    CHECK(!chmod("data", 0400) && (user || !seteuid(65534)));
    FAILS(try_open("data", MPI_MODE_WRONLY), ACCESS);
    CHECK(!seteuid(user));
    MPI_File_close(&file);
    FAILS(MPI_File_sync(file), FILE);
}

static int try_view(MPI_File file, MPI_Datatype etype, int second_start) {
    MPI_Datatype pair;
    MPI_Type_indexed(2, (int[]){2, 1}, (int[]){4, second_start}, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    int code = MPI_File_set_view(file, 0, etype, pair, "native", MPI_INFO_NULL);
    MPI_Type_free(&pair);
    return code;
}

static void misuse(void) {
    MPI_File file = open_scratch(), other;
    FAILS(try_view(file, MPI_INT, rank ? 8 : 0), IO);
    FAILS(try_view(file, MPI_INT, 5), IO);
    FAILS(try_view(file, MPI_DOUBLE, 8), TYPE);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "xdr", MPI_INFO_NULL), UNSUPPORTED_DATAREP);
    CHECK(!try_view(file, MPI_INT, 8));
    FAILS(MPI_File_write(file, values, 3, MPI_BYTE, &status), TYPE);
    FAILS(MPI_File_write_at(file, -1, values, 1, MPI_INT, &status), ARG);
    FAILS(MPI_File_write_at(file, INT64_MAX / 2, values, 1, MPI_INT, &status), ARG);
    FAILS(MPI_File_write_at_all(file, rank ? 0 : -1, values, 9, MPI_INT, &status), ARG);
    FAILS(MPI_File_write_ordered(file, values, rank ? 4 : 3, MPI_BYTE, &status), TYPE);
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_CUR), ARG);
    FAILS(MPI_File_set_size(file, -1), ARG);
    FAILS(MPI_File_read_all_end(file, values, &status), IO);
    CHECK(!MPI_File_read_all_begin(file, values, 1, MPI_INT));
    FAILS(MPI_File_read_all_begin(file, values, 1, MPI_INT), IO);
    CHECK(!MPI_File_read_all_end(file, values, &status));

    MPI_File_open(world, "data", MPI_MODE_RDONLY, MPI_INFO_NULL, &other);
    FAILS(MPI_File_write(other, values, 1, MPI_INT, &status), READ_ONLY);
    FAILS(MPI_File_set_size(other, 0), READ_ONLY);
    CHECK(!try_view(other, MPI_INT, 5));
    MPI_File_close(&other);
    MPI_File_open(world, "data", MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, MPI_INFO_NULL, &other);
    FAILS(MPI_File_read_shared(other, values, 1, MPI_INT, &status), ACCESS);
    FAILS(MPI_File_write(other, values, 1, MPI_INT, &status), UNSUPPORTED_OPERATION);
    MPI_File_close(&other);
    MPI_File_close(&file);
}

// The system takes the first part of a write, and refuses the rest. Only the last rank is limited.
static void short_writes(void) {
    int count = sizeof values / sizeof *values, last = rank == ranks - 1;
    struct rlimit before;
    MPI_File file = open_scratch();
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 4L * ranks, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 4L * rank, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    CHECK(!MPI_File_write_all(file, values, count, MPI_INT, &status));

    // The limit binds shared memory too, so it is set once the ranks have all talked.
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    CHECK(!last ||
          !setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof values * ranks - 9, before.rlim_max}));
    FAILS(MPI_File_write_at_all(file, 0, values, count, MPI_INT, &status), IO);
    CHECK(count_of(&status, MPI_INT) < count);
    if (last) {
        FAILS(MPI_File_write_at(file, 0, values, count, MPI_INT, &status), IO);
        CHECK(count_of(&status, MPI_INT) < count);
    }
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK(!MPI_File_write_at_all(file, 0, values, count, MPI_INT, &status));
    CHECK_EQ(count_of(&status, MPI_INT), count);
    MPI_File_close(&file);
}

static void forgive(MPI_File *file, int *code, ...) {
    CHECK(*file == MPI_FILE_NULL);
    FAILS(*code, NO_SUCH_FILE);
    *code = MPI_SUCCESS;
}

static void handler_changes_the_code(void) {
    MPI_Errhandler handler;
    MPI_File_create_errhandler(forgive, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    CHECK_EQ(try_open("absent", MPI_MODE_RDONLY), MPI_SUCCESS);
}

// The first member has been laid out by the time that the second fails.
static void nested_too_deep(void) {
    MPI_Datatype deep = MPI_INT, both;
    for (int depth = 0; depth < 1000; depth++) {
        MPI_Datatype inner = deep;
        MPI_Type_contiguous(1, inner, &deep);
        if (depth)
            MPI_Type_free(&inner);
    }
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, deep},
                           &both);
    MPI_Type_commit(&both);
    MPI_File file = open_scratch();
    FAILS(MPI_File_set_view(file, 0, MPI_INT, both, "external32", MPI_INFO_NULL), TYPE);
    CHECK(!MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL));
    FAILS(MPI_File_write_all(file, values, 1, both, &status), TYPE);
    CHECK(!MPI_File_set_view(file, 0, MPI_INT, both, "native", MPI_INFO_NULL));
    MPI_File_close(&file);
    MPI_Type_free(&both);
    MPI_Type_free(&deep);
}

int main(void) {
    enter_scratch();
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    refused_paths();
    misuse();
    nested_too_deep();
    short_writes();
    handler_changes_the_code();
    return leave_scratch();
}
