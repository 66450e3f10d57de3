// The regular families, each with its usual routing rule. Switches are added before hosts, so that
// a switch's number in the draft is its number in the rule.

#include "base/random.h"
#include "fabric/draft.h"

// Call this once every value has been taken. `cables` counts those between switches.
static int admit(const weft_spec *spec, double hosts, double switches, double cables) {
    WEFT_TRY(weft_spec_finish(spec));
    if (weft_check_size(hosts, switches, hosts + cables))
        return weft_spec_fail(spec, "%s", weft_error_text());
    return WEFT_OK;
}

static int take_count(weft_spec *spec, const char *key, long *value) {
    return weft_spec_whole(spec, key, 1, WEFT_MAX_HOSTS, value);
}

static void add_switches(weft_fabric *draft, const char *stem, long count) {
    for (long i = 0; i < count; i++)
        weft_draft_switch(draft, "%s%ld", stem, i);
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
    WEFT_TRY(admit(spec, leaves * hosts, leaves + spines, leaves * spines));
    add_switches(draft, "leaf", leaves);
    add_switches(draft, "spine", spines);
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
    WEFT_TRY(admit(spec, layer * hosts, 2 * layer + half * half, 2 * layer * half));
    add_switches(draft, "leaf", layer);
    add_switches(draft, "spine", layer);
    add_switches(draft, "core", half * half);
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
static int in_dimension_order(const weft_fabric *fabric, int at, int goal, int host) {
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
    WEFT_TRY(admit(spec, switches * hosts, switches, 0));
    shape->rule = in_dimension_order;
    add_switches(draft, "s", (long)switches);
    for (int node = 0; node < switches; node++) {
        for (int i = 0, stride = 1; i < shape->dimensions; stride *= shape->sizes[i++]) {
            int side = shape->sizes[i], here = node / stride % side;
            if (here + 1 < side)
                weft_draft_join(draft, node, node + stride, 0);
            else if (shape->wraps && side > 2)
                weft_draft_join(draft, node, node - here * stride, 0);
        }
    }
    weft_draft_add_hosts(draft, (long)switches, hosts);
    return WEFT_OK;
}

static int mesh_or_torus(weft_spec *spec, weft_fabric *draft) {
    weft_shape *shape = &draft->shape;
    shape->wraps = !strcmp(draft->format, "torus");
    const char *sides = weft_spec_take(spec, "");
    for (char *rest = ""; sides && shape->dimensions < WEFT_MAX_DIMENSIONS; sides = rest + 1) {
        long side = strtol(sides, &rest, 10);
        if (side < 1 || (*rest && *rest != 'x' && *rest != 'X'))
            break;
        shape->sizes[shape->dimensions++] = (int)WEFT_MIN(side, WEFT_MAX_SWITCHES + 1);
        if (!*rest)
            return grid(spec, draft);
    }
    return weft_spec_fail(spec, "give from 1 to %d sides of 1 or more, as in %s:8x8x4",
                          WEFT_MAX_DIMENSIONS, spec->family);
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

// The router of `group` that has the cable to `other`. A group's cables, in the order of the groups
// that follow it, are shared out among its routers in equal runs.
static int gateway(const weft_shape *shape, int group, int other) {
    int groups = shape->sizes[0], routers = shape->sizes[1];
    int run = (groups - 1 + routers - 1) / routers;
    return group * routers + (other - group - 1 + groups) % groups / run;
}

static int through_gateway(const weft_fabric *fabric, int at, int goal, int host) {
    (void)host;
    int group = at / fabric->shape.sizes[1], other = goal / fabric->shape.sizes[1];
    if (group == other)
        return goal;
    int exit = gateway(&fabric->shape, group, other);
    return at == exit ? gateway(&fabric->shape, other, group) : exit;
}

static int dragonfly(weft_spec *spec, weft_fabric *draft) {
    long groups = 0, routers = 0, hosts = 1;
    WEFT_TRY(take_count(spec, "groups", &groups));
    WEFT_TRY(take_count(spec, "routers", &routers));
    WEFT_TRY(take_count(spec, "hosts", &hosts));
    double switches = (double)(groups * routers);
    WEFT_TRY(admit(spec, switches * hosts, switches,
                   (switches * (routers - 1) + groups * (groups - 1)) / 2));
    draft->shape = (weft_shape){through_gateway, .sizes = {groups, routers}};
    add_switches(draft, "s", groups * routers);
    for (int node = 0; node < switches; node++) {
        for (int other = node + 1; other % routers; other++)
            weft_draft_join(draft, node, other, 0);
    }
    for (int group = 0; group < groups; group++) {
        for (int other = group + 1; other < groups; other++)
            weft_draft_join(draft, gateway(&draft->shape, group, other),
                            gateway(&draft->shape, other, group), 0);
    }
    weft_draft_add_hosts(draft, groups * routers, hosts);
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
    WEFT_TRY(admit(spec, switches * hosts, switches, (double)(switches * degree) / 2));

    uint64_t seed = first_seed;
    regular_graph graph = {switches, degree, WEFT_NEW(int, switches *degree)};
    lay_ring(&graph, &seed);
    // With a degree of 2 or less, the ring is the only connected graph.
    for (bool done = degree <= 2; !done; done = is_connected(&graph))
        rewire(&graph, &seed);
    add_switches(draft, "s", switches);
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
        {"fat-tree", fat_tree},   {"torus", mesh_or_torus}, {"mesh", mesh_or_torus},
        {"hypercube", hypercube}, {"dragonfly", dragonfly}, {"random", random_network},
    };
    for (size_t i = 0; i < WEFT_COUNT(families); i++) {
        if (weft_spec_is(source, families[i].name))
            return &families[i];
    }
    return NULL;
}
