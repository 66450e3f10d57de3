// Scotch's static mapping of the ranks' graph on to the network's. The network's vertices are its
// nodes, and one more that joins its parts if it has several. A host weighs as much as its ranks.
//
// Scotch searches such a graph for every distance that it needs, which takes minutes for thousands
// of hosts. A large job is therefore mapped to the leaves, and then within each leaf; and a large
// grid is described by its sides.

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "fabric/fabric.h"
#include "flow/traffic.h"
#include "plan/map/steps.h"

#include <scotch.h> // after stdio.h and stdint.h, which it needs
#include <stdlib.h>

enum { TOTAL_WEIGHT = 1 << 21 }; // times a distance, this must fit Scotch's 32 bits
enum { MANY_HOSTS = 1024 };

// With one thread and a fixed seed, every run finds the same order. Scotch 6 has no contexts, and
// one random generator for the process.
#if SCOTCH_VERSION >= 7
typedef SCOTCH_Context scotch_context;

static bool start_context(scotch_context *context) {
    SCOTCH_contextInit(context);
    return !SCOTCH_contextOptionSetNum(context, SCOTCH_OPTIONNUMDETERMINISTIC, 1) &&
           !SCOTCH_contextOptionSetNum(context, SCOTCH_OPTIONNUMRANDOMFIXEDSEED, 1) &&
           !SCOTCH_contextThreadSpawn(context, 1, NULL);
}

static void end_context(scotch_context *context) {
    SCOTCH_contextExit(context);
}

// Gives the graph to work with, or NULL.
static SCOTCH_Graph *bind_graph(scotch_context *context, SCOTCH_Graph *plain, SCOTCH_Graph *bound) {
    return SCOTCH_contextBindGraph(context, plain, bound) ? NULL : bound;
}
#else
typedef pthread_mutex_t *scotch_context;

static bool start_context(scotch_context *context) {
    static pthread_mutex_t generator = PTHREAD_MUTEX_INITIALIZER;
    *context = &generator;
    pthread_mutex_lock(*context);
    SCOTCH_randomSeed(1);
    SCOTCH_randomReset();
    return true;
}

static void end_context(scotch_context *context) {
    pthread_mutex_unlock(*context);
}

static SCOTCH_Graph *bind_graph(scotch_context *context, SCOTCH_Graph *plain, SCOTCH_Graph *bound) {
    (void)context, (void)bound;
    return plain;
}
#endif

typedef struct {
    SCOTCH_Graph *ready;       // one of these two:
    SCOTCH_Graph plain, bound; // `bound` is the same, with the context
    SCOTCH_Num *first, *ends, *weights;
} graph;

// A graph is gathered as traffic among its vertices.
static void join(weft_traffic *edges, int one, int other, double weight) {
    WEFT_PUSH(edges->messages, (weft_demand){one, other, weight, 0});
    WEFT_PUSH(edges->messages, (weft_demand){other, one, weight, 0});
}

// Either the vertices have `loads`, or the edges weigh. Frees the edges, even if it fails.
static bool build_graph(graph *result, scotch_context *context, weft_traffic *edges,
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
    if (SCOTCH_graphBuild(&result->plain, 0, vertices, result->first, NULL, loads, NULL, count,
                          result->ends, loads ? NULL : result->weights))
        return false;
    result->ready = bind_graph(context, &result->plain, &result->bound);
    return result->ready != NULL;
}

static void free_graph(graph *subject) {
    SCOTCH_graphExit(&subject->bound);
    SCOTCH_graphExit(&subject->plain);
    free(subject->first);
    free(subject->ends);
    free(subject->weights);
}

// Where ranks may go: some hosts, or some leaves.
typedef struct {
    weft_ints nodes;
    int *room; // by node of the fabric: the ranks that it takes
} place_list;

static void add_room(place_list *places, int node) {
    if (!places->room[node]++)
        WEFT_PUSH(places->nodes, node);
}

static void free_places(place_list *places) {
    free(places->nodes.items);
    free(places->room);
}

