// The regular families, each with its usual routing rule. Switches are added before hosts, so that
// a switch's number in the draft is its number in the rule.

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/random.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"
#include "fabric/spec.h"

int weft_admit_recipe(const weft_spec *spec, double hosts, double switches, double cables) {
    WEFT_TRY(weft_spec_finish(spec));
    if (weft_check_size(hosts, switches, hosts + cables))
        return weft_spec_fail(spec, "%s", weft_error_text());
    return WEFT_OK;
}

static int take_count(weft_spec *spec, const char *key, long *value) {
    return weft_spec_whole(spec, key, 1, WEFT_MAX_HOSTS, value);
}

static int through_spine(const weft_fabric *fabric, int at, int goal, int host) {
    int leaves = fabric->shape.sizes[0], spines = fabric->shape.sizes[1];
    return at < leaves ? leaves + host % spines : goal;
}

static int two_level_tree(weft_spec *spec, weft_fabric *draft) {
    long leaves = 0, hosts = 0, spines = 0;
    WEFT_TRY(take_count(spec, "leaves", &leaves));
    WEFT_TRY(take_count(spec, "hosts", &hosts));
    WEFT_TRY(weft_spec_whole(spec, "spines", 0, WEFT_MAX_SWITCHES, &spines));
    if (!spines && leaves > 1)
        return weft_spec_fail(spec, "give spines=NUMBER, at least 1, to join the leaves");
    WEFT_TRY(weft_admit_recipe(spec, leaves * hosts, leaves + spines, leaves * spines));
    weft_draft_switches(draft, "leaf", leaves);
    weft_draft_switches(draft, "spine", spines);
    for (int leaf = 0; leaf < leaves; leaf++) {
        for (int spine = 0; spine < spines; spine++)
            weft_draft_join(draft, leaf, leaves + spine, 0);
    }
    weft_draft_add_hosts(draft, leaves, hosts);
    draft->shape = (weft_shape){through_spine, .sizes = {leaves, spines}};
    return WEFT_OK;
}

// Destination mod k: successive digits of the host's number choose the way up.
static int through_core(const weft_fabric *fabric, int at, int goal, int host) {
    int half = fabric->shape.sizes[0], layer = 2 * half * half;
    if (at < layer)
        return layer + at / half * half + host % half;
    if (at >= 2 * layer)
        return layer + goal / half * half + (at - 2 * layer) / half;
    if ((at - layer) / half == goal / half)
        return goal;
    return 2 * layer + at % half * half + host / half % half;
}

static int fat_tree(weft_spec *spec, weft_fabric *draft) {
    if (!weft_spec_take(spec, "k"))
        return two_level_tree(spec, draft);
    long ports = 0;
    WEFT_TRY(weft_spec_whole(spec, "k", 2, 1024, &ports));
    if (ports % 2)
        return weft_spec_fail(spec, "k must be even");
    long half = ports / 2, layer = ports * half, hosts = half;
    WEFT_TRY(take_count(spec, "hosts", &hosts));
    WEFT_TRY(weft_admit_recipe(spec, layer * hosts, 2 * layer + half * half, 2 * layer * half));
    weft_draft_switches(draft, "leaf", layer);
    weft_draft_switches(draft, "spine", layer);
    weft_draft_switches(draft, "core", half * half);
    for (int i = 0; i < layer; i++) {
        for (int up = 0; up < half; up++) {
            weft_draft_join(draft, i, layer + i / half * half + up, 0);
            weft_draft_join(draft, layer + i, 2 * layer + i % half * half + up, 0);
        }
    }
    weft_draft_add_hosts(draft, layer, hosts);
    draft->shape = (weft_shape){through_core, .sizes = {half}};
    return WEFT_OK;
}

// Corrects one dimension after another, the shorter way round; upwards if the ways are equal.
int weft_in_dimension_order(const weft_fabric *fabric, int at, int goal, int host) {
    (void)host;
    for (int dimension = 0, stride = 1;; stride *= fabric->shape.sizes[dimension++]) {
        int side = fabric->shape.sizes[dimension];
        int here = at / stride % side, there = goal / stride % side;
        if (here == there)
            continue;
        bool up = fabric->shape.wraps ? (there - here + side) % side <= side / 2 : there > here;
        return at + ((here + (up ? 1 : side - 1)) % side - here) * stride;
    }
}

