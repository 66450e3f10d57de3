// A communicator's topology, which is its owner's `detail`. The engine's communicator also sees
// this rank's neighbours, for the neighbourhood collectives.
#pragma once

#include "flow/traffic.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/object.h"
#include "mpi/info.h"

typedef struct {
    int count;
    const int *items;
} weft_int_list;

typedef struct {
    int kind; // MPI_CART, MPI_GRAPH or MPI_DIST_GRAPH
    weft_int_list sources, destinations;
    weft_int_list dimensions, periods;     // of a grid
    weft_int_list index, edges;            // of a graph
    weft_int_list in_weights, out_weights; // of a distributed graph, if it is weighted
    bool weighted;
} weft_topology;

// Copies the topology, if there is one.
void weft_topology_attach(weft_comm *comm, const weft_topology *topology);

static inline const weft_topology *weft_topology_of(weft_comm *comm) {
    return weft_comm_owner(comm)->detail;
}

static inline int weft_topology_kind(weft_comm *comm) {
    return weft_topology_of(comm) ? weft_topology_of(comm)->kind : MPI_UNDEFINED;
}

// The info key that lets `reorder` renumber ranks, or forbids it.
#define WEFT_REORDER_HINT "weft_reorder"

// Collective: a communicator of the first `size` ranks, and NULL for the others. Given `edges`, of
// which each rank has any part, it renumbers them so that the ends of heavy ones are near, if
// `info`, the hints of `comm` or WEFT_REORDER ask for that on the first rank.
int weft_comm_of_first(weft_comm *comm, int size, const weft_traffic *edges, const weft_info *info,
                       weft_comm **made);

// Copies as many as there are, and as fit.
void weft_give_ints(int *to, int room, weft_int_list from);
