// Collectives for the library's own use. Each counts as a collective call on the communicator.
#pragma once

#include "datatype/op.h"
#include "engine/request.h"

// As the send buffer: the contribution is already in the receive buffer.
#define WEFT_IN_PLACE ((void *)-1)

int weft_barrier(weft_comm *comm);
int weft_bcast(weft_comm *comm, void *buffer, size_t bytes, int root);
int weft_ibcast(weft_comm *comm, void *buffer, size_t bytes, int root, weft_request **request);
int weft_allgather(weft_comm *comm, const void *mine, void *all, size_t bytes_each);
int weft_alltoall(weft_comm *comm, const void *out, void *in, size_t bytes_each);
int weft_allreduce(weft_comm *comm, const void *mine, void *result, int64_t count, weft_type *type,
                   weft_op *op);
