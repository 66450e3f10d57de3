// Renumbering the ranks of a new topology, so that the ends of heavy edges are near each other.
#pragma once

#include "flow/traffic.h"
#include "mpi/topology/topology.h"

// Like weft_comm_of_first. Each rank gives any part of the graph.
int weft_comm_reordered(weft_comm *comm, int size, const weft_traffic *edges, weft_comm **made);
