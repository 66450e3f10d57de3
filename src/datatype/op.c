// Applying operations to buffers of any type.
#include "datatype/op.h"

#include "base/base.h"
#include "base/error.h"

// Elements that are gathered, combined and scattered at a time, when a buffer has gaps.
enum { CHUNK_BYTES = 4096 };

weft_op weft_ops[WEFT_OP_COUNT] = {
#define X(op) [WEFT_OP_##op] = {WEFT_OP_##op, #op, .commutative = WEFT_OP_##op < WEFT_OP_REPLACE},
    WEFT_PREDEFINED_OPS(X)
#undef X
};

int weft_op_check_slowly(const weft_op *op, const weft_type *type) {
    if (op->index == WEFT_OP_USER || weft_op_is_one_sided(op->index))
        return WEFT_OK;
    if (type->basic)
        return weft_fail(WEFT_ERR_OP, "MPI_%s is not defined on MPI_%s", op->name,
                         type->basic->name);
    if (type->size == 0)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_OP,
                     "MPI_%s is not defined on a type that mixes basic types; use MPI_Op_create",
                     op->name);
}

// b = a op b, for at most CHUNK_BYTES of two streams.
static void combine_packed(const weft_op *op, const weft_type *basic, const void *a, void *b,
                           size_t bytes) {
    weft_kernel *kernel = weft_op_kernel(op, basic);
    if (basic->dense) {
        kernel(b, a, b, bytes / basic->size);
        return;
    }
    char spread_a[2 * CHUNK_BYTES], spread_b[2 * CHUNK_BYTES]; // no pair is half padding
    weft_unpack(spread_a, basic, 0, a, bytes);
    weft_unpack(spread_b, basic, 0, b, bytes);
    kernel(spread_b, spread_a, spread_b, bytes / basic->size);
    weft_pack(b, spread_b, basic, 0, bytes);
}

// out = a op b, over a range of their streams. If `a` is `packed`, it is that range alone.
static WEFT_NOINLINE void reduce_with_gaps(const weft_op *op, void *out, const char *a, bool packed,
                                           const void *b, const weft_type *type, size_t offset,
                                           size_t bytes) {
    char packed_a[CHUNK_BYTES], packed_b[CHUNK_BYTES];
    size_t chunk = CHUNK_BYTES - CHUNK_BYTES % type->basic->size;
    for (size_t done = 0; done < bytes; done += chunk) {
        size_t taken = WEFT_MIN(chunk, bytes - done);
        if (!packed)
            weft_pack(packed_a, a, type, offset + done, taken);
        weft_pack(packed_b, b, type, offset + done, taken);
        combine_packed(op, type->basic, packed ? a + done : packed_a, packed_b, taken);
        weft_unpack(out, type, offset + done, packed_b, taken);
    }
}

static void reduce_for_user(const weft_op *op, void *out, const void *a, const void *b,
                            size_t count, const weft_type *type) {
    size_t bytes = count * type->size;
    if (out != a || a == b) {
        weft_type_copy(out, type, b, type, bytes);
        op->apply(op, a, out, count, type);
    } else if (op->commutative) {
        op->apply(op, b, out, count, type);
    } else {
        // The user's function sees this buffer, so its base is as well aligned as any.
        int64_t lowest;
        size_t span = weft_type_span(type, count, &lowest);
        WEFT_SCOPED char *memory = weft_alloc(span + _Alignof(max_align_t));
        char *scratch = weft_address(memory, -(lowest & -(int64_t) _Alignof(max_align_t)));
        weft_type_copy(scratch, type, b, type, bytes);
        op->apply(op, a, scratch, count, type);
        weft_type_copy(out, type, scratch, type, bytes);
    }
}

static WEFT_NOINLINE void reduce_slowly(const weft_op *op, void *out, const void *a, const void *b,
                                        size_t count, const weft_type *type) {
    size_t bytes = count * type->size;
    if (bytes == 0)
        return;
    if (op->index == WEFT_OP_USER)
        reduce_for_user(op, out, a, b, count, type);
    else if (weft_op_is_one_sided(op->index))
        weft_type_copy(out, type, op->index == WEFT_OP_REPLACE ? a : b, type, bytes);
    else if (weft_type_is_run(type, count) && type->basic->dense)
        weft_op_kernel(op, type->basic)(weft_address(out, type->first),
                                        weft_address(a, type->first), weft_address(b, type->first),
                                        bytes / type->basic->size);
    else
        reduce_with_gaps(op, out, a, false, b, type, 0, bytes);
}

void weft_reduce_into(const weft_op *op, void *out, const void *a, const void *b, size_t count,
                      const weft_type *type) {
    weft_kernel *kernel = type->predefined ? weft_op_kernel(op, type) : NULL;
    if (weft_likely(kernel))
        kernel(out, a, b, count);
    else
        reduce_slowly(op, out, a, b, count, type);
}

void weft_accumulate(const weft_op *op, void *base, const weft_type *type, size_t offset,
                     const void *packed, size_t bytes) {
    if (bytes == 0 || op->index == WEFT_OP_NO_OP)
        return;
    if (op->index == WEFT_OP_REPLACE) {
        weft_unpack(base, type, offset, packed, bytes);
    } else if (type->dense && type->basic->dense) {
        char *target = weft_address(base, type->first + offset);
        weft_op_kernel(op, type->basic)(target, packed, target, bytes / type->basic->size);
    } else {
        reduce_with_gaps(op, base, packed, true, base, type, offset, bytes);
    }
}