static int grid(weft_spec *spec, weft_fabric *draft) {
    weft_shape *shape = &draft->shape;
    long hosts = 1;
    double switches = 1;
    WEFT_TRY(take_count(spec, "hosts", &hosts));
    for (int i = 0; i < shape->dimensions; i++)
        switches *= shape->sizes[i];
    WEFT_TRY(weft_admit_recipe(spec, switches * hosts, switches, 0));
    shape->rule = weft_in_dimension_order;
    weft_draft_switches(draft, "s", (long)switches);
    weft_draft_grid(draft, shape, 0, (int)switches);
    weft_draft_add_hosts(draft, (long)switches, hosts);
    return WEFT_OK;
}

static int take_sides(weft_spec *spec, int *sizes, int *dimensions) {
    const char *sides = weft_spec_take(spec, "");
    for (char *rest = ""; sides && *dimensions < WEFT_MAX_DIMENSIONS; sides = rest + 1) {
        long side = strtol(sides, &rest, 10);
        if (side < 1 || (*rest && *rest != 'x' && *rest != 'X'))
            break;
        sizes[(*dimensions)++] = (int)WEFT_MIN(side, WEFT_MAX_SWITCHES + 1);
        if (!*rest)
            return WEFT_OK;
    }
    return weft_spec_fail(spec, "give from 1 to %d sides of 1 or more, as in %s:8x8x4",
                          WEFT_MAX_DIMENSIONS, spec->family);
}

static int mesh_or_torus(weft_spec *spec, weft_fabric *draft) {
    draft->shape.wraps = !strcmp(draft->format, "torus");
    WEFT_TRY(take_sides(spec, draft->shape.sizes, &draft->shape.dimensions));
    return grid(spec, draft);
}

static int hypercube(weft_spec *spec, weft_fabric *draft) {
    long dimensions = 1;
    if (!weft_spec_take(spec, ""))
        return weft_spec_fail(spec, "give the number of dimensions, as in hypercube:8");
    WEFT_TRY(weft_spec_whole(spec, "", 1, WEFT_MAX_DIMENSIONS, &dimensions));
    while (draft->shape.dimensions < dimensions)
        draft->shape.sizes[draft->shape.dimensions++] = 2;
    return grid(spec, draft);
}

// Corrects one dimension after another, each in a single hop.
static int across_dimensions(const weft_fabric *fabric, int at, int goal, int host) {
    (void)host;
    for (int dimension = 0, stride = 1;; stride *= fabric->shape.sizes[dimension++]) {
        int side = fabric->shape.sizes[dimension];
        int here = at / stride % side, there = goal / stride % side;
        if (here != there)
            return at + (there - here) * stride;
    }
}

// Ahn and others (SC 2009): a switch is joined to all that differ from it in one coordinate.
static int hyperx(weft_spec *spec, weft_fabric *draft) {
    draft->shape = (weft_shape){across_dimensions, .detours = true};
    int *sides = draft->shape.sizes, dimensions = 0;
    long hosts = 1, cables = 1;
    WEFT_TRY(take_sides(spec, sides, &dimensions));
    WEFT_TRY(take_count(spec, "hosts", &hosts));
    WEFT_TRY(take_count(spec, "cables", &cables));
    double switches = 1, peers = 0;
    for (int i = 0; i < dimensions; i++) {
        switches *= sides[i];
        peers += sides[i] - 1;
    }
    WEFT_TRY(weft_admit_recipe(spec, switches * hosts, switches, switches * peers * cables / 2));
    weft_draft_switches(draft, "s", (long)switches);
    for (int node = 0; node < switches; node++) {
        for (int i = 0, stride = 1; i < dimensions; stride *= sides[i++]) {
            int later = sides[i] - 1 - node / stride % sides[i];
            for (int cable = 0; cable < later * cables; cable++)
                weft_draft_join(draft, node, node + (1 + cable / cables) * stride, 0);
        }
    }
    weft_draft_add_hosts(draft, (long)switches, hosts);
    return WEFT_OK;
}

// A regular graph: switch s has the neighbours peers[s * degree] onwards.
typedef struct {
    int switches, degree, *peers;
} regular_graph;

// The place of a switch's peer in `peers`, or -1. An early return could not be predicted.
static int find_peer(const regular_graph *graph, int node, int peer) {
    int found = -1;
    for (int i = node * graph->degree; i < (node + 1) * graph->degree; i++)
        found = graph->peers[i] == peer ? i : found;
    return found;
}

