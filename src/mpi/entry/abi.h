// All that differs between the two ABIs, beyond the values in mpi.h. This folder is compiled once
// for each, so a chapter uses constants by name and treats handles and statuses through these.
#pragma once

#include "base/base.h"
#include "mpi.h"

#define WEFT_EXPORT __attribute__((visibility("default")))

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "an int is read at a wider one's address");

// In both ABIs a handle holds a 32-bit number, which is also its value in Fortran.
#define WEFT_NUMBER(handle) ((uint32_t)(uintptr_t)(handle))
#define WEFT_HANDLE(type, number) ((type)(uintptr_t)(uint32_t)(number))

// WEFT_STRICT: the standard ABI refuses what the standard calls erroneous. MPICH's does as MPICH 5
// does wherever a program can get right results from that, and Open MPI's is as lenient;
// docs/standard.md lists the cases. WEFT_LIKE_MPICH and WEFT_LIKE_OPENMPI are for what only one
// of them does.
//
// WEFT_ENTRY: Open MPI's library links the standard ABI's code, and replaces its entry points.
//
// WEFT_LIBRARY_VERSION: MPI.jl tells a library's ABI from this text alone, by the forms that it
// knows from MPICH: the whole first line for MPICH's ABI, and "MPICH" with the option for the
// other.

#ifdef MPI_ABI

#define WEFT_STRICT (!WEFT_LIKE_OPENMPI)
#define WEFT_LIKE_OPENMPI (weft_dialect.openmpi)
#define WEFT_LIKE_MPICH false
#define WEFT_ENTRY WEFT_EXPORT __attribute__((weak))
#define WEFT_LIBRARY_VERSION                                                                       \
    "MPICH's --enable-mpi-abi interface, the standard ABI, provided by\n"                          \
    "Weft " WEFT_VERSION " (MPI 5.0)"
#define WEFT_ABI_MAJOR MPI_ABI_VERSION
#define WEFT_ABI_MINOR MPI_ABI_SUBVERSION
#define WEFT_IS_FORTRAN_KEY(key) false
#define WEFT_IS_NEIGHBOURHOOD_SPLIT(type) false
// The standard ABI lacks these types. Open MPI's has three, and gives them spare numbers.
#define MPI_LB ((MPI_Datatype)0x2f0)
#define MPI_UB ((MPI_Datatype)0x2f1)
#define MPI_C_FLOAT16 ((MPI_Datatype)0x2f2)
#define MPI_BFLOAT16 MPI_DATATYPE_NULL
#define WEFT_STATUS_LOW(status) ((status)->MPI_internal[0])
#define WEFT_STATUS_HIGH(status) ((status)->MPI_internal[1])

#else

#define WEFT_STRICT false
#define WEFT_LIKE_OPENMPI false
#define WEFT_LIKE_MPICH true
#define WEFT_ENTRY WEFT_EXPORT
#define WEFT_LIBRARY_VERSION                                                                       \
    "MPICH Version:\t5.0.0\n"                                                                      \
    "Weft " WEFT_VERSION " (MPI 5.0), which is not MPICH but has the ABI of that version"
#define WEFT_ABI_MAJOR (-1)
#define WEFT_ABI_MINOR (-1)
// In Fortran, each attribute that MPI defines has the key after its key in C.
#define WEFT_IS_FORTRAN_KEY(key) ((key) >> 28 == 6 && (key) % 2 == 0)
// MPIX_COMM_TYPE_NEIGHBORHOOD, which may give every rank MPI_COMM_NULL.
#define WEFT_IS_NEIGHBOURHOOD_SPLIT(type) ((type) == 5)
#define MPI_C_FLOAT16 MPIX_C_FLOAT16
#define MPI_BFLOAT16 MPIX_BFLOAT16
#define WEFT_STATUS_LOW(status) ((status)->count_lo)
#define WEFT_STATUS_HIGH(status) ((status)->count_hi_and_cancelled)

#endif

// A status keeps a count of bytes in its two private words, above one bit for "cancelled".
static inline void weft_status_store(MPI_Status *status, uint64_t bytes, bool cancelled) {
    WEFT_STATUS_LOW(status) = (int)(uint32_t)bytes;
    WEFT_STATUS_HIGH(status) = (int)((uint32_t)(bytes >> 32) << 1 | cancelled);
}

static inline int64_t weft_status_bytes(const MPI_Status *status) {
    return (int64_t)((uint32_t)WEFT_STATUS_HIGH(status) >> 1) << 32 |
           (uint32_t)WEFT_STATUS_LOW(status);
}

static inline bool weft_status_cancelled(const MPI_Status *status) {
    return WEFT_STATUS_HIGH(status) & 1;
}
