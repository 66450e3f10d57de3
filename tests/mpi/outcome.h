// Assertions about what MPI's calls return.
#pragma once

#include "check.h"

#include <mpi.h>
#include <string.h>

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

#define CHECK_OK(call) CHECK_EQ(class_of(call), MPI_SUCCESS)
#define CHECK_FAILS(call, class) CHECK_EQ(class_of(call), MPI_ERR_##class)

static inline int rank_in(MPI_Comm comm) {
    int rank;
    CHECK_OK(MPI_Comm_rank(comm, &rank));
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    CHECK_OK(MPI_Comm_size(comm, &size));
    return size;
}

// Whether the info object, which this frees, has that value; NULL stands for none.
static inline int info_says(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL + 1];
    int room = sizeof value, found;
    CHECK_OK(MPI_Info_get_string(info, key, &room, value, &found));
    CHECK_OK(MPI_Info_free(&info));
    return expected ? found && !strcmp(value, expected) : !found;
}
