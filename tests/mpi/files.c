// ranks: 1 2 4
// Files as a whole, the shared pointer, consistency, and representations.
#include <string.h>
#include <unistd.h>

#include "scratch.h"

static const MPI_Comm world = MPI_COMM_WORLD;

static MPI_Offset size_of(MPI_File file) {
    MPI_Offset size;
    MPI_File_get_size(file, &size);
    return size;
}

// Collective, so that no rank moves the pointer while another looks.
static void check_shared(MPI_File file, MPI_Offset expected) {
    MPI_Offset position;
    MPI_Barrier(world);
    MPI_File_get_position_shared(file, &position);
    CHECK_EQ(position, expected);
    MPI_Barrier(world);
}

static void check_hint(MPI_File file, const char *key, const char *expected) {
    char value[64];
    int length = sizeof value, found;
    MPI_Info info;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK(found && !strcmp(value, expected));
    MPI_Info_free(&info);
}

static void sizes_and_hints(void) {
    MPI_File file = open_scratch();
    MPI_File_preallocate(file, 5000);
    MPI_File_preallocate(file, 100);
    CHECK_EQ(size_of(file), 5000);
    MPI_File_set_size(file, 10);
    CHECK_EQ(size_of(file), 10);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "65536");
    MPI_Info_set(info, "cb_nodes", "many");
    MPI_File_set_info(file, info);
    MPI_Info_free(&info);
    check_hint(file, "cb_buffer_size", "65536");
    check_hint(file, "cb_nodes", (char[]){'0' + ranks, 0});
    check_hint(file, "filename", "data");

    MPI_File appended;
    MPI_Offset position;
    MPI_File_open(world, "ufs:data", MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL, &appended);
    MPI_File_get_position(appended, &position);
    CHECK_EQ(position, 10);
    check_shared(appended, 10);
    MPI_File_close(&appended);

    CHECK(!chdir("/")); // the file is deleted from where it was opened
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL && !chdir(scratch) && access("data", F_OK));
    MPI_Barrier(world);
}