// Nodes before `first` are left out.
static bool describe_network(const weft_fabric *fabric, int first, const place_list *places,
                             scotch_context *context, SCOTCH_Arch *target) {
    int hub = fabric->nodes - first;
    weft_traffic edges = {.ranks = hub + (fabric->components > 1)};
    for (int link = 0; link < fabric->links; link += 2) {
        int one = fabric->to[link] - first, other = fabric->to[link + 1] - first;
        if (one != other && one >= 0 && other >= 0)
            join(&edges, one, other, 0);
    }
    WEFT_SCOPED SCOTCH_Num *loads = WEFT_NEW(SCOTCH_Num, edges.ranks);
    for (int vertex = 0; vertex < edges.ranks; vertex++)
        loads[vertex] = vertex < hub ? WEFT_MAX(places->room[first + vertex], 1) : 1;
    WEFT_SCOPED bool *joined = WEFT_NEW(bool, fabric->components);
    for (int node = fabric->nodes - 1; fabric->components > 1 && node >= first; node--) {
        if (!joined[fabric->component[node]])
            join(&edges, hub, node - first, 0);
        joined[fabric->component[node]] = true;
    }
    WEFT_SCOPED SCOTCH_Num *terminals = WEFT_NEW(SCOTCH_Num, places->nodes.count);
    for (size_t i = 0; i < places->nodes.count; i++)
        terminals[i] = places->nodes.items[i] - first;
    WEFT_FREED_BY(free_graph) graph network;
    return build_graph(&network, context, &edges, loads) &&
           !SCOTCH_archBuild2(target, network.ready, (int)places->nodes.count, terminals);
}

// Scotch's grids have at most five dimensions, and the same room everywhere.
static bool suits_grid(const weft_fabric *fabric, const place_list *leaves) {
    for (size_t i = 1; i < leaves->nodes.count; i++) {
        if (leaves->room[leaves->nodes.items[i]] > leaves->room[leaves->nodes.items[0]])
            return false;
        bool last = i + 1 == leaves->nodes.count; // which may hold the remainder
        if (!last && leaves->room[leaves->nodes.items[i]] < leaves->room[leaves->nodes.items[0]])
            return false;
    }
    return fabric->shape.dimensions && fabric->shape.dimensions <= 5 && !fabric->damaged;
}

// The target refers to the whole grid, which must outlive it.
static bool describe_grid(const weft_fabric *fabric, const place_list *leaves, SCOTCH_Arch *whole,
                          SCOTCH_Arch *target) {
    const weft_shape *shape = &fabric->shape;
    WEFT_SCOPED SCOTCH_Num *terminals = WEFT_NEW(SCOTCH_Num, leaves->nodes.count);
    for (size_t i = 0; i < leaves->nodes.count; i++)
        terminals[i] = leaves->nodes.items[i] - fabric->adapters;
    int failure = shape->wraps ? SCOTCH_archTorusX(whole, shape->dimensions, shape->sizes)
                               : SCOTCH_archMeshX(whole, shape->dimensions, shape->sizes);
    return !failure && !SCOTCH_archSub(target, whole, (int)leaves->nodes.count, terminals);
}

// Scotch may give a place too many ranks. The later ones get the room left over.
static void assign_ranks(const SCOTCH_Num *chosen, place_list *places, int ranks, int *mapped) {
    const int *nodes = places->nodes.items;
    int *room = places->room;
    for (int rank = 0; rank < ranks; rank++)
        mapped[rank] = room[nodes[chosen[rank]]]-- > 0 ? nodes[chosen[rank]] : -1;
    for (int rank = 0; rank < ranks; rank++) {
        if (mapped[rank] >= 0)
            continue;
        while (room[*nodes] <= 0)
            nodes++;
        room[mapped[rank] = *nodes]--;
    }
}

// Writes each rank's node to `mapped`, and uses up the room.
static bool map_ranks(const weft_traffic *traffic, scotch_context *context,
                      const SCOTCH_Arch *target, place_list *places, int *mapped) {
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
    WEFT_SCOPED SCOTCH_Num *chosen = WEFT_NEW(SCOTCH_Num, traffic->ranks);
    SCOTCH_stratInit(&strategy);
    if (!build_graph(&ranks, context, &edges, NULL) ||
        SCOTCH_stratGraphMapBuild(&strategy, SCOTCH_STRATBALANCE, SCOTCH_archSize(target), 0) ||
        SCOTCH_graphMap(ranks.ready, target, &strategy, chosen))
        return false;
    assign_ranks(chosen, places, traffic->ranks, mapped);
    return true;
}

static bool map_to_places(const weft_fabric *fabric, const weft_traffic *traffic,
                          scotch_context *context, place_list *places, int *mapped) {
    WEFT_FREED_BY(SCOTCH_archExit) SCOTCH_Arch whole, target;
    SCOTCH_archInit(&whole);
    SCOTCH_archInit(&target);
    bool leaves = weft_is_switch(fabric, places->nodes.items[0]);
    bool described =
        leaves && suits_grid(fabric, places)
            ? describe_grid(fabric, places, &whole, &target)
            : describe_network(fabric, leaves ? fabric->adapters : 0, places, context, &target);
    return described && map_ranks(traffic, context, &target, places, mapped);
}

