// One-sided accesses. A plain one to mapped memory happens here; the engine takes all the others.
#include <string.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "datatype/op.h"
#include "datatype/predefined.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/request.h"
#include "engine/rma/epoch.h"
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/request.h"

typedef struct {
    const void *base;
    int64_t count;
    weft_type *type; // NULL if the call has no such buffer
} buffer;

// Any access, as the program gave it.
typedef struct {
    weft_window *window;
    int rank;
    int64_t displacement, count;
    weft_type *type;
    const weft_op *op; // NULL for a put or a get
    buffer origin, result;
    const void *compare;
} access_call;

// Whether a predefined type is an integer, logical or byte. To MPICH, wide characters and packed
// data are too.
static bool is_whole_number(const weft_type *type) {
#define X(name, index, format, family, external) [index] = family,
    enum { REAL, COMPLEX = 0, PAIR = 0, INTEGER, LOGICAL = 1, BYTE = 1, OPAQUE = WEFT_LIKE_MPICH };
    static const bool by_index[WEFT_TYPE_COUNT] = {WEFT_PREDEFINED_TYPES(X)};
#undef X
    return by_index[weft_type_index(type)];
}

// Programs do mix, say, MPI_LONG with MPI_AINT, and no harm comes of it.
static bool alike(const weft_type *a, const weft_type *b) {
    const weft_op *bitwise = &weft_ops[WEFT_OP_BAND];
    return a == b || (a && b && a->size == b->size && weft_op_kernel(bitwise, a) &&
                      weft_op_kernel(bitwise, b));
}

static int take_buffer(const buffer *given, const weft_access *access, const char *name,
                       weft_data *data) {
    *data = weft_data_of(given->base, given->count, given->type);
    return WEFT_REQUIRE(!access->op || !access->bytes || !given->type->size ||
                            alike(given->type->basic, access->type->basic),
                        TYPE, "%s and target_datatype are not made of the same predefined type",
                        name);
}

// MPICH moves as much as both sides describe.
static int fit(size_t *bytes, size_t room, const char *where) {
    WEFT_TRY(WEFT_DEMAND(*bytes <= room, TRUNCATE, "%zu bytes do not fit in the %zu of the %s",
                         *bytes, room, where));
    *bytes = WEFT_MIN(*bytes, room);
    return WEFT_OK;
}

// MPICH accumulates bytes, logical values and wide characters as unsigned integers. Gives NULL
// unless the call needs that.
static const weft_type *integer_in_place_of(const access_call *call) {
    static const int by_size[] = {
        [1] = WEFT_UINT8_T, [2] = WEFT_UINT16_T, [4] = WEFT_UINT32_T, [8] = WEFT_UINT64_T};
    const weft_type *basic = call->type->basic;
    if (WEFT_STRICT || !call->op || !basic || weft_op_kernel(call->op, basic))
        return NULL;
    if (!is_whole_number(basic) || basic->size >= (int64_t)WEFT_COUNT(by_size))
        return NULL;
    const weft_type *integer = &weft_types[by_size[basic->size]];
    return weft_op_kernel(call->op, integer) ? integer : NULL;
}

static int check_op(const access_call *call) {
    WEFT_TRY(
        WEFT_REQUIRE(call->op->index != WEFT_OP_USER, OP, "op must be a predefined operation"));
    WEFT_TRY(WEFT_DEMAND(call->type->basic || !call->type->size, TYPE,
                         "target_datatype must be made of one predefined type"));
    if (integer_in_place_of(call) || (!WEFT_STRICT && !call->count))
        return WEFT_OK;
    return weft_op_check(call->op, call->type);
}

static int describe(const access_call *call, weft_access *access) {
    if (call->op)
        WEFT_TRY(check_op(call));
    if (__builtin_mul_overflow(call->count, call->type->size, (int64_t *)&access->bytes))
        return weft_fail(WEFT_ERR_COUNT, "target_count (%lld) is too large",
                         (long long)call->count);
    if (call->origin.type && call->op != &weft_ops[WEFT_OP_NO_OP] && call->rank != WEFT_PROC_NULL) {
        WEFT_TRY(take_buffer(&call->origin, access, "origin_datatype", &access->origin));
        WEFT_TRY(fit(&access->origin.bytes, access->bytes, "target"));
        access->bytes = access->origin.bytes;
    }
    if (call->result.type && call->rank != WEFT_PROC_NULL) {
        WEFT_TRY(take_buffer(&call->result, access, "result_datatype", &access->result));
        if (!call->op)
            WEFT_TRY(fit(&access->bytes, access->result.bytes, "origin"));
        WEFT_TRY(WEFT_REQUIRE(access->bytes <= access->result.bytes, TRUNCATE,
                              "%zu bytes do not fit in the %zu of the result", access->bytes,
                              access->result.bytes));
    }
    return WEFT_REQUIRE(call->displacement >= 0 || call->window->flavour == WEFT_WINDOW_DYNAMIC,
                        DISP, "target_disp is negative (%lld)", (long long)call->displacement);
}