static void far_offsets(void) {
    MPI_File file = open_scratch();
    MPI_Datatype column;
    MPI_Type_vector(1 << 30, 1, ranks, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_File_set_view(file, 4L * rank, MPI_INT, column, "native", MPI_INFO_NULL);
    MPI_Type_free(&column);
    int out[100], in[100];
    for (int i = 0; i < 100; i++)
        out[i] = i * ranks + rank;
    MPI_File_write_at_all(file, (1 << 30) - 100, out, 100, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(size_of(file), (4LL << 30) * ranks);
    MPI_File_set_view(file, ((4LL << 30) - 400) * ranks, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read(file, in, 100, MPI_INT, MPI_STATUS_IGNORE);
    for (int i = 0; i < 100; i++)
        CHECK_EQ(in[i], i);
    MPI_File_close(&file);
}

// Every record is written once, after its rank's earlier ones, and is read once.
static void shared_pointer(void) {
    enum { RECORDS = 50 };
    MPI_File file = open_scratch();
    MPI_File_set_view(file, 3, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_Request request;
    for (int i = 0; i < RECORDS; i += 2) {
        MPI_File_write_shared(file, (int[]){rank, i}, 2, MPI_INT, MPI_STATUS_IGNORE);
        int record[] = {rank, i + 1};
        MPI_File_iwrite_shared(file, record, 2, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    check_shared(file, 2L * RECORDS * ranks);
    int record[2], next[4] = {0}, sum = 0;
    for (int i = 0; i < RECORDS * ranks; i++) {
        MPI_File_read_at(file, 2L * i, record, 2, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_EQ(record[1], next[record[0]]++);
    }
    MPI_File_seek_shared(file, -2L * RECORDS * ranks, MPI_SEEK_END);
    for (int i = 0; i < RECORDS; i++) {
        MPI_File_read_shared(file, record, 2, MPI_INT, MPI_STATUS_IGNORE);
        sum += record[0] * RECORDS + record[1];
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, world);
    CHECK_EQ(sum, RECORDS * ranks * (RECORDS * ranks - 1) / 2);
    MPI_File_close(&file);
}

// Rank r writes r letters. The second view starts where the first left off.
static void sequential_in_order(void) {
    MPI_File file;
    MPI_Status status;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL;
    int total = ranks * (ranks - 1) / 2;
    char letters[4], text[16] = {0};
    MPI_File_open(world, "log", mode, MPI_INFO_NULL, &file);
    MPI_File_write_ordered(file, memset(letters, 'a' + rank, 4), rank, MPI_CHAR, &status);
    check_shared(file, total);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL);
    check_shared(file, 0);
    MPI_File_write_ordered_begin(file, letters, 1, MPI_CHAR);
    MPI_File_write_ordered_end(file, letters, &status);
    CHECK_EQ(count_of(&status, MPI_CHAR), 1);
    MPI_File_close(&file);

    MPI_File_open(world, "log", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_read(file, text, sizeof text, MPI_CHAR, &status);
    CHECK_EQ(count_of(&status, MPI_CHAR), total + ranks);
    CHECK(!strncmp(text, "bccddd", total) && !strncmp(text + total, "abcd", ranks));
    MPI_File_seek_shared(file, total, MPI_SEEK_CUR);
    MPI_File_read_ordered(file, text, 1, MPI_CHAR, &status);
    CHECK_EQ(*text, 'a' + rank);
    MPI_File_close(&file);
}

static void view_every(MPI_File file, int first, int pitch) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 4L * pitch, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 4L * first, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
}

// All ranks write the same places, each with a system call of its own, and none sees a mixture.
static void atomic_mode(void) {
    enum { COUNT = 200 };
    MPI_File file = open_scratch();
    int values[COUNT], flag;
    view_every(file, 0, 2000);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &flag);
    CHECK(flag);
    for (int round = 0; round < 60; round++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = round * ranks + rank;
        MPI_File_write_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(values[i], values[0]);
    }
    MPI_File_close(&file);
}

// Each rank has its own handle, and rewrites stretches that hold the others' ints. Rank 0 writes
// its own one at a time.
static void sieving_keeps_neighbours(void) {
    enum { COUNT = 20000, SINGLE = 50 };
    static int values[COUNT];
    MPI_File shared = open_scratch(), file;
    MPI_File_open(MPI_COMM_SELF, "data", MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    view_every(file, rank, ranks);
    int count = rank ? COUNT : SINGLE, step = rank ? COUNT : 1;
    for (int round = 1; round <= 50; round++) {
        for (int i = 0; i < count; i++)
            values[i] = round;
        for (int i = 0; i < count; i += step)
            MPI_File_write_at(file, i, values, step, MPI_INT, MPI_STATUS_IGNORE);
        MPI_Barrier(world);
        MPI_File_read_at(file, 0, values, count, MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            CHECK_EQ(values[i], round);
    }
    MPI_File_close(&file);
    MPI_File_close(&shared);
}

static void check_bytes(MPI_File file, const char *expected, int length) {
    char bytes[64];
    MPI_Status status;
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(file, bytes, sizeof bytes, MPI_BYTE, &status);
    CHECK_EQ(count_of(&status, MPI_BYTE), length);
    CHECK(!memcmp(bytes, expected, length));
}

// A long has four bytes there, so the filetype's stride shrinks too.
static void external32(void) {
    MPI_File file = open_scratch();
    MPI_Datatype alternate, etype, filetype;
    MPI_Aint extent;
    MPI_Offset displacement;
    char name[MPI_MAX_DATAREP_STRING];
    long values[] = {0x01020304, -2};
    MPI_Type_vector(2, 1, 2, MPI_LONG, &alternate);
    MPI_Type_commit(&alternate);
    MPI_File_set_view(file, 1, MPI_LONG, alternate, "external32", MPI_INFO_NULL);
    MPI_Type_free(&alternate);
    MPI_File_get_view(file, &displacement, &etype, &filetype, name);
    MPI_File_get_type_extent(file, filetype, &extent);
    CHECK(displacement == 1 && etype == MPI_LONG && !strcmp(name, "external32") && extent == 12);
    MPI_Type_free(&filetype);
    MPI_File_write_all(file, values, rank ? 0 : 2, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 1, values, 1, MPI_LONG, MPI_STATUS_IGNORE);
    CHECK_EQ(*values, -2);

    // The end of the file cuts a struct short, inside its third value.
    struct {
        short first;
        long rest[3];
    } cut = {0, {0, 7, 7}};
    MPI_Status status;
    int elements;
    MPI_Type_create_struct(2, (int[]){1, 3}, (MPI_Aint[]){0, sizeof(long)},
                           (MPI_Datatype[]){MPI_SHORT, MPI_LONG}, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, 4, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_read(file, &cut, 1, filetype, &status);
    MPI_Get_elements(&status, filetype, &elements);
    CHECK(elements == 2 && cut.first == 0x0400 && cut.rest[0] == 0xff && cut.rest[1] == 7);
    MPI_Type_free(&filetype);
    check_bytes(file, "\0\1\2\3\4\0\0\0\0\xff\xff\xff\xfe", 13);
    MPI_File_close(&file);
}

static int read_digits(void *values, MPI_Datatype type, int count, void *stored, MPI_Offset first,
                       void *zero) {
    for (int i = 0; i < count; i++)
        ((int *)values)[first + i] = ((char *)stored)[i] - *(char *)zero;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int write_digits(void *values, MPI_Datatype type, int count, void *stored, MPI_Offset first,
                        void *zero) {
    for (int i = 0; i < count; i++)
        ((char *)stored)[i] = ((int *)values)[first + i] + *(char *)zero;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)type, (void)state;
    *extent = 1;
    return MPI_SUCCESS;
}

static void own_representation(void) {
    static char zero = '0';
    MPI_File file = open_scratch();
    MPI_Status status;
    int values[8];
    MPI_Register_datarep("digits", read_digits, write_digits, one_byte, &zero);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "digits", MPI_INFO_NULL);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, &status);
    MPI_File_read(file, values, 8, MPI_INT, &status);
    CHECK_EQ(count_of(&status, MPI_INT), ranks);
    CHECK_EQ(values[rank], rank);
    check_bytes(file, "0123", ranks);
    MPI_File_set_view(file, 0, MPI_SHORT, MPI_SHORT, "digits", MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    int class;
    MPI_Error_class(MPI_File_write(file, values, 1, MPI_SHORT, &status), &class);
    CHECK_EQ(class, MPI_ERR_CONVERSION);
    MPI_File_close(&file);
}

int main(void) {
    enter_scratch();
    sizes_and_hints();
    far_offsets();
    shared_pointer();
    sequential_in_order();
    atomic_mode();
    sieving_keeps_neighbours();
    external32();
    own_representation();
    return leave_scratch();
}
