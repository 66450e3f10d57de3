// The checks and conversions that the kinds in api/*.kinds name. Each gives an error kind, and
// keeps its failure out of line.
#pragma once

#include "base/base.h"
#include "base/error.h"
#include "base/words.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/core/identity.h"
#include "engine/peer/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/dialect.h"
#include "mpi/entry/handle.h"

enum { WEFT_TAG_LIMIT = INT32_MAX }; // MPI_TAG_UB

typedef void weft_callback(void);

#define WEFT_REQUIRE(condition, kind, ...)                                                         \
    (weft_likely(condition) ? WEFT_OK : weft_failed(weft_fail(WEFT_ERR_##kind, __VA_ARGS__)))

// A requirement of the standard's that MPICH does without, and so MPICH's ABI does too.
#define WEFT_DEMAND(condition, kind, ...)                                                          \
    WEFT_REQUIRE(!WEFT_STRICT || (condition), kind, __VA_ARGS__)

#define WEFT_NEED(pointer) WEFT_REQUIRE(pointer, ARG, "%s is NULL", #pointer)
#define WEFT_NEED_ARRAY(array, length)                                                             \
    WEFT_REQUIRE((array) || (length) <= 0, ARG, "%s is NULL", #array)
#define WEFT_NATURAL(value, kind)                                                                  \
    WEFT_REQUIRE((value) >= 0, kind, "%s is negative (%lld)", #value, (long long)(value))

// Memory that lasts until the call returns.
typedef struct {
    size_t used;
    weft_words blocks; // from the heap
    int64_t room[128];
} weft_scratch;

// Room for `length` elements of 8 bytes at most.
void *weft_scratch_take(weft_scratch *scratch, int64_t length);

// Gives an array of ints or 64-bit integers as the latter, copying it only if it must.
int weft_widen(weft_scratch *scratch, const void *array, size_t width, int64_t length, bool counts,
               const char *name, const int64_t **wide);

// With `counts`, for the w collectives, the types must be committed, but programs leave anything in
// the place of one with no data.
int weft_take_types(weft_scratch *scratch, const MPI_Datatype *handles, const int64_t *counts,
                    int64_t length, weft_type ***result);

WEFT_COLD int weft_bad_rank(int kind, const char *name, int rank, int size);
WEFT_COLD int weft_check_odd_buffer(const void *buffer, int64_t count, const weft_type *type,
                                    const char *name);

WEFT_COLD int weft_bad_elements(MPI_Datatype handle, const char *name);

// The committed type of `count` elements. In MPICH's ABI anything will do for none.
WEFT_INLINE int weft_take_elements(MPI_Datatype handle, int64_t count, const char *name,
                                   weft_type **type) {
    const weft_entry *entry = weft_entry_of(&weft_type_table, WEFT_NUMBER(handle));
    *type = entry->object;
    if (weft_likely(entry->handle == WEFT_NUMBER(handle) && (*type)->committed))
        return WEFT_OK;
    *type = &weft_types[WEFT_BYTE];
    if (!WEFT_STRICT && !count)
        return WEFT_OK;
    return weft_failed(weft_bad_elements(handle, name));
}

int weft_check_odd_reduction(const weft_op *op, const weft_type *type);

// Fails unless `op` can reduce `type`, in a collective or in MPI_Reduce_local.
WEFT_INLINE int weft_check_reduction(const weft_op *op, const weft_type *type) {
    if (WEFT_STRICT || weft_unlikely(weft_op_is_one_sided(op->index)))
        WEFT_TRY(weft_check_odd_reduction(op, type));
    return weft_op_check(op, type);
}

// NULL is MPI_BOTTOM, and so suits a type that holds addresses.
WEFT_INLINE int weft_check_buffer(const void *buffer, int64_t count, const weft_type *type,
                                  const char *name) {
    if (weft_likely(buffer && buffer != MPI_IN_PLACE && count <= INT32_MAX))
        return WEFT_OK;
    return weft_check_odd_buffer(buffer, count, type, name);
}

// The same for a buffer with a count for each of `length` ranks.
int weft_check_buffer_of(const void *buffer, const int64_t *counts, int64_t length,
                         const weft_type *type, const char *name);

// Ranks become the engine's: WEFT_PROC_NULL, WEFT_ANY_SOURCE and WEFT_ROOT.
WEFT_INLINE int weft_take_rank(int rank, int size, bool wildcard, const char *name, int *result) {
    *result = rank;
    if (weft_likely((unsigned)rank < (unsigned)size))
        return WEFT_OK;
    *result = rank == MPI_PROC_NULL ? WEFT_PROC_NULL : WEFT_ANY_SOURCE;
    if (rank == MPI_PROC_NULL || (wildcard && rank == MPI_ANY_SOURCE))
        return WEFT_OK;
    return weft_failed(weft_bad_rank(WEFT_ERR_RANK, name, rank, size));
}

WEFT_INLINE int weft_take_root(int root, const weft_comm *comm, int *result) {
    *result = root;
    if (weft_likely((unsigned)root < (unsigned)comm->remote->size))
        return WEFT_OK;
    *result = root == MPI_ROOT ? WEFT_ROOT : WEFT_PROC_NULL;
    if (comm->local && (root == MPI_ROOT || root == MPI_PROC_NULL))
        return WEFT_OK;
    return weft_failed(weft_bad_rank(WEFT_ERR_ROOT, "root", root, comm->remote->size));
}

static inline int weft_give_rank(int rank) {
    if (rank == WEFT_PROC_NULL)
        return MPI_PROC_NULL;
    return rank == WEFT_ANY_SOURCE ? MPI_ANY_SOURCE : rank;
}

// For the conditions of rooted collectives, where `root` is already the engine's.
static inline bool weft_at_root(const weft_comm *comm, int root) {
    return root == (comm->local ? WEFT_ROOT : comm->rank);
}
