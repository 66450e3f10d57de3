// Writes a matrix through parallel HDF5, each rank taking every nth column. It is read back by rows
// in parallel, and then whole without MPI-IO. The argument is contiguous, chunked or compressed.
#include <hdf5.h>
#include <string.h>

#include "check.h"

enum { ROWS = 240, COLUMNS = 360 };

static int rank, ranks;
static double values[ROWS * COLUMNS];

static hid_t ok(hid_t result) {
    CHECK(result >= 0);
    return result;
}

static double value_at(int row, int column, int pass) {
    return row * COLUMNS + column + pass / 4.0;
}

// Moves every nth row or column, from the rank's own.
static void transfer(hid_t set, int axis, H5FD_mpio_xfer_t mode, int writing) {
    hsize_t start[] = {0, 0}, stride[] = {1, 1}, count[] = {ROWS, COLUMNS};
    start[axis] = rank;
    stride[axis] = ranks;
    count[axis] /= ranks;
    hid_t stored = ok(H5Dget_space(set)), held = ok(H5Screate_simple(2, count, NULL));
    hid_t how = ok(H5Pcreate(H5P_DATASET_XFER));
    ok(H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, stride, count, NULL));
    ok(H5Pset_dxpl_mpio(how, mode));
    ok(writing ? H5Dwrite(set, H5T_NATIVE_DOUBLE, held, stored, how, values)
               : H5Dread(set, H5T_NATIVE_DOUBLE, held, stored, how, values));
    H5D_mpio_actual_io_mode_t used;
    ok(H5Pget_mpio_actual_io_mode(how, &used));
    CHECK(mode != H5FD_MPIO_COLLECTIVE || ranks == 1 || used != H5D_MPIO_NO_COLLECTIVE);
    ok(H5Pclose(how));
    ok(H5Sclose(held));
    ok(H5Sclose(stored));
}

static void write_and_read(hid_t set, int pass, H5FD_mpio_xfer_t mode) {
    int width = COLUMNS / ranks, share = ROWS * width;
    for (int i = 0; i < share; i++)
        values[i] = value_at(i / width, i % width * ranks + rank, pass);
    transfer(set, 1, mode, 1);
    ok(H5Fflush(set, H5F_SCOPE_GLOBAL));
    MPI_Barrier(MPI_COMM_WORLD);
    memset(values, 0, sizeof values);
    transfer(set, 0, mode, 0);
    for (int i = 0; i < share; i++)
        CHECK(values[i] == value_at(i / COLUMNS * ranks + rank, i % COLUMNS, pass));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void in_parallel(const char *layout) {
    hid_t access = ok(H5Pcreate(H5P_FILE_ACCESS)), creation = ok(H5Pcreate(H5P_DATASET_CREATE));
    ok(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    ok(H5Pset_coll_metadata_write(access, 1));
    int compressed = !strcmp(layout, "compressed");
    if (strcmp(layout, "contiguous") != 0)
        ok(H5Pset_chunk(creation, 2, (hsize_t[]){50, 70}));
    if (compressed)
        ok(H5Pset_deflate(creation, 1));
    hid_t file = ok(H5Fcreate("matrix.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access));
    hid_t space = ok(H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL));
    hid_t set = ok(
        H5Dcreate2(file, "matrix", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    if (!compressed) // HDF5 compresses only collectively
        write_and_read(set, 1, H5FD_MPIO_INDEPENDENT);
    write_and_read(set, 2, H5FD_MPIO_COLLECTIVE);
    ok(H5Dclose(set));
    ok(H5Fclose(file));
    ok(H5Pclose(access));
}

static void alone(void) {
    hid_t file = ok(H5Fopen("matrix.h5", H5F_ACC_RDONLY, H5P_DEFAULT));
    hid_t set = ok(H5Dopen2(file, "matrix", H5P_DEFAULT));
    ok(H5Dread(set, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    for (int i = 0; i < ROWS * COLUMNS; i++)
        CHECK(values[i] == value_at(i / COLUMNS, i % COLUMNS, 2));
    puts("all values are right");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(argc == 2 && ROWS % ranks == 0 && COLUMNS % ranks == 0);
    in_parallel(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        alone();
    return MPI_Finalize();
}
