// ranks: 1 2 3
// env: WEFT_RMA=messages
// Erroneous calls that MPICH 5 carries out. Its ABI gives MPICH's results, and the standard ABI
// refuses them. With two ranks, this program also passes on MPICH 5 itself.
#include <stddef.h>
#include <unistd.h>

#include "outcome.h"

#define WORLD MPI_COMM_WORLD
#define INTS(...) ((int[]){__VA_ARGS__})

// Checks the outcome, and says whether the call was carried out.
#define TOLERATED(call, class) (CHECK_EQ(class_of(call), STRICT ? MPI_ERR_##class : 0), !STRICT)

static int me, size, next;

static void check_bounds(MPI_Datatype type, MPI_Aint lb, MPI_Aint extent) {
    MPI_Aint found_lb, found_extent;
    CHECK_OK(MPI_Type_get_extent(type, &found_lb, &found_extent));
    CHECK_EQ(found_lb, lb);
    CHECK_EQ(found_extent, extent);
    CHECK_OK(MPI_Type_free(&type));
}

static MPI_Datatype struct_of(MPI_Datatype first, MPI_Aint distance, MPI_Datatype second) {
    MPI_Datatype type;
    CHECK_OK(MPI_Type_create_struct(2, INTS(1, 1), (MPI_Aint[]){0, distance},
                                    (MPI_Datatype[]){first, second}, &type));
    return type;
}

static void test_bounds(void) {
    MPI_Datatype resized, empty, type;
    MPI_Type_create_resized(MPI_INT, 0, 12, &resized);
    MPI_Type_contiguous(0, MPI_INT, &empty);
    check_bounds(struct_of(MPI_DOUBLE, 8, resized), STRICT ? 8 : 0, STRICT ? 12 : 24);
    check_bounds(struct_of(resized, 16, MPI_INT), 0, STRICT ? 12 : 20);
    check_bounds(struct_of(MPI_INT, 5, MPI_INT), 0, STRICT ? 12 : 9);
    check_bounds(struct_of(MPI_INT, 16, empty), 0, STRICT ? 4 : 16);
    MPI_Type_vector(3, 0, 2, MPI_INT, &type);
    check_bounds(type, 0, STRICT ? 0 : 16);
#ifndef MPI_ABI
    // A marker bounds the struct that names it, but not those made from that.
    MPI_Datatype marked = struct_of(MPI_INT, 8, MPI_UB);
    check_bounds(struct_of(marked, 16, MPI_INT), 0, 20);
    check_bounds(marked, 0, 8);
#endif
    MPI_Type_free(&resized);
    MPI_Type_free(&empty);
}

static void test_array_of_structs(void) {
    struct record {
        double time, value;
    } sent[2] = {{1, 2}, {3, 4}}, got[2] = {{0}};
    MPI_Datatype inner;
    MPI_Type_create_resized(MPI_DOUBLE, 0, sizeof(double), &inner);
    MPI_Datatype type = struct_of(MPI_DOUBLE, offsetof(struct record, value), inner);
    MPI_Type_commit(&type);
    CHECK_OK(MPI_Sendrecv(sent, STRICT ? 1 : 2, type, 0, 0, got, STRICT ? 1 : 2, type, 0, 0,
                          MPI_COMM_SELF, MPI_STATUS_IGNORE));
    CHECK_EQ(got[1].value, STRICT ? 0 : 4);
    MPI_Type_free(&type);
    MPI_Type_free(&inner);
}

static void test_types(void) {
    MPI_Datatype pair, copy, type;
    int bytes, position = 0, got[3] = {0};
    MPI_Type_contiguous(2, MPI_INT, &pair);
    (void)TOLERATED(MPI_Send(NULL, 0, pair, MPI_PROC_NULL, 0, WORLD), TYPE);
    (void)TOLERATED(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD), TYPE);
    (void)TOLERATED(MPI_Bcast(NULL, 0, MPI_DATATYPE_NULL, 0, WORLD), TYPE);
    MPI_Type_commit(&pair);
    if (STRICT)
        CHECK_FAILS(MPI_Reduce_local(INTS(1, 2), got, 1, pair, MPI_SUM), OP);
    MPI_Type_create_f90_real(6, 30, &type);
    CHECK_OK(MPI_Reduce_local(&(float){1}, &(float){2}, 1, type, MPI_SUM));
    if (STRICT)
        CHECK_FAILS(MPI_Type_free(&type), TYPE);
    MPI_Type_vector(2, 1, 2, pair, &type);
    copy = pair;
    MPI_Type_free(&pair);
    if (TOLERATED(MPI_Type_size(copy, &bytes), TYPE))
        CHECK_EQ(bytes, 8);
    MPI_Type_free(&type);
    MPI_Type_contiguous(3, MPI_INT, &type);
    copy = type;
    MPI_Type_free(&type);
    MPI_Type_contiguous(4, MPI_INT, &type);
    if (TOLERATED(MPI_Type_size(copy, &bytes), TYPE))
        CHECK_EQ(bytes, 16);
    MPI_Type_free(&type);

    if (TOLERATED(
            MPI_Type_create_subarray(1, INTS(2), INTS(2), INTS(1), MPI_ORDER_C, MPI_INT, &type),
            ARG)) {
        MPI_Type_size(type, &bytes);
        CHECK_EQ(bytes, 8);
        check_bounds(type, 0, 8);
    }
    if (TOLERATED(MPI_Unpack(INTS(5, 6), 8, &position, got, 3, MPI_INT, WORLD), TRUNCATE))
        CHECK(position == 8 && got[1] == 6 && !got[2]);
    MPI_Aint external;
    if (TOLERATED(MPI_Pack_external_size("native", 1, MPI_INT, &external), UNSUPPORTED_DATAREP))
        CHECK_EQ(external, 4);
}

