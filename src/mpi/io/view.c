// Views, and the two pointers that move through them.
#include "mpi/io/file.h"

#include "base/base.h"
#include "base/error.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/core/data.h"
#include "engine/rma/epoch.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "mpi/entry/argument.h"
#include "mpi/info.h"

void weft_view_release(weft_view *view) {
    weft_type_release(view->etype);
    weft_type_release(view->filetype);
    weft_type_release(view->layout);
}

weft_file_span weft_view_span(const weft_view *view, int64_t position, int64_t bytes) {
    const weft_type *layout = view->layout;
    if (!bytes || weft_type_order(layout) != WEFT_ASCENDING ||
        (layout->true_extent > layout->extent && position % layout->size + bytes > layout->size))
        return (weft_file_span){0};
    int64_t first = weft_view_place(view, position);
    int64_t length = weft_view_place(view, position + bytes - 1) + 1 - first;
    double runs = (double)bytes / layout->size * weft_type_runs(layout);
    return (weft_file_span){first, length, length > bytes ? runs : 0};
}

int64_t weft_view_below(const weft_view *view, int64_t position, int64_t bytes, int64_t offset) {
    if (bytes == 0 || weft_view_place(view, position + bytes - 1) < offset)
        return bytes;
    int64_t low = 0, high = WEFT_MIN(bytes, offset - weft_view_place(view, position));
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (weft_view_place(view, position + middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int weft_view_locate(const weft_view *view, int64_t offset, int64_t bytes, int64_t *position) {
    WEFT_TRY(WEFT_NATURAL(offset, ARG));
    const weft_type *layout = view->layout;
    __int128 end = (__int128)offset * view->unit + bytes, reach = 0;
    if (end > 0 && end < INT64_MAX && layout->size)
        reach = (end - 1) / layout->size * layout->extent;
    reach += (__int128)view->displacement + layout->true_lb;
    // The margin lets windows and buffers be added to any offset.
    if (end >= INT64_MAX / 2 || reach < 0 || reach + layout->true_extent >= INT64_MAX / 2)
        return weft_fail(WEFT_ERR_ARG, "the access at offset %lld lies outside any possible file",
                         (long long)offset);
    *position = offset * view->unit;
    return WEFT_OK;
}

int weft_shared_update(weft_file *file, int op, int64_t operand, int64_t *before) {
    weft_access access = {.type = &weft_types[WEFT_INT64_T],
                          .bytes = sizeof operand,
                          .origin = weft_data_bytes(&operand, sizeof operand),
                          .result = weft_data_bytes(before, sizeof *before),
                          .op = &weft_ops[op]};
    WEFT_TRY(weft_window_access(file->shared, 0, &access));
    return weft_window_flush(file->shared, 0, false);
}

// The classes are those that programs written for MPICH expect.
static int check_order(const weft_file *file, const weft_type *type, const char *name) {
    weft_order order = weft_type_order(type);
    if (type->true_lb < 0)
        return weft_fail(WEFT_ERR_IO, "%s has a negative displacement", name);
    if (order == WEFT_UNORDERED)
        return weft_fail(WEFT_ERR_IO, "the displacements of %s decrease", name);
    if (order == WEFT_OVERLAPPING && !(file->mode & MPI_MODE_RDONLY))
        return weft_fail(WEFT_ERR_IO, "%s overlaps itself, which needs MPI_MODE_RDONLY", name);
    return WEFT_OK;
}

static int complete_view(const weft_file *file, const char *datarep, weft_view *view) {
    if (view->displacement == MPI_DISPLACEMENT_CURRENT && !(file->mode & MPI_MODE_SEQUENTIAL))
        return weft_fail(WEFT_ERR_ARG, "MPI_DISPLACEMENT_CURRENT needs MPI_MODE_SEQUENTIAL");
    if (view->displacement != MPI_DISPLACEMENT_CURRENT && file->mode & MPI_MODE_SEQUENTIAL)
        return weft_fail(WEFT_ERR_ARG, "MPI_MODE_SEQUENTIAL needs MPI_DISPLACEMENT_CURRENT");
    if (view->displacement != MPI_DISPLACEMENT_CURRENT)
        WEFT_TRY(WEFT_NATURAL(view->displacement, ARG));
    WEFT_TRY(weft_datarep_find(datarep, &view->datarep));
    weft_type *etype;
    WEFT_TRY(weft_datarep_layout(view->datarep, view->etype, &etype));
    view->unit = etype->size;
    int error = check_order(file, etype, "etype");
    weft_type_release(etype);
    WEFT_TRY(error);
    WEFT_TRY(weft_datarep_layout(view->datarep, view->filetype, &view->layout));
    if (view->layout->size && (!view->unit || view->layout->size % view->unit))
        return weft_fail(WEFT_ERR_TYPE, "filetype is not made of whole etypes");
    view->unit = WEFT_MAX(view->unit, 1);
    return check_order(file, view->layout, "filetype");
}

static int byte_offset(const weft_view *view, int64_t offset, int64_t *place) {
    int64_t position;
    WEFT_TRY(weft_view_locate(view, offset, 1, &position));
    *place = view->layout->size ? weft_view_place(view, position) : view->displacement;
    return WEFT_OK;
}

// Collective, once no rank is using the shared pointer: zeroes it, and tells where it pointed.
static int rewind_shared(weft_file *file, int64_t *place) {
    int error = WEFT_OK;
    int64_t before = 0;
    if (file->comm->rank == 0)
        error = weft_shared_update(file, WEFT_OP_REPLACE, 0, &before);
    if (!(file->mode & MPI_MODE_SEQUENTIAL))
        return weft_share_failure(file->comm, error);
    WEFT_TRY(weft_bcast(file->comm, &before, sizeof before, 0));
    return weft_share_failure(file->comm, error ? error : byte_offset(&file->view, before, place));
}

static void drop_info(weft_info **info) {
    weft_info_free(*info);
}

static int mpi_file_set_view(weft_file *file, int64_t displacement, weft_type *etype,
                             weft_type *filetype, const char *datarep, const weft_info *info) {
    WEFT_TRY(weft_file_check_idle(file));
    weft_view view = {displacement, etype, filetype, .layout = NULL};
    weft_type_hold(etype);
    weft_type_hold(filetype);
    int64_t current = 0;
    WEFT_FREED_BY(drop_info) weft_info *hints = weft_info_copy(info); // a callback may free it
    file->converting++;
    int error = complete_view(file, datarep, &view);
    file->converting--;
    error = weft_share_failure(file->comm, error);
    if (!error)
        error = rewind_shared(file, &current);
    weft_view_release(error ? &view : &file->view);
    WEFT_TRY(error);
    if (displacement == MPI_DISPLACEMENT_CURRENT)
        view.displacement = current;
    file->view = view;
    file->position = 0;
    file->seeks++;
    return weft_file_take_hints(file, hints);
}

static int mpi_file_get_type_extent(weft_file *file, weft_type *type, int64_t *extent) {
    weft_type_hold(type);
    file->converting++;
    int error = weft_datarep_measure(file->view.datarep, type, &(int64_t){0}, extent);
    file->converting--;
    weft_type_release(type);
    return error;
}

static int mpi_file_get_view(const weft_file *file, MPI_Offset *displacement, weft_type **etype,
                             weft_type **filetype, char *datarep) {
    *displacement = file->view.displacement;
    *etype = file->view.etype;
    *filetype = file->view.filetype;
    weft_type_hold(*etype);
    weft_type_hold(*filetype);
    weft_give_text(datarep, MPI_MAX_DATAREP_STRING, weft_datarep_name(file->view.datarep));
    return WEFT_OK;
}

// The first etype that begins at or past the end of the file.
static int find_end(const weft_file *file, int64_t *offset) {
    int64_t size;
    WEFT_TRY(weft_file_size(file, &size));
    const weft_view *view = &file->view;
    const weft_type *layout = view->layout;
    int64_t past = size - view->displacement - layout->true_lb;
    int64_t tiles = past > 0 && layout->extent > 0 ? (past - 1) / layout->extent : 0;
    int64_t position = tiles * layout->size;
    position += weft_view_below(view, position, layout->size, size);
    *offset = (position + view->unit - 1) / view->unit;
    return WEFT_OK;
}

static int seek(const weft_file *file, int64_t offset, int whence, int64_t *pointer) {
    int64_t origin = whence == MPI_SEEK_CUR ? *pointer : 0;
    if (whence == MPI_SEEK_END)
        WEFT_TRY(find_end(file, &origin));
    else if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR)
        return weft_fail(WEFT_ERR_ARG, "whence is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END");
    if (__builtin_add_overflow(origin, offset, &origin) || origin < 0)
        return weft_fail(WEFT_ERR_ARG, "the new position lies outside the view");
    *pointer = origin;
    return WEFT_OK;
}

static int mpi_file_seek(weft_file *file, int64_t offset, int whence) {
    WEFT_TRY(seek(file, offset, whence, &file->position));
    file->seeks++;
    return WEFT_OK;
}

static int seek_shared_alone(weft_file *file, int64_t offset, int whence) {
    int64_t pointer, before;
    WEFT_TRY(weft_shared_update(file, WEFT_OP_SUM, 0, &pointer));
    WEFT_TRY(seek(file, offset, whence, &pointer));
    return weft_shared_update(file, WEFT_OP_REPLACE, pointer, &before);
}

static int mpi_file_seek_shared(weft_file *file, int64_t offset, int whence) {
    WEFT_TRY(weft_file_same(file->comm, offset, "offset"));
    int error = file->comm->rank == 0 ? seek_shared_alone(file, offset, whence) : WEFT_OK;
    return weft_share_failure(file->comm, error);
}

#include "api/file_view.inc"