// The hosts of a leaf are equally far apart, so all that matters is which ranks share one.
static bool map_within_leaf(const weft_traffic *traffic, scotch_context *context, place_list *hosts,
                            int *mapped) {
    int count = (int)hosts->nodes.count;
    if (count == 1 || count == traffic->ranks || !traffic->messages.count) {
        WEFT_SCOPED SCOTCH_Num *all_first = WEFT_NEW(SCOTCH_Num, traffic->ranks);
        assign_ranks(all_first, hosts, traffic->ranks, mapped);
        return true;
    }
    WEFT_SCOPED SCOTCH_Num *loads = WEFT_NEW(SCOTCH_Num, count);
    for (int i = 0; i < count; i++)
        loads[i] = hosts->room[hosts->nodes.items[i]];
    WEFT_FREED_BY(SCOTCH_archExit) SCOTCH_Arch target;
    SCOTCH_archInit(&target);
    return !SCOTCH_archCmpltw(&target, count, loads) &&
           map_ranks(traffic, context, &target, hosts, mapped);
}

// `mapped` holds each rank's leaf, and comes to hold its host.
static bool map_within_leaves(const weft_fabric *fabric, const weft_traffic *traffic,
                              scotch_context *context, const place_list *hosts, int *mapped) {
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets ranks = weft_buckets_make(mapped, traffic->ranks, fabric->nodes);
    WEFT_SCOPED int *numbers = WEFT_NEW(int, traffic->ranks); // among the leaf's
    WEFT_SCOPED int *chosen = WEFT_NEW(int, traffic->ranks);
    for (int i = 0; i < traffic->ranks; i++)
        numbers[ranks.items[i]] = i - ranks.first[mapped[ranks.items[i]]];
    WEFT_SCOPED weft_traffic *inner = WEFT_NEW(weft_traffic, fabric->switches);
    for (size_t i = 0; i < traffic->messages.count; i++) {
        weft_demand message = traffic->messages.items[i];
        if (mapped[message.source] == mapped[message.destination])
            WEFT_PUSH(inner[mapped[message.source] - fabric->adapters].messages,
                      (weft_demand){numbers[message.source], numbers[message.destination],
                                    message.bytes, 0});
    }
    WEFT_SCOPED weft_ints *under = WEFT_NEW(weft_ints, fabric->switches);
    for (size_t i = 0; i < hosts->nodes.count; i++)
        WEFT_PUSH(under[weft_adapter_switch(fabric, hosts->nodes.items[i])], hosts->nodes.items[i]);
    bool done = true;
    for (int leaf = 0; leaf < fabric->switches; leaf++) {
        const int *first = &ranks.first[fabric->adapters + leaf];
        inner[leaf].ranks = first[1] - first[0];
        if (done && inner[leaf].ranks)
            done = map_within_leaf(&inner[leaf], context, &(place_list){under[leaf], hosts->room},
                                   chosen + first[0]);
        weft_traffic_free(&inner[leaf]);
        free(under[leaf].items);
    }
    for (int i = 0; i < traffic->ranks; i++)
        mapped[ranks.items[i]] = chosen[i];
    return done;
}

static bool map_in_context(const weft_fabric *fabric, const weft_traffic *traffic, const int *given,
                           scotch_context *context, int *mapped) {
    WEFT_FREED_BY(free_places) place_list hosts = {.room = WEFT_NEW(int, fabric->nodes)};
    WEFT_FREED_BY(free_places) place_list leaves = {.room = WEFT_NEW(int, fabric->nodes)};
    for (int rank = 0; rank < traffic->ranks; rank++) {
        add_room(&hosts, given[rank]);
        mapped[rank] = fabric->adapters + weft_adapter_switch(fabric, given[rank]);
        add_room(&leaves, mapped[rank]);
    }
    if (hosts.nodes.count <= MANY_HOSTS)
        return map_to_places(fabric, traffic, context, &hosts, mapped);
    if (leaves.nodes.count > 1 && !map_to_places(fabric, traffic, context, &leaves, mapped))
        return false;
    return map_within_leaves(fabric, traffic, context, &hosts, mapped);
}

int weft_map_with_scotch(const weft_fabric *fabric, const weft_traffic *traffic, const int *hosts,
                         int *mapped) {
    WEFT_FREED_BY(end_context) scotch_context context;
    bool done = start_context(&context) && map_in_context(fabric, traffic, hosts, &context, mapped);
    return done ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "Scotch could not map the ranks");
}
