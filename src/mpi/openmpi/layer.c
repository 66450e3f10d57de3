#include "mpi/openmpi/layer.h"

#include <string.h>

#include "base/error.h"
#include "engine/peer/comm.h"
#include "mpi/chapter.h"

void *weft_openmpi_handles_in(weft_openmpi_room *room, const void *handles, int count) {
    if (!handles)
        return NULL;
    void **converted = weft_openmpi_room_take(room, count, sizeof *converted);
    for (int i = 0; i < count; i++)
        converted[i] = weft_openmpi_in(((void *const *)handles)[i]);
    return converted;
}

int *weft_openmpi_ints_in(weft_openmpi_room *room, const int *values, int count,
                          weft_openmpi_conversion *convert) {
    if (!values)
        return NULL;
    int *converted = weft_openmpi_room_take(room, count, sizeof *converted);
    for (int i = 0; i < count; i++)
        converted[i] = (int)convert(values[i]);
    return converted;
}

void weft_openmpi_ints_out(int *values, int count, weft_openmpi_conversion *convert) {
    for (int i = 0; i < count; i++)
        if (convert(values[i]) != values[i])
            values[i] = (int)convert(values[i]);
}

void weft_openmpi_text_out(char *to, int room, const char *text, int *length) {
    int given = weft_give_text(to, room, text);
    if (length)
        *length = given;
}

int weft_openmpi_copy_status(const void *from, void *to, const char *call) {
    if (!from || !to || weft_openmpi_is_ignored(from) || weft_openmpi_is_ignored(to))
        return weft_raise_foreign(weft_fail(WEFT_ERR_IN_STATUS, "real statuses are needed"), call);
    memmove(to, from, sizeof(weft_openmpi_status));
    return MPI_SUCCESS;
}

typedef struct {
    int rank, peers, sources, destinations;
} comm_shape;

static comm_shape shape_of(MPI_Comm handle) {
    comm_shape shape = {.rank = MPI_UNDEFINED};
    bool locked = weft_enter();
    const weft_owner *owner =
        weft_find_owner(&weft_comm_table, WEFT_NUMBER(weft_openmpi_in(handle)));
    if (owner) {
        const weft_comm *comm = weft_object_of(owner);
        shape = (comm_shape){comm->rank, comm->remote->size, comm->neighbours.source_count,
                             comm->neighbours.destination_count};
    }
    weft_leave(locked);
    return shape;
}

int weft_openmpi_peers(MPI_Comm comm) {
    return shape_of(comm).peers;
}

int weft_openmpi_sources(MPI_Comm comm) {
    return shape_of(comm).sources;
}

int weft_openmpi_destinations(MPI_Comm comm) {
    return shape_of(comm).destinations;
}

bool weft_openmpi_has_rank(MPI_Comm comm, int rank) {
    return shape_of(comm).rank == rank;
}
