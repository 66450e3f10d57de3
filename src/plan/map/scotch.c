// Scotch's static mapping of the ranks' graph on to the network's. The network's vertices are its
// nodes, and one more that joins its parts if it has several. A host weighs as much as its ranks.

#include "plan/map/steps.h"

#include <scotch.h> // after stdio.h and stdint.h, which it needs

enum { TOTAL_WEIGHT = 1 << 21 }; // times a distance, this must fit Scotch's 32 bits

typedef struct {
    SCOTCH_Graph plain, bound; // `bound` is the same, with the context
    SCOTCH_Num *first, *ends, *weights;
} graph;

// A graph is gathered as traffic among its vertices.
static void join(weft_traffic *edges, int one, int other, double weight) {
    WEFT_PUSH(edges->messages, (weft_demand){one, other, weight, 0});
    WEFT_PUSH(edges->messages, (weft_demand){other, one, weight, 0});
}

// Either the vertices have `loads`, or the edges weigh. Frees the edges, even if it fails.
static bool build_graph(graph *result, SCOTCH_Context *context, weft_traffic *edges,
                        const SCOTCH_Num *loads) {
    weft_merge_pairs(edges);
    int count = (int)edges->messages.count, vertices = edges->ranks;
    result->first = WEFT_NEW(SCOTCH_Num, vertices + 1);
    result->ends = WEFT_NEW(SCOTCH_Num, count);
    result->weights = WEFT_NEW(SCOTCH_Num, count);
    for (int i = 0; i < count; i++) {
        weft_demand edge = edges->messages.items[i];
        result->first[edge.source + 1]++;
        result->ends[i] = edge.destination;
        result->weights[i] = 1 + (SCOTCH_Num)edge.bytes;
    }
    for (int vertex = 0; vertex < vertices; vertex++)
        result->first[vertex + 1] += result->first[vertex];
    weft_traffic_free(edges);
    SCOTCH_graphInit(&result->plain);
    SCOTCH_graphInit(&result->bound);
    return !SCOTCH_graphBuild(&result->plain, 0, vertices, result->first, NULL, loads, NULL, count,
                              result->ends, loads ? NULL : result->weights) &&
           !SCOTCH_contextBindGraph(context, &result->plain, &result->bound);
}

static void free_graph(graph *subject) {
    SCOTCH_graphExit(&subject->bound);
    SCOTCH_graphExit(&subject->plain);
    free(subject->first);
    free(subject->ends);
    free(subject->weights);
}

static bool describe_network(const weft_fabric *fabric, const weft_ints *used, const int *room,
                             SCOTCH_Context *context, SCOTCH_Arch *target) {
    int hub = fabric->nodes;
    weft_traffic edges = {.ranks = hub + (fabric->components > 1)};
    for (int link = 0; link < fabric->links; link += 2) {
        if (fabric->to[link] != fabric->to[link + 1])
            join(&edges, fabric->to[link], fabric->to[link + 1], 0);
    }
    WEFT_SCOPED SCOTCH_Num *loads = WEFT_NEW(SCOTCH_Num, edges.ranks);
    for (int node = 0; node < edges.ranks; node++)
        loads[node] = node < fabric->hosts && room[node] ? room[node] : 1;
    WEFT_SCOPED bool *joined = WEFT_NEW(bool, fabric->components);
    for (int node = fabric->nodes - 1; fabric->components > 1 && node >= 0; node--) {
        if (!joined[fabric->component[node]])
            join(&edges, hub, node, 0);
        joined[fabric->component[node]] = true;
    }
    WEFT_FREED_BY(free_graph) graph network;
    return build_graph(&network, context, &edges, loads) &&
           !SCOTCH_archBuild2(target, &network.bound, (int)used->count, used->items);
}

static bool map_ranks(const weft_traffic *traffic, SCOTCH_Context *context,
                      const SCOTCH_Arch *target, SCOTCH_Num *places) {
    weft_traffic edges = {.ranks = traffic->ranks};
    double total = 0;
    for (size_t i = 0; i < traffic->messages.count; i++)
        total += traffic->messages.items[i].bytes;
    for (size_t i = 0; i < traffic->messages.count; i++) {
        weft_demand message = traffic->messages.items[i];
        join(&edges, message.source, message.destination, message.bytes / total * TOTAL_WEIGHT);
    }
    WEFT_FREED_BY(free_graph) graph ranks;
    WEFT_FREED_BY(SCOTCH_stratExit) SCOTCH_Strat strategy;
    SCOTCH_stratInit(&strategy);
    return build_graph(&ranks, context, &edges, NULL) &&
           !SCOTCH_stratGraphMapBuild(&strategy, SCOTCH_STRATBALANCE, SCOTCH_archSize(target), 0) &&
           !SCOTCH_graphMap(&ranks.bound, target, &strategy, places);
}

// Scotch may give a host too many ranks. The later ones get the places left over.
static void seat_ranks(const SCOTCH_Num *places, const int *used, int *room, int ranks,
                       int *mapped) {
    for (int rank = 0; rank < ranks; rank++)
        mapped[rank] = room[used[places[rank]]]-- > 0 ? used[places[rank]] : -1;
    for (int rank = 0; rank < ranks; rank++) {
        if (mapped[rank] >= 0)
            continue;
        while (room[*used] <= 0)
            used++;
        room[mapped[rank] = *used]--;
    }
}

int weft_map_with_scotch(const weft_fabric *fabric, const weft_traffic *traffic, const int *hosts,
                         int *mapped) {
    WEFT_SCOPED weft_ints used = {0};
    WEFT_SCOPED int *room = WEFT_NEW(int, fabric->hosts);
    for (int rank = 0; rank < traffic->ranks; rank++) {
        if (!room[hosts[rank]]++)
            WEFT_PUSH(used, hosts[rank]);
    }
    WEFT_FREED_BY(SCOTCH_contextExit) SCOTCH_Context context;
    WEFT_FREED_BY(SCOTCH_archExit) SCOTCH_Arch target;
    WEFT_SCOPED SCOTCH_Num *places = WEFT_NEW(SCOTCH_Num, traffic->ranks);
    SCOTCH_contextInit(&context);
    SCOTCH_archInit(&target);
    // With one thread and a fixed seed, every run finds the same order.
    bool done = !SCOTCH_contextOptionSetNum(&context, SCOTCH_OPTIONNUMDETERMINISTIC, 1) &&
                !SCOTCH_contextOptionSetNum(&context, SCOTCH_OPTIONNUMRANDOMFIXEDSEED, 1) &&
                !SCOTCH_contextThreadSpawn(&context, 1, NULL) &&
                describe_network(fabric, &used, room, &context, &target) &&
                map_ranks(traffic, &context, &target, places);
    if (done)
        seat_ranks(places, used.items, room, traffic->ranks, mapped);
    return done ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "Scotch could not map the ranks");
}