// Joins each switch to its nearest neighbours round a ring in random order, and if the degree is
// odd to the one opposite.
static void lay_ring(regular_graph *graph, uint64_t *seed) {
    int count = graph->switches;
    WEFT_SCOPED int *ring = WEFT_NEW(int, count);
    for (int i = 0; i < count; i++)
        ring[i] = i;
    weft_shuffle(seed, ring, count);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < graph->degree; j++) {
            int step = j % 2 ? count - 1 - j / 2 : j + 1 == graph->degree ? count / 2 : 1 + j / 2;
            graph->peers[ring[i] * graph->degree + j] = ring[(i + step) % count];
        }
    }
}

// Exchanges the ends of random pairs of cables, which keeps every degree.
static void rewire(regular_graph *graph, uint64_t *seed) {
    int ends = graph->switches * graph->degree;
    for (long swap = 0; swap < 3L * ends; swap++) {
        int first = weft_random_below(seed, ends), second = weft_random_below(seed, ends);
        int a = first / graph->degree, b = graph->peers[first];
        int c = second / graph->degree, d = graph->peers[second];
        if (a == d || b == c || find_peer(graph, a, d) >= 0 || find_peer(graph, c, b) >= 0)
            continue;
        graph->peers[first] = d;
        graph->peers[second] = b;
        graph->peers[find_peer(graph, b, a)] = c;
        graph->peers[find_peer(graph, d, c)] = a;
    }
}

static bool is_connected(const regular_graph *graph) {
    WEFT_SCOPED int *queue = WEFT_NEW(int, graph->switches);
    WEFT_SCOPED bool *seen = WEFT_NEW(bool, graph->switches);
    int queued = 1;
    seen[0] = true;
    for (int i = 0; i < queued * graph->degree; i++) {
        int peer = graph->peers[queue[i / graph->degree] * graph->degree + i % graph->degree];
        if (!seen[peer])
            seen[queue[queued++] = peer] = true;
    }
    return queued == graph->switches;
}

static int random_network(weft_spec *spec, weft_fabric *draft) {
    long switches = 0, degree = 0, hosts = 1, first_seed = 1;
    WEFT_TRY(weft_spec_whole(spec, "switches", 2, WEFT_MAX_SWITCHES, &switches));
    WEFT_TRY(weft_spec_whole(spec, "degree", switches > 2 ? 2 : 1, WEFT_MIN(switches - 1, 256),
                             &degree));
    WEFT_TRY(take_count(spec, "hosts", &hosts));
    WEFT_TRY(weft_spec_whole(spec, "seed", 0, INT64_MAX, &first_seed));
    if (switches * degree % 2)
        return weft_spec_fail(spec, "a cable has two ends, so switches or degree must be even");
    WEFT_TRY(weft_admit_recipe(spec, switches * hosts, switches, (double)(switches * degree) / 2));

    uint64_t seed = first_seed;
    regular_graph graph = {switches, degree, WEFT_NEW(int, switches *degree)};
    lay_ring(&graph, &seed);
    // With a degree of 2 or less, the ring is the only connected graph.
    for (bool done = degree <= 2; !done; done = is_connected(&graph))
        rewire(&graph, &seed);
    weft_draft_switches(draft, "s", switches);
    for (int i = 0; i < switches * degree; i++) {
        if (i / degree < graph.peers[i])
            weft_draft_join(draft, i / degree, graph.peers[i], 0);
    }
    free(graph.peers);
    weft_draft_add_hosts(draft, switches, hosts);
    return WEFT_OK;
}

const weft_generator *weft_find_generator(const char *source) {
    static const weft_generator families[] = {
        {"fat-tree", fat_tree},
        {"torus", mesh_or_torus},
        {"mesh", mesh_or_torus},
        {"hypercube", hypercube},
        {"hyperx", hyperx},
        {"dragonfly", weft_make_dragonfly},
        {"slimfly", weft_make_slim_fly},
        {"slim-fly", weft_make_slim_fly},
        {"random", random_network},
    };
    for (size_t i = 0; i < WEFT_COUNT(families); i++) {
        if (weft_spec_is(source, families[i].name))
            return &families[i];
    }
    return NULL;
}
