#include "mpi/entry/argument.h"
#include "base/base.h"
#include "base/error.h"
#include "base/words.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "mpi/chapter.h"
#include "mpi/datatype/recipe.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/handle.h"

void *weft_scratch_take(weft_scratch *scratch, int64_t length) {
    if ((size_t)length <= WEFT_COUNT(scratch->room) - scratch->used) {
        scratch->used += length;
        return scratch->room + scratch->used - length;
    }
    void *block = weft_resize(NULL, length, sizeof *scratch->room);
    weft_words_add(&scratch->blocks, block);
    return block;
}

int weft_widen(weft_scratch *scratch, const void *array, size_t width, int64_t length, bool counts,
               const char *name, const int64_t **wide) {
    if (!array && length > 0)
        return weft_fail(WEFT_ERR_ARG, "%s is NULL", name);
    *wide = array;
    if (width == sizeof(int)) {
        int64_t *copy = weft_scratch_take(scratch, length);
        for (int64_t index = 0; index < length; index++)
            copy[index] = ((const int *)array)[index];
        *wide = copy;
    }
    for (int64_t index = 0; counts && index < length; index++)
        if ((*wide)[index] < 0)
            return weft_fail(WEFT_ERR_COUNT, "%s[%lld] is negative (%lld)", name, (long long)index,
                             (long long)(*wide)[index]);
    return WEFT_OK;
}

int weft_take_types(weft_scratch *scratch, const MPI_Datatype *handles, const int64_t *counts,
                    int64_t length, weft_type ***result) {
    if (!handles && length > 0)
        return weft_fail(WEFT_ERR_ARG, "the array of datatypes is NULL");
    weft_type **types = *result = weft_scratch_take(scratch, length);
    for (int64_t index = 0; index < length; index++) {
        types[index] = &weft_types[WEFT_BYTE];
        if (!counts || counts[index])
            WEFT_TRY(WEFT_TAKE(weft_type_table, handles[index], object, types[index]));
        if (counts && !types[index]->committed)
            return weft_fail(WEFT_ERR_TYPE, "datatype %lld is not committed", (long long)index);
    }
    return WEFT_OK;
}

int weft_bad_rank(int kind, const char *name, int rank, int size) {
    return weft_fail(kind, "%s is %d, but the ranks are 0 to %d", name, rank, size - 1);
}

int weft_bad_elements(MPI_Datatype handle, const char *name) {
    if (!weft_find_owner(&weft_type_table, WEFT_NUMBER(handle)))
        return weft_bad_handle(&weft_type_table, WEFT_NUMBER(handle));
    return weft_fail(WEFT_ERR_TYPE, "%s is not committed: call MPI_Type_commit", name);
}

// The engine computes on these as on any integer, but the standard allows them less.
static bool standard_excludes(const weft_op *op, const weft_type *basic) {
    switch (weft_type_index(basic)) {
    case WEFT_CHAR:
    case WEFT_CHARACTER:
        return true;
    case WEFT_INTEGER:
    case WEFT_INTEGER1:
    case WEFT_INTEGER2:
    case WEFT_INTEGER4:
    case WEFT_INTEGER8:
    case WEFT_INTEGER16:
    case WEFT_AINT:
    case WEFT_OFFSET:
    case WEFT_COUNT:
        return op->index == WEFT_OP_LAND || op->index == WEFT_OP_LOR || op->index == WEFT_OP_LXOR;
    default:
        return false;
    }
}

int weft_check_odd_reduction(const weft_op *op, const weft_type *type) {
    if (weft_op_is_one_sided(op->index))
        return weft_fail(WEFT_ERR_OP, "MPI_%s is only for one-sided calls", op->name);
    if (op->index == WEFT_OP_USER)
        return WEFT_OK;
    if (!weft_counts_as_predefined(type))
        return weft_fail(WEFT_ERR_OP, "MPI_%s is not defined on a derived type; use MPI_Op_create",
                         op->name);
    if (type->basic && standard_excludes(op, type->basic))
        return weft_fail(WEFT_ERR_OP, "MPI_%s is not defined on MPI_%s", op->name,
                         type->basic->name);
    return WEFT_OK;
}

int weft_check_odd_buffer(const void *buffer, int64_t count, const weft_type *type,
                          const char *name) {
    int64_t bytes;
    if (__builtin_mul_overflow(count, type->size, &bytes))
        return weft_fail(WEFT_ERR_COUNT, "%s would hold more than 2^63 bytes", name);
    if (bytes && buffer == MPI_IN_PLACE)
        return weft_fail(WEFT_ERR_BUFFER, "%s may not be MPI_IN_PLACE here", name);
    if (bytes && !buffer && !type->true_lb)
        return weft_fail(WEFT_ERR_BUFFER, "%s is NULL", name);
    return WEFT_OK;
}

int weft_check_buffer_of(const void *buffer, const int64_t *counts, int64_t length,
                         const weft_type *type, const char *name) {
    for (int64_t index = 0; index < length; index++)
        WEFT_TRY(weft_check_buffer(buffer, counts[index], type, name));
    return WEFT_OK;
}
