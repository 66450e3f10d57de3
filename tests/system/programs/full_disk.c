// Writes more than the working directory's file system holds, in every way. With an argument, it
// expects that file system to be read-only instead.
#include <mpi.h>

#include "check.h"

enum { COUNT = 1 << 18, FEW = 100 };

static int values[COUNT], rank, ranks;
static MPI_File file;
static MPI_Status status;

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static int written(void) {
    int count;
    MPI_Get_count(&status, MPI_INT, &count);
    return count;
}

// Each way starts with an empty disk, so that the first part of its write succeeds.
static void no_space(int code) {
    CHECK_EQ(class_of(code), MPI_ERR_NO_SPACE);
    CHECK(written() < COUNT);
    CHECK(!MPI_File_set_size(file, 0));
    CHECK(!MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
}

static void overfill(int pitch, const char *representation) {
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Type_create_resized(MPI_INT, 0, 4L * pitch, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 4L * (rank % pitch), MPI_INT, spaced, representation, MPI_INFO_NULL);
    MPI_Type_free(&spaced);

    no_space(MPI_File_write_at(file, 0, values, COUNT, MPI_INT, &status));
    no_space(MPI_File_write_shared(file, values, COUNT, MPI_INT, &status));
    no_space(MPI_File_write_ordered(file, values, COUNT, MPI_INT, &status));
    no_space(MPI_File_write_at_all(file, 0, values, COUNT, MPI_INT, &status));
    no_space(MPI_File_write_at_all(file, 0, values, rank ? FEW : COUNT, MPI_INT, &status));
    int code = MPI_File_write_at_all_begin(file, 0, values, COUNT, MPI_INT);
    no_space(code ? code : MPI_File_write_at_all_end(file, values, &status));
    code = MPI_File_iwrite_at_all(file, 0, values, COUNT, MPI_INT, &request);
    no_space(code ? code : MPI_Wait(&request, &status));
    no_space(MPI_File_preallocate(file, sizeof values));

    CHECK(!MPI_File_write_at_all(file, 0, values, FEW, MPI_INT, &status));
    CHECK_EQ(written(), FEW);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    int code = MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &file);
    CHECK_EQ(class_of(code), argc > 1 ? MPI_ERR_READ_ONLY : MPI_SUCCESS);
    if (argc > 1)
        return MPI_Finalize();
    for (int atomic = 0; atomic < 2; atomic++) {
        MPI_File_set_atomicity(file, atomic);
        overfill(1, "native");
        overfill(ranks, "native");
        overfill(ranks + 1, "external32");
    }
    CHECK(!MPI_File_close(&file));
    return MPI_Finalize();
}
