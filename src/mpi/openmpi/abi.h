// Open MPI's ABI as its libraries for Fortran and C++ see it. Handles keep the standard ABI's
// types, since both are pointers, and its constants have the prefix OPENMPI_.
#pragma once

#include <stdlib.h>

#include "mpi/openmpi/handle.h"

// Fortran has the same six words, but aligns them less.
typedef struct __attribute__((packed, aligned(4))) {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int cancelled;
    size_t bytes;
} weft_openmpi_status;

#include "openmpi/functions.h"

#define OPENMPI_UNWEIGHTED ((int *)2)
#define OPENMPI_WEIGHTS_EMPTY ((int *)3)

// The common blocks of Fortran's special constants. A program's own take their place.
WEFT_EXPORT extern int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_unweighted_,
    mpi_fortran_weights_empty_, mpi_fortran_errcodes_ignore_;
WEFT_EXPORT extern char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;
WEFT_EXPORT extern MPI_Fint mpi_fortran_status_ignore_[6], mpi_fortran_statuses_ignore_[6];

static inline bool weft_openmpi_is_ignored(const void *fortran_status) {
    return fortran_status == mpi_fortran_status_ignore_ ||
           fortran_status == mpi_fortran_statuses_ignore_;
}

// Memory for one converted array, which lasts to the end of the scope.
typedef struct {
    void *heap;
    uint64_t words[256];
} weft_openmpi_room;

#define WEFT_OPENMPI_ROOM(name)                                                                    \
    WEFT_FREED_BY(weft_openmpi_room_free) weft_openmpi_room name;                                  \
    (name).heap = NULL

static inline void weft_openmpi_room_free(weft_openmpi_room *room) {
    if (weft_unlikely(room->heap))
        free(room->heap);
}

static inline void *weft_openmpi_room_take(weft_openmpi_room *room, int count, size_t size) {
    if (count <= (int)(sizeof room->words / size))
        return room->words;
    room->heap = weft_resize(NULL, count, size);
    return room->heap;
}

// The lengths of a collective's arrays. For a bad handle they are 0, and the call then reports it.
WEFT_EXPORT int weft_openmpi_peers(MPI_Comm comm);
WEFT_EXPORT int weft_openmpi_sources(MPI_Comm comm);
WEFT_EXPORT int weft_openmpi_destinations(MPI_Comm comm);
WEFT_EXPORT bool weft_openmpi_has_rank(MPI_Comm comm, int rank);
