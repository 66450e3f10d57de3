// A communicator's topology, which is its owner's `detail`. This rank's neighbours are also in the
// engine's communicator, for the neighbourhood collectives.
#pragma once

#include "mpi/communicator/comm.h"

typedef struct {
    int kind;      // MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH
    bool weighted; // of a distributed graph
    // Two lists: dimensions and periods; index and edges; or the weights in and out.
    int first_count, second_count;
    int values[];
} weft_topology;

static inline int *weft_second_list(weft_topology *topology) {
    return topology->values + topology->first_count;
}

// A list that is NULL is left zero.
weft_topology *weft_topology_attach(weft_comm *comm, int kind, int first_count, const int *first,
                                    int second_count, const int *second);

// Copies the lists; one that is NULL is left zero.
void weft_neighbours_set(weft_comm *comm, int source_count, const int *sources,
                         int destination_count, const int *destinations);

int weft_topology_take(const weft_comm *comm, int kind, weft_topology **topology);

// Collective: a communicator of the first `size` ranks, and NULL for the others.
int weft_comm_of_first(weft_comm *comm, int size, weft_comm **made);

// Copies as many as there are, and as fit.
void weft_give_ints(int *to, int room, const int *from, int count);
