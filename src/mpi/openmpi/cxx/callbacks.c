// Calls the C++ binding's callbacks, which take objects where C's take handles.
#include <stdatomic.h>

#include "mpi/openmpi/cxx/binding.h"

typedef weft_cxx_object wrapping(void *handle);

static weft_cxx_object wrap_comm(void *comm) {
    int inter = false, topology = MPI_UNDEFINED;
    PMPI_Comm_test_inter(comm, &inter);
    if (inter)
        return WEFT_CXX_OBJECT(Intercomm, comm);
    PMPI_Topo_test(comm, &topology);
    if (weft_openmpi_topology_in(topology) == MPI_CART)
        return WEFT_CXX_OBJECT(Cartcomm, comm);
    if (weft_openmpi_topology_in(topology) == MPI_GRAPH)
        return WEFT_CXX_OBJECT(Graphcomm, comm);
    return WEFT_CXX_OBJECT(Intracomm, comm);
}

static weft_cxx_object wrap_type(void *type) {
    return WEFT_CXX_OBJECT(Datatype, type);
}

static weft_cxx_object wrap_window(void *window) {
    return WEFT_CXX_OBJECT(Win, window);
}

// Reductions. The binding only takes this function's address, so its parameters are those of the
// relay in ../../op.c.

typedef void reduction(const void *in, void *inout, int count, const weft_cxx_object *type);

void ompi_mpi_cxx_op_intercept(const void *in, void *inout, int count, void *type,
                               reduction *function) {
    function(in, inout, count, &WEFT_CXX_OBJECT(Datatype, type));
}

// Generalized requests.

typedef struct {
    void *const *methods;
    weft_openmpi_status status;
} status_object;

typedef struct { // as the binding's Grequest::Start makes it
    void *state;
    int (*query)(void *state, status_object *status);
    int (*free)(void *state);
    int (*cancel)(void *state, bool complete);
} request_callbacks;

// operator delete(void *), from the program's C++ library
void _ZdlPv(void *memory) __attribute__((weak));

int ompi_mpi_cxx_grequest_query_fn_intercept(request_callbacks *own, weft_openmpi_status *status) {
    status_object object = {WEFT_CXX_METHODS(Status), *status};
    int code = own->query(own->state, &object);
    *status = object.status;
    return code;
}

int ompi_mpi_cxx_grequest_free_fn_intercept(request_callbacks *own) {
    int code = own->free(own->state);
    _ZdlPv(own);
    return code;
}

int ompi_mpi_cxx_grequest_cancel_fn_intercept(request_callbacks *own, int complete) {
    return own->cancel(own->state, complete);
}

// Attributes. Each callback of a key is in C or in C++.

typedef struct key_callbacks {
    int (*c_copy)(void *handle, int key, void *state, void *value, void *copy, int *keep);
    int (*c_discard)(void *handle, int key, void *value, void *state);
    int (*copy)(weft_cxx_object *object, int key, void *state, void *value, void *copy, bool *keep);
    int (*discard)(weft_cxx_object *object, int key, void *value, void *state);
    void *state;
    wrapping *wrap;
    struct key_callbacks *next;
} key_callbacks;

// Nothing tells when a key's last attribute has gone, so these last as long as the process.
static key_callbacks *_Atomic all_keys;

static int copy_attribute(void *handle, int key, key_callbacks *own, void *value, void *copy,
                          int *keep) {
    if (own->c_copy)
        return own->c_copy(handle, key, own->state, value, copy, keep);
    weft_cxx_object object = own->wrap(handle);
    bool kept = false;
    int code = own->copy(&object, key, own->state, value, copy, &kept);
    *keep = kept;
    return code;
}

static int discard_attribute(void *handle, int key, void *value, key_callbacks *own) {
    if (own->c_discard)
        return own->c_discard(handle, key, value, own->state);
    weft_cxx_object object = own->wrap(handle);
    return own->discard(&object, key, value, own->state);
}

static key_callbacks *keep_callbacks(key_callbacks callbacks) {
    key_callbacks *kept = weft_alloc(sizeof *kept);
    *kept = callbacks;
    kept->next = atomic_exchange(&all_keys, kept);
    return kept;
}

// MPI::Comm::do_create_keyval and its kin
#define CREATE_KEY(Sort, wrap, mangled)                                                            \
    int mangled(void *c_copy, void *c_discard, void *copy, void *discard, void *state, int *key) { \
        key_callbacks own = {c_copy, c_discard, copy, discard, state, wrap, NULL};                 \
        return PMPI_##Sort##_create_keyval((void *)copy_attribute, (void *)discard_attribute, key, \
                                           keep_callbacks(own));                                   \
    }

// clang-format off
CREATE_KEY(Comm, wrap_comm,
    _ZN3MPI4Comm16do_create_keyvalEPFiP19ompi_communicator_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri)
CREATE_KEY(Type, wrap_type,
    _ZN3MPI8Datatype16do_create_keyvalEPFiP15ompi_datatype_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_PKvS3_RbEPFiRS0_iS3_S3_ES3_Ri)
CREATE_KEY(Win, wrap_window,
    _ZN3MPI3Win16do_create_keyvalEPFiP10ompi_win_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri)
// clang-format on

// Error handlers. These methods return an object, whose place C can name only where it is passed
// as the first argument.
#ifdef __x86_64__

typedef void handler_function(weft_cxx_object *object, int *code, ...);

static weft_cxx_object wrap_file(void *file) {
    return WEFT_CXX_OBJECT(File, file);
}

// MPI::Comm::Create_errhandler and its kin
#define CREATE_HANDLER(Sort, wrap, mangled)                                                        \
    static void handle_for_##Sort(void *handle, int code, handler_function *function) {            \
        weft_cxx_object object = wrap(handle);                                                     \
        function(&object, &code);                                                                  \
    }                                                                                              \
    weft_cxx_object *mangled(weft_cxx_object *result, handler_function *function) {                \
        MPI_Errhandler made = OPENMPI_ERRHANDLER_NULL;                                             \
        PMPIX_##Sort##_create_errhandler_x(handle_for_##Sort, NULL, function, &made);              \
        *result = WEFT_CXX_OBJECT(Errhandler, made);                                               \
        return result;                                                                             \
    }

CREATE_HANDLER(Comm, wrap_comm, _ZN3MPI4Comm17Create_errhandlerEPFvRS0_PizE)
CREATE_HANDLER(File, wrap_file, _ZN3MPI4File17Create_errhandlerEPFvRS0_PizE)
CREATE_HANDLER(Win, wrap_window, _ZN3MPI3Win17Create_errhandlerEPFvRS0_PizE)

#endif
