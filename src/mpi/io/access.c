// The reading and writing calls, which differ in where they start, in whether all ranks take part,
// and in how they report their end. The nonblocking and split forms do their work at once.
#include <stdlib.h>

#include "mpi/io/file.h"

#include "base/base.h"
#include "base/error.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/request.h"

enum {
    READ = 0,
    WRITE = 1,
    ALL = 2, // collective
    // Where it starts, if not at the individual pointer.
    AT = 4,
    SHARED = 8,
    ORDERED = 16,
    NONBLOCKING = 32,
};

typedef struct {
    int how;
    weft_file *file;
    const void *base;
    int64_t count;
    weft_type *type;
    int64_t offset; // for AT
} io;

// Gives the size in the file of one element, and of them all.
static int measure(const io *call, int64_t *size, int64_t *bytes) {
    const weft_file *file = call->file;
    if (call->how & WRITE && file->mode & MPI_MODE_RDONLY && (WEFT_STRICT || call->count))
        return weft_fail(WEFT_ERR_READ_ONLY, "the file was opened with MPI_MODE_RDONLY");
    if (!(call->how & WRITE) && file->mode & MPI_MODE_WRONLY)
        return weft_fail(WEFT_ERR_ACCESS, "the file was opened with MPI_MODE_WRONLY");
    if (!(call->how & (SHARED | ORDERED)))
        WEFT_TRY(weft_file_check_seekable(file));
    int64_t extent;
    WEFT_TRY(weft_datarep_measure(file->view.datarep, call->type, size, &extent));
    if (__builtin_mul_overflow(call->count, *size, bytes))
        return weft_fail(WEFT_ERR_COUNT, "the data would take more than 2^63 bytes");
    if (*bytes % file->view.unit)
        return weft_fail(WEFT_ERR_TYPE,
                         "%lld bytes are not a whole number of the view's etypes, of %lld each",
                         (long long)*bytes, (long long)file->view.unit);
    if (*bytes && !file->view.layout->size && call->how & WRITE)
        return weft_fail(WEFT_ERR_IO, "the view's filetype is empty, so the data has no place");
    *bytes = file->view.layout->size ? *bytes : 0;
    return WEFT_OK;
}

// The last rank learns the total from a scan, and moves the shared pointer for all.
static int reserve_in_order(weft_file *file, int64_t etypes, int64_t *offset) {
    weft_comm *comm = file->comm;
    weft_type *type = &weft_types[WEFT_INT64_T];
    int64_t through, start = 0;
    weft_call scan = {.kind = WEFT_SCAN,
                      .op = &weft_ops[WEFT_OP_SUM],
                      .send = {&etypes, 1, type, NULL},
                      .receive = {&through, 1, type, NULL}};
    WEFT_TRY(weft_collective_run(comm, &scan));
    bool last = comm->rank == comm->size - 1;
    int error = last ? weft_shared_update(file, WEFT_OP_SUM, through, &start) : WEFT_OK;
    WEFT_TRY(weft_bcast(comm, &start, sizeof start, comm->size - 1));
    *offset = start + through - etypes;
    return error;
}

// Finds where the access starts, and moves the pointer that it uses past what it asks for.
static int reserve(const io *call, int64_t bytes, int64_t *position) {
    weft_file *file = call->file;
    int64_t etypes = bytes / file->view.unit;
    int64_t offset = call->how & AT ? call->offset : file->position;
    if (call->how & SHARED)
        WEFT_TRY(weft_shared_update(file, WEFT_OP_SUM, etypes, &offset));
    if (call->how & ORDERED)
        WEFT_TRY(reserve_in_order(file, etypes, &offset));
    WEFT_TRY(weft_view_locate(&file->view, offset, bytes, position));
    if (!(call->how & (AT | SHARED | ORDERED)))
        file->position += etypes;
    return WEFT_OK;
}

static int transfer(const io *call, weft_range *range, int error) {
    if (call->how & (ALL | ORDERED))
        return weft_file_transfer_all(range, error);
    return error ? error : weft_file_transfer(range);
}

