// A temporary folder in which all ranks of a test work.
#pragma once

#include <mpi.h>
#include <unistd.h>

#include "check.h"

static int rank, ranks;
static char scratch[] = "/tmp/weft-test-XXXXXX";

// Also starts MPI, and makes errors on files fatal.
static inline void enter_scratch(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    CHECK(rank || mkdtemp(scratch));
    MPI_Bcast(scratch, sizeof scratch, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK(!chdir(scratch));
}

// Also ends MPI. The folder must be empty.
static inline int leave_scratch(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank || !rmdir(scratch));
    return MPI_Finalize();
}

// A new file of all ranks, which goes when it is closed.
static inline MPI_File open_scratch(void) {
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(!MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &file));
    return file;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}