static int issue(const access_call *call, weft_access *access) {
    const weft_type *integer = integer_in_place_of(call);
    if (!integer)
        return weft_window_access(call->window, call->rank, access);
    weft_type *retyped;
    WEFT_TRY(weft_type_duplicate(call->type, &retyped));
    retyped->basic = integer;
    access->type = retyped;
    int error = weft_window_access(call->window, call->rank, access);
    weft_type_release(retyped);
    return error;
}

// `request` is NULL but for the request-based forms.
static WEFT_NOINLINE int perform(const access_call *call, weft_request **request) {
    weft_window *window = call->window;
    weft_access access = {call->displacement, call->type, .op = call->op, .compare = call->compare};
    WEFT_TRY(describe(call, &access));
    if (!request)
        return issue(call, &access);
    if (WEFT_STRICT && !weft_epoch_is_passive(window->epoch) && call->rank != WEFT_PROC_NULL)
        return weft_fail(WEFT_ERR_RMA_SYNC,
                         "a request-based access needs MPI_Win_lock or MPI_Win_lock_all");
    *request = access.request = weft_request_create(&weft_plain_class, window->comm);
    int error = issue(call, &access);
    weft_request_step(access.request);
    if (error)
        weft_request_release(access.request);
    // A program may poll with requests that are always finished.
    weft_windows_tick();
    return error;
}

WEFT_INLINE int perform_slowly(access_call call) {
    access_call kept = call; // so that the fast paths keep `call` itself in registers
    return perform(&kept, NULL);
}

// Where the target can be loaded and stored right now, if it and `here` are the same array of a
// predefined type; or NULL.
WEFT_INLINE char *mapped_array(access_call call, buffer here) {
    weft_target *target = weft_window_mapped(call.window, call.rank);
    if (weft_unlikely(!target || here.type != call.type || here.count != call.count ||
                      !call.type->predefined || !call.type->dense || !call.count))
        return NULL;
    uint64_t offset, bytes = (uint64_t)(call.count * call.type->size);
    if (weft_unlikely(
            __builtin_mul_overflow((uint64_t)call.displacement, (uint64_t)target->unit, &offset) ||
            offset >= target->reach || bytes > target->reach - offset))
        return NULL;
    return target->memory + offset;
}

WEFT_INLINE int copy(access_call call, bool put) {
    char *there = mapped_array(call, put ? call.origin : call.result);
    if (weft_unlikely(!there))
        return perform_slowly(call);
    size_t bytes = (size_t)(call.count * call.type->size);
    if (put) {
        weft_target_count_write(call.window->targets[call.rank], bytes);
        weft_copy(there, call.origin.base, bytes);
    } else {
        weft_target_count_read(call.window->targets[call.rank], bytes);
        weft_copy((void *)call.result.base, there, bytes);
    }
    return WEFT_OK;
}

WEFT_INLINE int copy_for_request(access_call call, bool put, weft_request **request) {
    if (weft_unlikely(!weft_epoch_is_passive(call.window->epoch) ||
                      !mapped_array(call, put ? call.origin : call.result))) {
        access_call kept = call;
        return perform(&kept, request);
    }
    *request = &weft_request_finished;
    int error = copy(call, put);
    weft_windows_tick();
    return error;
}

// With a constant size, the comparison needs no call.
WEFT_INLINE bool same_bytes(const void *a, const void *b, size_t bytes) {
    if (bytes == 8)
        return memcmp(a, b, 8) == 0;
    if (bytes == 4)
        return memcmp(a, b, 4) == 0;
    return memcmp(a, b, bytes) == 0;
}

// Counters, locks and sums are built on updates of a few elements, so in mapped memory those go no
// further than here.
WEFT_INLINE int update(access_call call) {
    char *there = mapped_array(call, call.origin), before[512];
    weft_kernel *kernel = there ? weft_op_kernel(call.op, call.type) : NULL;
    size_t bytes = (size_t)call.count * (size_t)call.type->size;
    int op = call.op->index;
    if (weft_unlikely(!there || bytes > sizeof before || (!kernel && !weft_op_is_one_sided(op))))
        return perform_slowly(call);
    weft_target *target = call.window->targets[call.rank];
    weft_guard_enter(target->exposure);
    if (call.result.type)
        weft_copy(before, there, bytes);
    if (!weft_op_is_one_sided(op))
        kernel(there, call.origin.base, there, (size_t)call.count);
    else if (op == WEFT_OP_REPLACE && (!call.compare || same_bytes(there, call.compare, bytes)))
        weft_copy(there, call.origin.base, bytes);
    weft_guard_leave(target->exposure);
    if (op != WEFT_OP_NO_OP)
        weft_target_count_write(target, bytes);
    if (call.result.type) {
        weft_copy((void *)call.result.base, before, bytes);
        weft_target_count_read(target, bytes);
    }
    return WEFT_OK;
}

static int check_comparable(const weft_type *type) {
    return WEFT_REQUIRE(type->predefined && type->size && is_whole_number(type), TYPE,
                        "datatype must be a predefined integer, logical or byte type");
}

#include "api/access.inc"
