// What all topologies share, and the two kinds of graph.
#include "mpi/topology/reorder.h"

#ifndef MPI_ABI
static int unweighted, weights_empty;
int *const MPI_UNWEIGHTED = &unweighted, *const MPI_WEIGHTS_EMPTY = &weights_empty;
#endif

void weft_give_ints(int *to, int room, const int *from, int count) {
    if (from)
        weft_copy(to, from, WEFT_MIN(room, count) * sizeof *to);
}

weft_topology *weft_topology_attach(weft_comm *comm, int kind, int first_count, const int *first,
                                    int second_count, const int *second) {
    size_t values = (size_t)first_count + second_count;
    weft_topology *topology = weft_alloc_zero(1, sizeof *topology + values * sizeof(int));
    *topology = (weft_topology){kind, false, first_count, second_count};
    weft_give_ints(topology->values, first_count, first, first_count);
    weft_give_ints(weft_second_list(topology), second_count, second, second_count);
    weft_comm_table.free_detail = free;
    weft_comm_owner(comm)->detail = topology;
    return topology;
}

static int *copy_list(const int *list, int count) {
    int *copy = weft_alloc_zero((size_t)count + 1, sizeof *copy);
    weft_give_ints(copy, count, list, count);
    return copy;
}

void weft_neighbours_set(weft_comm *comm, int source_count, const int *sources,
                         int destination_count, const int *destinations) {
    const weft_topology *topology = weft_comm_owner(comm)->detail;
    comm->neighbours =
        (weft_neighbours){.defined = true,
                          .cartesian = topology->kind == MPI_CART,
                          .source_count = source_count,
                          .destination_count = destination_count,
                          .sources = copy_list(sources, source_count),
                          .destinations = copy_list(destinations, destination_count)};
}

void weft_topology_copy(weft_comm *from, weft_comm *to) {
    weft_topology *old = weft_comm_owner(from)->detail;
    const weft_neighbours *near = &from->neighbours;
    if (!old)
        return;
    weft_topology *copy = weft_topology_attach(to, old->kind, old->first_count, old->values,
                                               old->second_count, weft_second_list(old));
    copy->weighted = old->weighted;
    weft_neighbours_set(to, near->source_count, near->sources, near->destination_count,
                        near->destinations);
}

int weft_topology_take(const weft_comm *comm, int kind, weft_topology **topology) {
    *topology = ((weft_owner *)comm->owner)->detail;
    return WEFT_REQUIRE(*topology && (*topology)->kind == kind, TOPOLOGY,
                        "the communicator has no %s topology",
                        kind == MPI_CART    ? "Cartesian"
                        : kind == MPI_GRAPH ? "graph"
                                            : "distributed graph");
}

int weft_comm_of_first(weft_comm *comm, int size, weft_comm **made) {
    uint64_t context;
    if (size < comm->size)
        return weft_comm_split(comm, comm->rank < size ? 0 : -1, 0, made);
    WEFT_TRY(weft_comm_agree(comm, &context, NULL));
    *made = weft_comm_derive(comm, comm->group, NULL, context);
    return WEFT_OK;
}

static int mpi_topo_test(const weft_owner *owner, int *kind) {
    const weft_topology *topology = owner->detail;
    *kind = topology ? topology->kind : MPI_UNDEFINED;
    return WEFT_OK;
}

static int check_ranks(const char *name, const int *ranks, int count, int size) {
    if (count && !ranks)
        return weft_fail(WEFT_ERR_ARG, "the list of each %s is NULL", name);
    for (int index = 0; index < count; index++)
        if (ranks[index] < 0 || ranks[index] >= size)
            return weft_bad_rank(WEFT_ERR_RANK, name, ranks[index], size);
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
    WEFT_TRY(check_ranks("edge", edges, nodes ? index[nodes - 1] : 0, nodes));
    *rank = comm->rank < nodes ? comm->rank : MPI_UNDEFINED;
    return WEFT_OK;
}

