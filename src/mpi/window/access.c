// One-sided accesses. A plain one to mapped memory happens here; the engine takes all the others.
#include "engine/rma.h"
#include "mpi/chapter.h"
#include "mpi/request.h"

static int check_fits(size_t bytes, size_t room, const char *where) {
    return WEFT_REQUIRE(bytes <= room, TRUNCATE, "%zu bytes do not fit in the %zu of the %s", bytes,
                        room, where);
}

static int stream_bytes(int64_t count, const weft_type *type, size_t *bytes) {
    return WEFT_REQUIRE(!__builtin_mul_overflow(count, type->size, (int64_t *)bytes), COUNT,
                        "target_count (%lld) is too large", (long long)count);
}

// `request` is NULL but for the request-based forms.
static int start_access(weft_window *window, int rank, weft_access *access,
                        weft_request **request) {
    if (access->displacement < 0 && window->flavour != WEFT_WINDOW_DYNAMIC)
        return weft_fail(WEFT_ERR_DISP, "target_disp is negative (%lld)",
                         (long long)access->displacement);
    if (!request)
        return weft_window_access(window, rank, access);
    if (window->epoch < WEFT_LOCKED && rank != WEFT_PROC_NULL)
        return weft_fail(WEFT_ERR_RMA_SYNC,
                         "a request-based access needs MPI_Win_lock or MPI_Win_lock_all");
    *request = access->request = weft_request_create(&weft_plain_class, window->comm);
    int error = weft_window_access(window, rank, access);
    weft_request_step(*request);
    if (error)
        weft_request_release(*request);
    // A program may poll with requests that are always finished.
    weft_windows_tick();
    return error;
}

static WEFT_NOINLINE int copy_slowly(weft_access_kind kind, const void *buffer, int64_t count,
                                     weft_type *type, int rank, int64_t displacement,
                                     int64_t target_count, weft_type *target_type,
                                     weft_window *window, weft_request **request) {
    weft_access access = {.kind = kind, .displacement = displacement, .type = target_type};
    weft_data here = weft_data_of(buffer, count, type);
    size_t there;
    WEFT_TRY(stream_bytes(target_count, target_type, &there));
    if (rank != WEFT_PROC_NULL)
        WEFT_TRY(kind == WEFT_PUT ? check_fits(here.bytes, there, "target")
                                  : check_fits(there, here.bytes, "origin"));
    access.bytes = WEFT_MIN(here.bytes, there);
    *(kind == WEFT_PUT ? &access.origin : &access.result) = here;
    return start_access(window, rank, &access, request);
}

// Where an array of a predefined type can be loaded and stored right now, or NULL.
WEFT_INLINE char *mapped_array(weft_window *window, int rank, int64_t displacement, int64_t count,
                               const weft_type *type) {
    weft_target *target = weft_window_mapped(window, rank);
    if (weft_unlikely(!target || !type->predefined || !type->dense || !count))
        return NULL;
    return weft_target_address(target, displacement, (size_t)(count * type->size));
}

WEFT_INLINE int copy(weft_access_kind kind, const void *buffer, int64_t count, weft_type *type,
                     int rank, int64_t displacement, int64_t target_count, weft_type *target_type,
                     weft_window *window, weft_request **request) {
    char *there = !request && type == target_type && count == target_count
                      ? mapped_array(window, rank, displacement, count, type)
                      : NULL;
    if (weft_unlikely(!there))
        return copy_slowly(kind, buffer, count, type, rank, displacement, target_count, target_type,
                           window, request);
    size_t bytes = (size_t)(count * type->size);
    if (kind == WEFT_PUT) {
        weft_target_count_write(window->targets[rank], bytes);
        weft_copy(there, buffer, bytes);
    } else {
        weft_target_count_read(window->targets[rank], bytes);
        weft_copy((void *)buffer, there, bytes);
    }
    return WEFT_OK;
}

// Programs do mix, say, MPI_LONG with MPI_AINT, and no harm comes of it.
static bool alike(const weft_type *a, const weft_type *b) {
    const weft_op *bitwise = &weft_ops[WEFT_OP_BAND];
    return a == b || (a && b && a->size == b->size && weft_op_kernel(bitwise, a) &&
                      weft_op_kernel(bitwise, b));
}

static int check_alike(const weft_type *type, const weft_access *access, const char *name) {
    return WEFT_REQUIRE(!access->bytes || !type->size || alike(type->basic, access->type->basic),
                        TYPE, "%s and target_datatype are not made of the same predefined type",
                        name);
}

