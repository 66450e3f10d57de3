// The program's own reduction operations.
#include <limits.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "mpi/chapter.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/object.h"

typedef struct {
    weft_op op; // first, so that the two have one address
    weft_callback *function;
    weft_language language;
    bool large;
    // A C++ library either has the function called by a relay, or gives it a state.
    void (*relay)(const void *in, void *inout, int count, MPI_Datatype type,
                  weft_callback *function);
    bool stateful;
    void *state;
    void (*destroy)(void *state);
} user_op;

typedef void stateful_function(const void *in, void *inout, MPI_Count count, MPI_Datatype type,
                               void *state);

static void apply(const weft_op *op, const void *in, void *inout, size_t count,
                  const weft_type *type) {
    const user_op *user = (const user_op *)op;
    // The program may have freed its handle since it started a nonblocking reduction.
    weft_type_hold(type);
    uint32_t number = WEFT_NUMBER(weft_type_handle(type));
    const MPI_Datatype handle = (MPI_Datatype)weft_callers_handle(number, user->language);
    while (count) {
        size_t taken = user->large ? count : WEFT_MIN(count, INT_MAX);
        if (user->relay)
            user->relay(in, inout, (int)taken, handle, user->function);
        else if (user->stateful)
            ((stateful_function *)user->function)(in, inout, (MPI_Count)taken, handle, user->state);
        else if (user->large)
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
        weft_type_handle_free(type->owner);
}

static void release(weft_op *op) {
    user_op *user = (user_op *)op;
    if (user->destroy)
        user->destroy(user->state);
    free(user);
}

static int mpi_op_create(bool large, weft_callback *function, int commute, weft_op **op) {
    user_op *user = weft_alloc(sizeof *user);
    *user = (user_op){.function = function, .language = weft_take_language(), .large = large};
    user->op = (weft_op){.index = WEFT_OP_USER,
                         .commutative = commute,
                         .references = 1,
                         .apply = apply,
                         .release = release};
    *op = &user->op;
    return WEFT_OK;
}

#ifndef MPI_ABI
static int mpi_op_create_x(weft_callback *function, void *destroy, int commute, void *state,
                           weft_op **op) {
    WEFT_TRY(WEFT_NEED(function));
    WEFT_TRY(mpi_op_create(true, function, commute, op));
    user_op *user = (user_op *)*op;
    user->stateful = true;
    user->state = state;
    user->destroy = destroy;
    return WEFT_OK;
}

static int mpi_op_set_cxx(const weft_op *op, void *relay) {
    WEFT_TRY(WEFT_REQUIRE(op->index == WEFT_OP_USER, OP, "the operation is predefined"));
    ((user_op *)op)->relay = relay;
    return WEFT_OK;
}
#else
// Open MPI's C++ binding creates the operation with its relay, and then names the function.
static int mpi_op_set_cxx_callback(const weft_op *op, void *function) {
    WEFT_TRY(WEFT_REQUIRE(op->index == WEFT_OP_USER, OP, "the operation is predefined"));
    user_op *user = (user_op *)op;
    user->relay = (void *)user->function;
    user->function = function;
    return WEFT_OK;
}
#endif

static int mpi_reduce_local(const void *in, void *inout, int64_t count, const weft_type *type,
                            const weft_op *op) {
    if (in && in == inout && count)
        return weft_fail(WEFT_ERR_BUFFER, "inbuf and inoutbuf are the same buffer");
    // The program's function may free either.
    weft_op_hold(op);
    weft_type_hold(type);
    weft_reduce_into(op, inout, in, inout, count, type);
    weft_type_release(type);
    weft_op_release(op);
    return WEFT_OK;
}

#include "api/op.inc"