static const int *edges_of(weft_topology *graph, int rank, int *count) {
    int first = rank ? graph->values[rank - 1] : 0;
    *count = graph->values[rank] - first;
    return weft_second_list(graph) + first;
}

static int mpi_graph_create(weft_comm *comm, int nodes, const int *index, const int *edges,
                            weft_comm **made) {
    int rank, count;
    WEFT_TRY(mpi_graph_map(comm, nodes, index, edges, &rank));
    WEFT_TRY(weft_comm_of_first(comm, nodes, made));
    if (!*made)
        return WEFT_OK;
    weft_topology *graph =
        weft_topology_attach(*made, MPI_GRAPH, nodes, index, index[nodes - 1], edges);
    const int *near = edges_of(graph, rank, &count);
    weft_neighbours_set(*made, count, near, count, near);
    return WEFT_OK;
}

static int mpi_graph_get(weft_topology *graph, int nodes, int edge_count, int *index, int *edges) {
    weft_give_ints(index, nodes, graph->values, graph->first_count);
    weft_give_ints(edges, edge_count, weft_second_list(graph), graph->second_count);
    return WEFT_OK;
}

static int mpi_graph_neighbors(weft_topology *graph, int rank, int room, int *neighbours) {
    int count;
    const int *near = edges_of(graph, rank, &count);
    weft_give_ints(neighbours, room, near, count);
    return WEFT_OK;
}

