// What all topologies share, and the two kinds of graph.
#include <limits.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/peer/comm.h"
#include "flow/traffic.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/object.h"
#include "mpi/info.h"
#include "mpi/topology/topology.h"

#ifndef MPI_ABI
static int unweighted, weights_empty;
int *const MPI_UNWEIGHTED = &unweighted, *const MPI_WEIGHTS_EMPTY = &weights_empty;
#endif

void weft_give_ints(int *to, int room, weft_int_list from) {
    weft_copy(to, from.items, WEFT_MIN(room, from.count) * sizeof *to);
}

// The copy is one block of memory, with its lists at the end.
void weft_topology_attach(weft_comm *comm, const weft_topology *topology) {
    if (!topology)
        return;
    weft_topology copy = *topology;
    weft_int_list *lists[] = {&copy.sources,    &copy.destinations, &copy.dimensions,
                              &copy.periods,    &copy.index,        &copy.edges,
                              &copy.in_weights, &copy.out_weights};
    size_t total = 0;
    for (size_t i = 0; i < WEFT_COUNT(lists); i++)
        total += lists[i]->count;
    weft_topology *block = weft_alloc(sizeof copy + total * sizeof(int));
    int *room = (int *)(block + 1);
    for (size_t i = 0; i < WEFT_COUNT(lists); i++) {
        weft_give_ints(room, INT_MAX, *lists[i]);
        lists[i]->items = room;
        room += lists[i]->count;
    }
    *block = copy;
    weft_comm_owner(comm)->detail = block;
    comm->neighbours = (weft_neighbours){true,
                                         copy.kind == MPI_CART,
                                         copy.sources.count,
                                         copy.destinations.count,
                                         copy.sources.items,
                                         copy.destinations.items};
}

// With `or_none`, a rank may be MPI_PROC_NULL.
static int check_ranks(const char *name, const int *ranks, int count, int size, bool or_none) {
    if (count && !ranks)
        return weft_fail(WEFT_ERR_ARG, "the list of each %s is NULL", name);
    for (int index = 0; index < count; index++) {
        int rank = ranks[index];
        bool valid = (rank >= 0 && rank < size) || (or_none && rank == MPI_PROC_NULL);
        if (!valid)
            return weft_bad_rank(WEFT_ERR_RANK, name, rank, size);
    }
    return WEFT_OK;
}

static int mpi_graph_map(const weft_comm *comm, int nodes, const int *index, const int *edges,
                         int *rank) {
    if (nodes > comm->size)
        return weft_fail(WEFT_ERR_ARG, "the graph has %d nodes, but there are only %d ranks", nodes,
                         comm->size);
    for (int node = 0; node < nodes; node++)
        if (index[node] < (node ? index[node - 1] : 0))
            return weft_fail(WEFT_ERR_ARG, "index[%d] gives a negative number of edges", node);
    WEFT_TRY(check_ranks("edge", edges, nodes ? index[nodes - 1] : 0, nodes, false));
    *rank = comm->rank < nodes ? comm->rank : MPI_UNDEFINED;
    return WEFT_OK;
}

static weft_int_list edges_of(const weft_topology *graph, int rank) {
    int first = rank ? graph->index.items[rank - 1] : 0;
    return (weft_int_list){graph->index.items[rank] - first,
                           (int *)weft_address(graph->edges.items, first * sizeof(int))};
}

static int mpi_graph_create(weft_comm *comm, int nodes, const int *index, const int *edges,
                            weft_comm **made) {
    int rank;
    WEFT_TRY(mpi_graph_map(comm, nodes, index, edges, &rank));
    WEFT_TRY(weft_comm_of_first(comm, nodes, NULL, NULL, made));
    if (!*made)
        return WEFT_OK;
    weft_topology graph = {MPI_GRAPH, .index = {nodes, index}, .edges = {index[nodes - 1], edges}};
    graph.sources = edges_of(&graph, rank);
    graph.destinations = graph.sources;
    weft_topology_attach(*made, &graph);
    return WEFT_OK;
}