// `type` is NULL for MPI_NO_OP, and `result_type` if nothing is fetched.
static WEFT_NOINLINE int get_accumulate(const void *buffer, int64_t count, weft_type *type,
                                        void *result, int64_t result_count, weft_type *result_type,
                                        int rank, int64_t displacement, int64_t target_count,
                                        weft_type *target_type, const weft_op *op,
                                        weft_window *window, weft_request **request) {
    weft_access access = {
        .kind = WEFT_ACCUMULATE, .displacement = displacement, .type = target_type, .op = op};
    WEFT_TRY(WEFT_REQUIRE(op->index != WEFT_OP_USER, OP, "op must be a predefined operation"));
    WEFT_TRY(weft_op_check(op, target_type));
    WEFT_TRY(stream_bytes(target_count, target_type, &access.bytes));
    if (type && rank != WEFT_PROC_NULL) {
        access.origin = weft_data_of(buffer, count, type);
        WEFT_TRY(check_alike(type, &access, "origin_datatype"));
        WEFT_TRY(check_fits(access.origin.bytes, access.bytes, "target"));
        access.bytes = access.origin.bytes;
    }
    if (result_type && rank != WEFT_PROC_NULL) {
        access.result = weft_data_of(result, result_count, result_type);
        WEFT_TRY(check_alike(result_type, &access, "result_datatype"));
        WEFT_TRY(check_fits(access.bytes, access.result.bytes, "result"));
    }
    return start_access(window, rank, &access, request);
}

// With a constant size, the comparison needs no call.
WEFT_INLINE bool same_bytes(const void *a, const void *b, size_t bytes) {
    return !(bytes == 8 ? memcmp(a, b, 8) : bytes == 4 ? memcmp(a, b, 4) : memcmp(a, b, bytes));
}

// Counters, locks and sums are built on updates of a few elements, so in mapped memory those go no
// further than here. `compare` and `result` are optional.
WEFT_INLINE bool update_mapped(const void *operand, const void *compare, void *result,
                               int64_t count, const weft_type *type, int rank, int64_t displacement,
                               const weft_op *op, weft_window *window) {
    char *there = mapped_array(window, rank, displacement, count, type), before[512];
    weft_kernel *kernel = there ? weft_op_kernel(op, type) : NULL;
    size_t bytes = (size_t)count * (size_t)type->size;
    if (!there || bytes > sizeof before ||
        (!kernel && op->index != WEFT_OP_REPLACE && op->index != WEFT_OP_NO_OP))
        return false;
    weft_target *target = window->targets[rank];
    weft_guard_enter(target->exposure);
    if (result)
        weft_copy(before, there, bytes);
    if (op->index < WEFT_OP_REPLACE)
        kernel(there, operand, there, (size_t)count);
    else if (op->index == WEFT_OP_REPLACE && (!compare || same_bytes(there, compare, bytes)))
        weft_copy(there, operand, bytes);
    weft_guard_leave(target->exposure);
    if (op->index != WEFT_OP_NO_OP)
        weft_target_count_write(target, bytes);
    if (result) {
        weft_copy(result, before, bytes);
        weft_target_count_read(target, bytes);
    }
    return true;
}

static int accumulate(const void *buffer, int64_t count, weft_type *type, int rank,
                      int64_t displacement, int64_t target_count, weft_type *target_type,
                      const weft_op *op, weft_window *window, weft_request **request) {
    WEFT_TRY(
        WEFT_REQUIRE(op->index != WEFT_OP_NO_OP, OP, "MPI_NO_OP is only for calls that fetch"));
    if (!request && type == target_type && count == target_count &&
        update_mapped(buffer, NULL, NULL, count, type, rank, displacement, op, window))
        return WEFT_OK;
    return get_accumulate(buffer, count, type, NULL, 0, NULL, rank, displacement, target_count,
                          target_type, op, window, request);
}

static int mpi_fetch_and_op(const void *operand, void *result, weft_type *type, int rank,
                            int64_t displacement, const weft_op *op, weft_window *window) {
    if (update_mapped(operand, NULL, result, 1, type, rank, displacement, op, window))
        return WEFT_OK;
    WEFT_TRY(WEFT_REQUIRE(type->predefined, TYPE, "datatype must be a predefined type"));
    return get_accumulate(operand, 1, op->index == WEFT_OP_NO_OP ? NULL : type, result, 1, type,
                          rank, displacement, 1, type, op, window, NULL);
}

static bool comparable(const weft_type *type) {
#define X(name, index, format, family, external) [index] = family,
    enum { OPAQUE, REAL = 0, COMPLEX = 0, PAIR = 0, INTEGER, LOGICAL = 1, BYTE = 1 };
    static const bool by_index[WEFT_TYPE_COUNT] = {WEFT_PREDEFINED_TYPES(X)};
#undef X
    return type->predefined && by_index[weft_type_index(type)];
}

static int mpi_compare_and_swap(const void *operand, const void *compare, void *result,
                                weft_type *type, int rank, int64_t displacement,
                                weft_window *window) {
    const weft_op *replace = &weft_ops[WEFT_OP_REPLACE];
    WEFT_TRY(WEFT_REQUIRE(comparable(type), TYPE,
                          "datatype must be a predefined integer, logical or byte type"));
    if (update_mapped(operand, compare, result, 1, type, rank, displacement, replace, window))
        return WEFT_OK;
    weft_access access = {.kind = WEFT_COMPARE_AND_SWAP,
                          .displacement = displacement,
                          .type = type,
                          .bytes = (size_t)type->size,
                          .origin = weft_data_of(operand, 1, type),
                          .result = weft_data_of(result, 1, type),
                          .op = replace,
                          .compare = compare};
    return start_access(window, rank, &access, NULL);
}

#include "api/access.inc"
