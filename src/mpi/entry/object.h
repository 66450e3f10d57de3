// The handles of the engine's objects. Each function that gives a handle takes over one reference
// from its caller, and gives the null handle for NULL.
#pragma once

#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "mpi/entry/handle.h"

// Makes the communicator's owner if need be. It lasts as long as the communicator.
weft_owner *weft_comm_owner(weft_comm *comm);
void weft_comm_adopt(weft_comm *comm, weft_owner *owner);
MPI_Comm weft_comm_handle(weft_comm *comm);
// What MPI_Comm_free does.
int weft_comm_handle_free(weft_owner *owner);

// The same handle for as long as the program holds any.
MPI_Group weft_group_handle(weft_group *group);

// Makes a derived type's owner if need be, and sets the type's `owner` and `release_owner`. The
// owner's `detail` is the datatype chapter's, which sets weft_type_table.free_detail.
weft_owner *weft_type_owner(const weft_type *type);
// The same handle for as long as the program holds any.
MPI_Datatype weft_type_handle(const weft_type *type);
// What MPI_Type_free does.
int weft_type_handle_free(weft_owner *owner);

// Gives the null handle for NULL; the object must be one of the table's sort.
static inline uint32_t weft_new_handle(weft_handles *table, void *object) {
    return object ? weft_handle_new(table, object)->handle : table->null;
}
