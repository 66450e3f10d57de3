// Reductions. In `a op b`, `a` is the operand of the lower ranks: MPI's `in`, with `b` its `inout`.
// Operands need no alignment. Holding and releasing an operation need the caller's lock.
#pragma once

#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"

// In the order of their handles in MPICH's ABI, where the first is 1.
// clang-format off
#define WEFT_PREDEFINED_OPS(X)                                                                     \
    X(MAX) X(MIN) X(SUM) X(PROD) X(LAND) X(BAND) X(LOR) X(BOR) X(LXOR) X(BXOR) X(MINLOC) X(MAXLOC) \
    X(REPLACE) X(NO_OP)
// clang-format on

enum {
    WEFT_OP_USER,
#define X(name) WEFT_OP_##name,
    WEFT_PREDEFINED_OPS(X)
#undef X
        WEFT_OP_COUNT
};

typedef struct weft_op {
    int index;        // in weft_ops, or WEFT_OP_USER
    const char *name; // of a predefined one, such as "SUM"
    bool commutative;
    int references;
    // For a user's operation: inout = in op inout.
    void (*apply)(const struct weft_op *op, const void *in, void *inout, size_t count,
                  const weft_type *type);
    void (*release)(struct weft_op *op); // frees it, when the last reference goes
} weft_op;

extern weft_op weft_ops[WEFT_OP_COUNT];

// MPI_REPLACE and MPI_NO_OP combine nothing, and serve only in one-sided updates. They come last.
static inline bool weft_op_is_one_sided(int index) {
    return index >= WEFT_OP_REPLACE;
}

static inline void weft_op_hold(const weft_op *op) {
    if (op->index == WEFT_OP_USER)
        ((weft_op *)op)->references++;
}

static inline void weft_op_release(const weft_op *op) {
    if (op->index == WEFT_OP_USER && --((weft_op *)op)->references == 0)
        op->release((weft_op *)op);
}

// out = a op b, for arrays of a predefined type. `out` may be `a` or `b`, or else overlaps neither.
typedef void weft_kernel(void *out, const void *a, const void *b, size_t count);

// Filled when the library is loaded, with the best that the processor can run.
extern weft_kernel *weft_kernels[WEFT_TYPE_COUNT][WEFT_OP_COUNT];

// Fills it again with vectors of at most `widest` bits, and returns the width that it chose.
int weft_kernels_choose(int widest);

// NULL for a user's operation, and for one that is not defined on the predefined type `basic`.
static inline weft_kernel *weft_op_kernel(const weft_op *op, const weft_type *basic) {
    return weft_kernels[weft_type_index(basic)][op->index];
}

int weft_op_check_slowly(const weft_op *op, const weft_type *type);

// Fails with WEFT_ERR_OP unless `op` is defined on `type`, as the functions below require. REPLACE,
// NO_OP and users' operations suit every type; a derived type suits what its `basic` does.
static inline int weft_op_check(const weft_op *op, const weft_type *type) {
    if (weft_likely(type->basic && weft_op_kernel(op, type->basic)))
        return WEFT_OK;
    return weft_op_check_slowly(op, type);
}

// out = a op b, where `out` may be `a` or `b`.
void weft_reduce_into(const weft_op *op, void *out, const void *a, const void *b, size_t count,
                      const weft_type *type);

// target = packed op target, over a range of the target's stream. The operation is predefined and,
// but for REPLACE and NO_OP, `offset` and `bytes` are multiples of type->basic->size.
void weft_accumulate(const weft_op *op, void *base, const weft_type *type, size_t offset,
                     const void *packed, size_t bytes);
