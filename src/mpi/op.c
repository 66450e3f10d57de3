// The program's own reduction operations.
#include "mpi/chapter.h"
#include "mpi/foreign.h"

typedef struct {
    weft_op op;
    weft_callback *function;
    bool large;
} user_op;

static void apply(const weft_op *op, const void *in, void *inout, size_t count,
                  const weft_type *type) {
    const user_op *user = op->owner;
    // The program may have freed its handle since it started a nonblocking reduction.
    const MPI_Datatype handle = weft_type_handle(type);
    while (count) {
        size_t taken = user->large ? count : WEFT_MIN(count, INT_MAX);
        if (user->large)
            ((MPI_User_function_c *)user->function)((void *)in, inout, &(MPI_Count){taken},
                                                    &(MPI_Datatype){handle});
        else
            ((MPI_User_function *)user->function)((void *)in, inout, &(int){taken},
                                                  &(MPI_Datatype){handle});
        in = weft_address(in, taken * type->extent);
        inout = weft_address(inout, taken * type->extent);
        count -= taken;
    }
    if (!type->predefined)
        weft_owner_close(type->owner);
}

static int mpi_op_create(bool large, weft_callback *function, int commute, weft_op **op) {
    weft_take_language(); // a function in Fortran is called just as one in C
    user_op *user = weft_alloc(sizeof *user);
    *user = (user_op){.function = function, .large = large};
    user->op = (weft_op){.index = WEFT_OP_USER,
                         .commutative = commute,
                         .references = 1,
                         .apply = apply,
                         .owner = user,
                         .release_owner = free};
    *op = &user->op;
    return WEFT_OK;
}

static int mpi_op_free(weft_owner *owner) {
    weft_op_release(weft_object_of(owner));
    weft_handle_free(owner);
    return WEFT_OK;
}

static int mpi_reduce_local(const void *in, void *inout, int64_t count, const weft_type *type,
                            const weft_op *op) {
    if (op->index >= WEFT_OP_REPLACE)
        return weft_fail(WEFT_ERR_OP, "MPI_%s is only for one-sided calls", weft_op_name(op));
    if (in && in == inout && count)
        return weft_fail(WEFT_ERR_BUFFER, "inbuf and inoutbuf are the same buffer");
    weft_reduce(op, in, inout, count, type);
    return WEFT_OK;
}

#include "api/op.inc"