static bool has_weights(const int *weights) {
    return weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

static int check_weights(const int *weights, int count) {
    if (count && (!weights || weights == MPI_WEIGHTS_EMPTY))
        return weft_fail(WEFT_ERR_ARG, "the weights are missing: pass MPI_UNWEIGHTED for none");
    for (int index = 0; has_weights(weights) && index < count; index++)
        WEFT_TRY(
            WEFT_DEMAND(weights[index] >= 0, ARG, "a weight is negative (%d)", weights[index]));
    return WEFT_OK;
}

static int mpi_dist_graph_create_adjacent(weft_comm *comm, int in, const int *sources,
                                          const int *in_weights, int out, const int *destinations,
                                          const int *out_weights, const weft_info *info,
                                          weft_comm **made) {
    // MPICH allows MPI_PROC_NULL here, which in its ABI is also the engine's WEFT_PROC_NULL.
    WEFT_TRY(check_ranks("source", sources, in, comm->size, !WEFT_STRICT));
    WEFT_TRY(check_ranks("destination", destinations, out, comm->size, !WEFT_STRICT));
    WEFT_TRY(check_weights(in_weights, in));
    WEFT_TRY(check_weights(out_weights, out));
    WEFT_TRY(weft_comm_of_first(comm, comm->size, NULL, NULL, made));
    bool weighted = in_weights != MPI_UNWEIGHTED && out_weights != MPI_UNWEIGHTED;
    weft_topology graph = {MPI_DIST_GRAPH,
                           {in, sources},
                           {out, destinations},
                           .in_weights = {weighted ? in : 0, in_weights},
                           .out_weights = {weighted ? out : 0, out_weights},
                           .weighted = weighted};
    weft_topology_attach(*made, &graph);
    weft_comm_hint(*made, info);
    return WEFT_OK;
}

// One end of an edge, as told to the rank at that end.
typedef struct {
    int rank, position; // to whom it goes, and its place among those that go there
    int other, weight, incoming;
} edge_end;

static int by_rank(const void *left, const void *right) {
    const edge_end *first = left, *second = right;
    return first->rank != second->rank ? first->rank - second->rank
                                       : first->position - second->position;
}

static void attach_ends(weft_comm *comm, const edge_end *ends, int count, bool weighted) {
    WEFT_SCOPED int *ranks = WEFT_NEW(int, count), *weights = WEFT_NEW(int, count);
    int in = 0;
    for (int index = 0; index < count; index++)
        in += ends[index].incoming;
    int next_in = 0;
    int next_out = in;
    for (const edge_end *end = ends; end < ends + count; end++) {
        int place = end->incoming ? next_in++ : next_out++;
        ranks[place] = end->other;
        weights[place] = end->weight;
    }
    weft_topology graph = {MPI_DIST_GRAPH,
                           {in, ranks},
                           {count - in, ranks + in},
                           .in_weights = {in, weights},
                           .out_weights = {count - in, weights + in},
                           .weighted = weighted};
    weft_topology_attach(comm, &graph);
}

// Lays blocks of `counts` ends side by side, and returns their bytes in all.
static int64_t lay_out_blocks(const int *counts, int size, weft_block *blocks) {
    int64_t offset = 0;
    for (int rank = 0; rank < size; rank++) {
        int64_t bytes = counts[rank] * (int64_t)sizeof(edge_end);
        blocks[rank] = (weft_block){offset, bytes, &weft_types[WEFT_BYTE]};
        offset += bytes;
    }
    return offset;
}

// Sends each end to its rank, whose topology is then those that arrive.
static int deliver(weft_comm *comm, edge_end *ends, int count, bool weighted) {
    int size = comm->size;
    WEFT_SCOPED int *counts = WEFT_NEW(int, 2 * (size_t)size); // to each rank, then from each
    qsort(ends, count, sizeof *ends, by_rank);
    for (int index = 0; index < count; index++)
        counts[ends[index].rank]++;
    WEFT_TRY(weft_alltoall(comm, counts, counts + size, sizeof(int)));
    WEFT_SCOPED weft_block *blocks = WEFT_NEW(weft_block, 2 * (size_t)size);
    lay_out_blocks(counts, size, blocks);
    int64_t arriving_bytes = lay_out_blocks(counts + size, size, blocks + size);
    WEFT_SCOPED edge_end *arrived = weft_alloc(arriving_bytes);
    weft_call call = {.kind = WEFT_ALLTOALLV,
                      .send = {ends, size, NULL, blocks},
                      .receive = {arrived, size, NULL, blocks + size}};
    WEFT_TRY(weft_collective_run(comm, &call));
    attach_ends(comm, arrived, (int)(arriving_bytes / (int64_t)sizeof *ends), weighted);
    return WEFT_OK;
}

static int mpi_dist_graph_create(weft_comm *comm, int count, const int *sources, const int *degrees,
                                 const int *destinations, const int *weights, const weft_info *info,
                                 bool reorder, weft_comm **made) {
    int64_t edges = 0;
    for (int index = 0; index < count; index++) {
        WEFT_TRY(WEFT_NATURAL(degrees[index], ARG));
        edges += degrees[index];
    }
    WEFT_TRY(WEFT_REQUIRE(edges <= INT32_MAX / 2, ARG, "one rank may give at most 2^30 edges"));
    WEFT_TRY(check_ranks("source", sources, count, comm->size, false));
    WEFT_TRY(check_ranks("destination", destinations, (int)edges, comm->size, false));
    WEFT_TRY(check_weights(weights, (int)edges));
    WEFT_SCOPED edge_end *ends = WEFT_NEW(edge_end, 2 * edges);
    WEFT_FREED_BY(weft_traffic_free) weft_traffic graph = {0};
    for (int index = 0, edge = 0; index < count; index++) {
        for (int last = edge + degrees[index]; edge < last; edge++) {
            int from = sources[index], to = destinations[edge];
            int weight = has_weights(weights) ? weights[edge] : 0;
            ends[2 * edge] = (edge_end){from, edge, to, weight, false};
            ends[2 * edge + 1] = (edge_end){to, edge, from, weight, true};
            int volume = has_weights(weights) ? WEFT_MAX(weight, 0) : 1;
            if (reorder)
                WEFT_PUSH(graph.messages, (weft_demand){from, to, volume, 0});
        }
    }
    WEFT_TRY(weft_comm_of_first(comm, comm->size, reorder ? &graph : NULL, info, made));
    WEFT_TRY(deliver(*made, ends, 2 * (int)edges, weights != MPI_UNWEIGHTED));
    weft_comm_hint(*made, info);
    return WEFT_OK;
}

static void dist_graph_neighbors(const weft_topology *graph, int in, int *sources, int *in_weights,
                                 int out, int *destinations, int *out_weights) {
    weft_give_ints(sources, in, graph->sources);
    weft_give_ints(destinations, out, graph->destinations);
    if (graph->weighted && in_weights && has_weights(in_weights))
        weft_give_ints(in_weights, in, graph->in_weights);
    if (graph->weighted && out_weights && has_weights(out_weights))
        weft_give_ints(out_weights, out, graph->out_weights);
}

#include "api/graph.inc"