static bool has_weights(const int *weights) {
    return weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

static int check_edges(const char *name, const int *ranks, const int *weights, int count,
                       int size) {
    WEFT_TRY(check_ranks(name, ranks, count, size));
    if (count && (!weights || weights == MPI_WEIGHTS_EMPTY))
        return weft_fail(WEFT_ERR_ARG, "the weights are missing: pass MPI_UNWEIGHTED for none");
    for (int index = 0; has_weights(weights) && index < count; index++)
        if (weights[index] < 0)
            return weft_fail(WEFT_ERR_ARG, "a weight is negative (%d)", weights[index]);
    return WEFT_OK;
}

static int mpi_dist_graph_create_adjacent(weft_comm *comm, int in, const int *sources,
                                          const int *in_weights, int out, const int *destinations,
                                          const int *out_weights, const weft_info *info,
                                          weft_comm **made) {
    WEFT_TRY(check_edges("source", sources, in_weights, in, comm->size));
    WEFT_TRY(check_edges("destination", destinations, out_weights, out, comm->size));
    WEFT_TRY(weft_comm_of_first(comm, comm->size, made));
    weft_topology *graph =
        weft_topology_attach(*made, MPI_DIST_GRAPH, in, has_weights(in_weights) ? in_weights : NULL,
                             out, has_weights(out_weights) ? out_weights : NULL);
    graph->weighted = in_weights != MPI_UNWEIGHTED && out_weights != MPI_UNWEIGHTED;
    weft_neighbours_set(*made, in, sources, out, destinations);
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

// Sends each end to its rank. The caller frees what has arrived.
static int deliver(weft_comm *comm, edge_end *ends, int count, edge_end **arrived, int *total) {
    int size = comm->size, *sending = weft_alloc_zero(2 * (size_t)size, sizeof(int));
    int *receiving = sending + size;
    qsort(ends, count, sizeof *ends, by_rank);
    for (int index = 0; index < count; index++)
        sending[ends[index].rank]++;
    int error = weft_alltoall(comm, sending, receiving, sizeof(int));
    weft_block *blocks = weft_resize(NULL, 2 * (size_t)size, sizeof *blocks);
    int64_t bytes[2] = {0, 0};
    for (int index = 0; index < 2 * size; index++) {
        blocks[index] = (weft_block){bytes[index / size], sending[index] * (int64_t)sizeof *ends,
                                     &weft_types[WEFT_BYTE]};
        bytes[index / size] += blocks[index].count;
    }
    *total = (int)(bytes[1] / (int64_t)sizeof *ends);
    *arrived = weft_alloc(bytes[1] + 1);
    weft_call call = {.kind = WEFT_ALLTOALLV,
                      .send = {ends, size, NULL, blocks},
                      .receive = {*arrived, size, NULL, blocks + size}};
    error = error ? error : weft_collective_run(comm, &call);
    free(blocks);
    free(sending);
    return error;
}

static void attach_ends(weft_comm *comm, const edge_end *ends, int count, bool weighted) {
    int in = 0;
    for (int index = 0; index < count; index++)
        in += ends[index].incoming;
    weft_topology *graph = weft_topology_attach(comm, MPI_DIST_GRAPH, in, NULL, count - in, NULL);
    graph->weighted = weighted;
    weft_neighbours_set(comm, in, NULL, count - in, NULL);
    int *ranks[2] = {comm->neighbours.destinations, comm->neighbours.sources};
    int *weights[2] = {weft_second_list(graph), graph->values};
    for (const edge_end *end = ends; end < ends + count; end++) {
        *ranks[end->incoming]++ = end->other;
        *weights[end->incoming]++ = end->weight;
    }
}

static int mpi_dist_graph_create(weft_comm *comm, int count, const int *sources, const int *degrees,
                                 const int *destinations, const int *weights, const weft_info *info,
                                 bool reorder, weft_comm **made) {
    int64_t edges = 0;
    for (int index = 0; index < count; edges += degrees[index++])
        WEFT_TRY(WEFT_NATURAL(degrees[index], ARG));
    WEFT_TRY(WEFT_REQUIRE(edges <= INT32_MAX / 2, ARG, "one rank may give at most 2^30 edges"));
    WEFT_TRY(check_ranks("source", sources, count, comm->size));
    WEFT_TRY(check_edges("destination", destinations, weights, (int)edges, comm->size));
    edge_end *ends = weft_resize(NULL, 2 * edges + 1, sizeof *ends), *arrived = NULL;
    weft_traffic graph = {0};
    for (int index = 0, edge = 0; index < count; index++) {
        for (int last = edge + degrees[index]; edge < last; edge++) {
            int from = sources[index], to = destinations[edge];
            int weight = has_weights(weights) ? weights[edge] : 0;
            ends[2 * edge] = (edge_end){from, edge, to, weight, false};
            ends[2 * edge + 1] = (edge_end){to, edge, from, weight, true};
            if (reorder)
                WEFT_PUSH(graph.messages,
                          (weft_demand){from, to, has_weights(weights) ? weight : 1, 0});
        }
    }
    int total, error = reorder ? weft_comm_reordered(comm, comm->size, &graph, made)
                               : weft_comm_of_first(comm, comm->size, made);
    weft_traffic_free(&graph);
    error = error ? error : deliver(*made, ends, 2 * (int)edges, &arrived, &total);
    if (!error) {
        attach_ends(*made, arrived, total, weights != MPI_UNWEIGHTED);
        weft_comm_hint(*made, info);
    }
    free(ends);
    free(arrived);
    return error;
}

static int mpi_dist_graph_neighbors_count(const weft_topology *graph, int *in, int *out,
                                          int *weighted) {
    *in = graph->first_count;
    *out = graph->second_count;
    *weighted = graph->weighted;
    return WEFT_OK;
}

static int mpi_dist_graph_neighbors(const weft_comm *comm, int in, int *sources, int *in_weights,
                                    int out, int *destinations, int *out_weights) {
    weft_topology *graph;
    WEFT_TRY(weft_topology_take(comm, MPI_DIST_GRAPH, &graph));
    weft_give_ints(sources, in, comm->neighbours.sources, graph->first_count);
    weft_give_ints(destinations, out, comm->neighbours.destinations, graph->second_count);
    if (graph->weighted && in_weights && has_weights(in_weights))
        weft_give_ints(in_weights, in, graph->values, graph->first_count);
    if (graph->weighted && out_weights && has_weights(out_weights))
        weft_give_ints(out_weights, out, weft_second_list(graph), graph->second_count);
    return WEFT_OK;
}

#include "api/graph.inc"