static void test_communicators(void) {
    MPI_Comm comm;
    MPI_Group group, copy;
    int value, sides[2] = {7, 7};
    if (TOLERATED(MPI_Comm_split(WORLD, -5 - me % 2, 0, &comm), ARG)) {
        CHECK_EQ(size_of(comm), (size + 1 - me % 2) / 2);
        MPI_Comm_free(&comm);
    }
    MPI_Comm_group(WORLD, &group);
    copy = group;
    MPI_Group_free(&group);
    if (TOLERATED(MPI_Group_size(copy, &value), GROUP))
        CHECK_EQ(value, size);
    (void)TOLERATED(MPI_Dims_create(8, 2, INTS(2, 2)), DIMS);
    if (TOLERATED(MPI_Cart_create(WORLD, 2, INTS(0, 1), INTS(0, 0), 0, &comm), DIMS))
        CHECK(comm == MPI_COMM_NULL);
    int sources[] = {MPI_PROC_NULL, me};
    if (TOLERATED(MPI_Dist_graph_create_adjacent(WORLD, 2, sources, MPI_UNWEIGHTED, 2, sources,
                                                 MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm),
                  RANK)) {
        CHECK_OK(MPI_Neighbor_allgather(&me, 1, MPI_INT, sides, 1, MPI_INT, comm));
        CHECK(sides[0] == 7 && sides[1] == me);
        MPI_Comm_free(&comm);
    }
}

static void test_collectives(void) {
    int sum = me + 1, sent[8], got[16] = {0};
    MPI_Request request;
    for (int i = 0; i < 8; i++)
        sent[i] = 10 * me + i + 1;
    CHECK_FAILS(MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_REPLACE, WORLD), OP);
    CHECK_FAILS(MPI_Reduce(&me, &sum, 1, MPI_INT, MPI_NO_OP, 0, WORLD), OP);
    CHECK_FAILS(MPI_Iscan(&me, &sum, 1, MPI_INT, MPI_REPLACE, WORLD, &request), OP);
    (void)TOLERATED(MPI_Reduce_local(sent, got, 1, MPI_CHAR, MPI_SUM), OP);
    (void)TOLERATED(MPI_Reduce_local(sent, got, 1, MPI_AINT, MPI_LOR), OP);
    (void)TOLERATED(
        MPI_Sendrecv(&sum, 1, MPI_INT, me, 0, &sum, 1, MPI_INT, me, 0, WORLD, MPI_STATUS_IGNORE),
        BUFFER);
    MPI_Ibarrier(WORLD, &request);
    if (!TOLERATED(MPI_Request_free(&request), REQUEST))
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (STRICT) // the ranks would not all fail alike
        return;
    CHECK_OK(MPI_Scatter(sent, 1, MPI_INT, got, 2, MPI_INT, 0, WORLD));
    CHECK_EQ(got[0], me + 1);
    CHECK_OK(MPI_Gather(sent + 1, 1, MPI_INT, got, 2, MPI_INT, 0, WORLD));
    if (me == 0)
        CHECK_EQ(got[2 * next], 10 * next + 2);
    const int rooms[] = {2, 2, 2}, places[] = {0, 2, 4};
    CHECK_OK(MPI_Allgatherv(sent + 2, 1, MPI_INT, got, rooms, places, MPI_INT, WORLD));
    CHECK_EQ(got[2 * next], 10 * next + 3);
    CHECK_OK(MPI_Allgatherv(NULL, 0, MPI_INT, got, rooms, places, MPI_INT, WORLD));
    CHECK_OK(MPI_Allgather(sent, 1, MPI_INT, got, 2, MPI_INT, WORLD));
    CHECK_EQ(got[2 * next], 10 * next + 1);
    CHECK_OK(MPI_Alltoall(sent, 1, MPI_INT, got, 2, MPI_INT, WORLD));
    CHECK_EQ(got[2 * next], 10 * next + me + 1);
}

