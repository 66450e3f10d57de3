// What the generated entry points use: `_in` converts for the standard ABI, and `_out` from it. A
// null pointer stays null, for the standard ABI's checks.
#pragma once

#include <limits.h>

#include "mpi/openmpi/abi.h"

enum { WEFT_OPENMPI_UNSET = INT_MIN };

// Marks a status, so that what a call does not set is left alone in the program's.
WEFT_INLINE void weft_openmpi_status_blank(MPI_Status *status) {
    status->MPI_SOURCE = WEFT_OPENMPI_UNSET;
    status->MPI_ERROR = WEFT_OPENMPI_UNSET;
}

WEFT_INLINE MPI_Status *weft_openmpi_status_in(MPI_Status *to, const weft_openmpi_status *from) {
    if (!from)
        return NULL;
    to->MPI_SOURCE = (int)weft_openmpi_rank_in(from->MPI_SOURCE);
    to->MPI_TAG = (int)weft_openmpi_tag_in(from->MPI_TAG);
    to->MPI_ERROR = from->MPI_ERROR;
    weft_status_store(to, from->bytes, from->cancelled);
    return to;
}

WEFT_INLINE void weft_openmpi_status_out(weft_openmpi_status *to, const MPI_Status *from) {
    if (from->MPI_ERROR != WEFT_OPENMPI_UNSET)
        to->MPI_ERROR = from->MPI_ERROR;
    if (from->MPI_SOURCE == WEFT_OPENMPI_UNSET)
        return;
    to->MPI_SOURCE = (int)weft_openmpi_rank_out(from->MPI_SOURCE);
    to->MPI_TAG = (int)weft_openmpi_tag_out(from->MPI_TAG);
    to->cancelled = weft_status_cancelled(from);
    to->bytes = (size_t)weft_status_bytes(from);
}

static inline MPI_Status *
weft_openmpi_statuses_blank(weft_openmpi_room *room, const weft_openmpi_status *wanted, int count) {
    if (!wanted)
        return NULL;
    MPI_Status *statuses = weft_openmpi_room_take(room, count, sizeof *statuses);
    for (int i = 0; i < count; i++)
        weft_openmpi_status_blank(&statuses[i]);
    return statuses;
}

static inline void weft_openmpi_statuses_out(weft_openmpi_status *to, const MPI_Status *from,
                                             int count) {
    for (int i = 0; to && i < count; i++)
        weft_openmpi_status_out(&to[i], &from[i]);
}

// The standard ABI reads only a request's number, so an array needs no copy: just its null
// requests change, for the length of the call.
WEFT_INLINE void weft_openmpi_replace(MPI_Request *requests, int count, void *old, void *new) {
    for (int i = 0; requests && i < count; i++)
        if (requests[i] == old)
            requests[i] = new;
}

WEFT_INLINE void weft_openmpi_requests_in(MPI_Request *requests, int count) {
    weft_openmpi_replace(requests, count, OPENMPI_REQUEST_NULL, MPI_REQUEST_NULL);
}

WEFT_INLINE void weft_openmpi_requests_out(MPI_Request *requests, int count) {
    weft_openmpi_replace(requests, count, MPI_REQUEST_NULL, OPENMPI_REQUEST_NULL);
}

// Open MPI does arithmetic on bytes too.
WEFT_INLINE MPI_Datatype weft_openmpi_reduced_in(MPI_Datatype type, MPI_Op op) {
    bool predefined_op = (intptr_t)op > 0;
    return type == OPENMPI_BYTE && predefined_op ? MPI_UNSIGNED_CHAR : weft_openmpi_in(type);
}

static inline int *weft_openmpi_weights_in(const int *weights) {
    if (weights == OPENMPI_UNWEIGHTED)
        return MPI_UNWEIGHTED;
    return weights == OPENMPI_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY : (int *)weights;
}

typedef int64_t weft_openmpi_conversion(int64_t value);

void *weft_openmpi_handles_in(weft_openmpi_room *room, const void *handles, int count);
int *weft_openmpi_ints_in(weft_openmpi_room *room, const int *values, int count,
                          weft_openmpi_conversion *convert);
void weft_openmpi_ints_out(int *values, int count, weft_openmpi_conversion *convert);

// Cuts the text to fit `room`. `length` may be NULL.
void weft_openmpi_text_out(char *to, int room, const char *text, int *length);

// Between any two languages.
int weft_openmpi_copy_status(const void *from, void *to, const char *call);

// These are called in place of the standard ABI's functions, with the same arguments.
__typeof__(standard_MPI_Cancel) weft_openmpi_cancel;
__typeof__(standard_MPI_Comm_split_type) weft_openmpi_comm_split_type;
__typeof__(standard_MPI_Get_library_version) weft_openmpi_get_library_version;
__typeof__(standard_MPI_Get_version) weft_openmpi_get_version;
__typeof__(standard_MPI_Type_get_contents) weft_openmpi_type_get_contents;