// Goes through memory of its own, which has the data as the file holds it.
static int transfer_converted(const io *call, weft_range *range, int64_t size) {
    const weft_datarep *datarep = call->file->view.datarep;
    WEFT_SCOPED void *stored = malloc(range->data.bytes);
    range->data = weft_data_bytes(stored, range->data.bytes);
    int error = WEFT_REQUIRE(stored, NO_MEM, "no memory to convert %zu bytes", range->data.bytes);
    if (!error && range->writing)
        error = weft_datarep_convert(datarep, true, (void *)call->base, call->type,
                                     call->count * call->type->size, stored);
    error = transfer(call, range, error);
    range->moved = weft_datarep_stream_bytes(datarep, call->type, size, range->moved);
    if (error || range->writing || !range->moved)
        return error;
    return weft_datarep_convert(datarep, false, (void *)call->base, call->type, range->moved,
                                stored);
}

// The standard leaves the individual pointer past all that a read asked for. MPICH stops it at the
// end of the file, if the read is blocking and has no gaps on either side.
static bool pointer_stops_at_end(const io *call) {
    bool plain_read = !(call->how & ~ALL);
    return WEFT_LIKE_MPICH && plain_read && call->file->view.layout->dense && call->type->dense;
}

// A rank that fails still does its part in a collective.
static int access_file(const io *call, size_t *moved) {
    weft_file *file = call->file;
    int64_t size = 0, bytes = 0;
    weft_range range = {.file = file,
                        .writing = call->how & WRITE,
                        .data = weft_data_of(call->base, call->count, call->type)};
    int error = measure(call, &size, &bytes);
    if (!error)
        error = reserve(call, bytes, &range.position);
    else if (call->how & ORDERED)
        reserve_in_order(file, 0, &range.position);
    range.data.bytes = error ? 0 : bytes;

    unsigned seeks_before = file->seeks;
    if (file->view.datarep && range.data.bytes)
        error = transfer_converted(call, &range, size);
    else
        error = transfer(call, &range, error);
    *moved = range.moved;

    bool another_thread_sought = file->seeks != seeks_before;
    if (!error && bytes && pointer_stops_at_end(call) && !another_thread_sought) {
        int64_t stored = (int64_t)((__int128)range.moved * size / call->type->size);
        file->position -= bytes / file->view.unit - stored / file->view.unit;
    }
    return error;
}

// Gives the bytes of memory that were moved.
static int perform(const io *call, size_t *moved) {
    weft_file *file = call->file;
    bool converts = file->view.datarep != NULL;
    weft_type_hold(call->type); // a callback or another thread may free it
    file->accesses++;
    file->converting += converts;
    int error = access_file(call, moved);
    file->converting -= converts;
    file->accesses--;
    weft_state_changed = true; // for a thread that waits to close the file
    weft_type_release(call->type);
    return error;
}

static int blocking(io call, MPI_Status *status) {
    size_t moved;
    int error = perform(&call, &moved);
    weft_give_status(status, WEFT_ANY_SOURCE, WEFT_ANY_TAG, moved, false);
    return error;
}

// The collective forms come here without ALL, since they may not wait for other ranks.
static int immediate(io call, weft_request **request) {
    size_t moved;
    call.how |= NONBLOCKING;
    WEFT_TRY(perform(&call, &moved));
    *request = weft_request_create(&weft_plain_class, NULL);
    (*request)->bytes = moved;
    weft_request_step(*request);
    return WEFT_OK;
}

static int begin(io call) {
    if (call.file->split)
        return weft_fail(WEFT_ERR_IO, "the file's last split collective has not been ended");
    WEFT_TRY(perform(&call, &call.file->split_bytes));
    call.file->split = true;
    return WEFT_OK;
}

static int end(weft_file *file, MPI_Status *status) {
    if (!file->split)
        return weft_fail(WEFT_ERR_IO, "the file has no split collective to end");
    file->split = false;
    weft_give_status(status, WEFT_ANY_SOURCE, WEFT_ANY_TAG, file->split_bytes, false);
    return WEFT_OK;
}

#include "api/file_access.inc"