static void test_windows(void) {
    MPI_Win win;
    MPI_Request request;
    MPI_Datatype spaced;
    unsigned char *memory, bytes[] = {200, 7}, got[2] = {0};
    MPI_Win_allocate(16, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Type_vector(2, 1, 2, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    memset(memory, 3, 16);
    MPI_Win_fence(0, win);
    (void)TOLERATED(MPI_Get_accumulate(bytes, 0, MPI_BYTE, got, 0, MPI_BYTE, next, 0, 0, MPI_BYTE,
                                       MPI_SUM, win),
                    OP);
    (void)TOLERATED(MPI_Accumulate(bytes, 0, MPI_FLOAT, next, 0, 0, MPI_FLOAT, MPI_BOR, win), OP);
    (void)TOLERATED(MPI_Accumulate(bytes, 2, MPI_BYTE, next, 0, 1, spaced, MPI_SUM, win), OP);
    (void)TOLERATED(MPI_Fetch_and_op(bytes, got, MPI_BYTE, next, 4, MPI_MAX, win), OP);
    (void)TOLERATED(MPI_Put(bytes, 2, MPI_BYTE, next, 6, 1, MPI_BYTE, win), TRUNCATE);
    MPI_Type_free(&spaced);
    MPI_Win_fence(0, win);
    if (!STRICT)
        CHECK(!memcmp(memory, (unsigned char[]){203, 3, 10, 3, 200, 3, 200, 3}, 8) && *got == 3);
    if (TOLERATED(MPI_Rget(got, 1, MPI_BYTE, next, 2, 1, MPI_BYTE, win, &request), RMA_SYNC)) {
        CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQ(*got, 10);
    }
    MPI_Put(bytes, 1, MPI_BYTE, next, 8, 1, MPI_BYTE, win);
    if (!TOLERATED(MPI_Win_fence(MPI_MODE_NOPRECEDE, win), RMA_SYNC))
        MPI_Win_fence(0, win);
    CHECK_EQ(memory[8], 200);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    (void)TOLERATED(MPI_Win_detach(win, bytes), BASE);
    unsigned char attached[8] = {0};
    MPI_Aint own = (MPI_Aint)&attached[5], places[8];
    MPI_Win_attach(win, attached, 4);
    if (TOLERATED(MPI_Win_attach(win, attached + 2, 6), RMA_ATTACH)) {
        MPI_Allgather(&own, 1, MPI_AINT, places, 1, MPI_AINT, WORLD);
        MPI_Win_fence(0, win);
        CHECK_OK(MPI_Put(bytes, 1, MPI_BYTE, next, places[next], 1, MPI_BYTE, win));
        CHECK_OK(MPI_Win_fence(0, win));
        CHECK_EQ(attached[5], 200);
        CHECK_OK(MPI_Win_detach(win, attached + 2));
    }
    CHECK_OK(MPI_Win_detach(win, attached));
    MPI_Win_free(&win);
}

static void test_files(void) {
    char name[] = "/tmp/weft-leniency-XXXXXX", got[20];
    MPI_File file;
    MPI_Offset position;
    int descriptor = mkstemp(name);
    CHECK_EQ(write(descriptor, "0123456789", 10), 10);
    close(descriptor);
    CHECK_OK(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    unlink(name);
    CHECK_OK(MPI_File_read(file, got, 20, MPI_BYTE, MPI_STATUS_IGNORE));
    MPI_File_get_position(file, &position);
    CHECK_EQ(position, STRICT ? 20 : 10);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    CHECK_OK(MPI_File_read_all(file, got, 5, MPI_INT, MPI_STATUS_IGNORE));
    MPI_File_get_position(file, &position);
    CHECK_EQ(position, STRICT ? 5 : 2);
    (void)TOLERATED(MPI_File_write(file, got, 0, MPI_INT, MPI_STATUS_IGNORE), READ_ONLY);
    MPI_File_close(&file);
    CHECK_OK(MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL,
                           MPI_INFO_NULL, &file));
    CHECK_FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), ARG);
    MPI_File_close(&file);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    me = rank_in(WORLD);
    size = size_of(WORLD);
    next = (me + 1) % size;
    test_bounds();
    test_array_of_structs();
    test_types();
    test_communicators();
    test_collectives();
    test_windows();
    test_files();
    return MPI_Finalize();
}
