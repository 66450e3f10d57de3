#include "fabric/route.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "base/random.h"
#include "fabric/distance.h"

enum { REMEMBERED_DISTANCES = 1 << 25, LONGEST_TABLE_ROUTE = 64 }; // InfiniBand's own limit
enum { TREE_LEVELS = 8, SHORT_ROW = 2048 };
enum { ADAPTIVE_TURNS = 4, SHORTEST_TRIES = 6, DETOUR_TRIES = 3 };

// For one destination, each switch's distance to it in links, or 0 if there is no way.
typedef struct {
    int key; // the destination's only switch, or else the adapter itself, as a node
    int *distance;
} distance_row;

struct weft_router {
    const weft_fabric *fabric;
    distance_row *rows; // a cache, indexed by key
    int row_count;
    const distance_row *latest;
    weft_buckets peers;
    int *room;       // for a search's queue, or the links of any one node
    int *number;     // by adapter: its place when they are counted switch by switch
    weft_ints trial; // a route that adaptive routing is weighing
    bool *reached;   // by node: false between uses
};

static weft_buckets adapters_by_switch(const weft_fabric *fabric) {
    WEFT_SCOPED int *homes = WEFT_NEW(int, fabric->adapters);
    for (int adapter = 0; adapter < fabric->adapters; adapter++)
        homes[adapter] = weft_adapter_switch(fabric, adapter);
    return weft_buckets_make(homes, fabric->adapters, fabric->switches);
}

bool weft_routing_searches(const weft_fabric *fabric) {
    bool prescribed = fabric->shape.rule || fabric->subnet.table;
    return !prescribed || fabric->routing != WEFT_ROUTING_STATIC || fabric->damaged;
}

weft_router *weft_router_make(const weft_fabric *fabric) {
    weft_router *router = WEFT_NEW(weft_router, 1);
    router->fabric = fabric;
    router->number = WEFT_NEW(int, fabric->adapters);
    WEFT_FREED_BY(weft_buckets_free) weft_buckets under = adapters_by_switch(fabric);
    for (int i = 0; i < fabric->adapters; i++)
        router->number[under.items[i]] = i;
    if (!weft_routing_searches(fabric))
        return router;
    router->row_count = WEFT_MIN(fabric->nodes, REMEMBERED_DISTANCES / fabric->switches);
    router->rows = WEFT_NEW(distance_row, router->row_count);
    router->peers = weft_switch_peers(fabric);
    router->room = WEFT_NEW(int, fabric->links);
    router->reached = WEFT_NEW(bool, fabric->nodes);
    return router;
}

void weft_router_free(weft_router *router) {
    if (!router)
        return;
    for (int i = 0; i < router->row_count; i++)
        free(router->rows[i].distance);
    free(router->rows);
    weft_buckets_free(&router->peers);
    free(router->number);
    free(router->room);
    free(router->reached);
    free(router->trial.items);
    free(router);
}

const weft_fabric *weft_router_fabric(const weft_router *router) {
    return router->fabric;
}

const char *weft_routing_name(const weft_fabric *fabric) {
    if (fabric->routing != WEFT_ROUTING_STATIC)
        return fabric->routing == WEFT_ROUTING_HASHED ? "hashed" : "adaptive";
    return fabric->subnet.table ? "tables" : fabric->shape.rule ? "rule" : "shortest paths";
}

static const int *distances_to(weft_router *router, int adapter) {
    const weft_fabric *fabric = router->fabric;
    bool single = weft_node_degree(fabric, adapter) == 1;
    int key = single ? fabric->to[weft_adapter_link(fabric, adapter)] : adapter;
    distance_row *row = &router->rows[key % router->row_count];
    if (row->distance && row->key == key) {
        // A route would otherwise wait for memory at each of its hops.
        bool fetch = row != router->latest && fabric->switches <= SHORT_ROW;
        for (int i = 0; fetch && i < fabric->switches; i += 16)
            __builtin_prefetch(row->distance + i);
        router->latest = row;
        return row->distance;
    }
    free(row->distance);
    *row = (distance_row){key, WEFT_NEW(int, fabric->switches)};
    for (int head = -1, queued = 0; head < queued; head++) {
        int node = head < 0 ? adapter : fabric->adapters + router->room[head];
        int further = head < 0 ? 1 : row->distance[router->room[head]] + 1;
        weft_each_link (link, fabric, node) {
            int next = fabric->to[link] - fabric->adapters;
            if (next >= 0 && !row->distance[next])
                row->distance[router->room[queued++] = next] = further;
        }
    }
    return row->distance;
}

// How far a link's far end is from `goal`; INT32_MAX if it is no way there.
static int distance_after(const weft_fabric *fabric, const int *distance, int link, int goal) {
    int next = fabric->to[link] - fabric->adapters;
    if (next < 0)
        return fabric->to[link] == goal ? 0 : INT32_MAX;
    return distance[next] ? distance[next] : INT32_MAX;
}

// Lists in `room` the links from a node that lead nearest to `goal`, and says how many. `nearest`
// becomes how far from it they end.
static int list_equals(weft_router *router, const int *distance, int at, int goal, int *nearest) {
    const weft_fabric *fabric = router->fabric;
    int own = at - fabric->adapters, least = INT32_MAX, count = 0, *equals = router->room;
    if (own >= 0 && distance[own] > 1) { // from switch to switch, and without branches
        const int *links_end = fabric->out.items + fabric->out.first[at + 1];
        least = distance[own] - 1;
        for (int end = router->peers.first[own + 1], i = router->peers.first[own]; i < end; i++) {
            equals[count] = links_end[i - end];
            count += distance[router->peers.items[i]] == least;
        }
    } else {
        weft_each_link (link, fabric, at) {
            int after = distance_after(fabric, distance, link, goal);
            count = after < least ? 0 : count;
            least = WEFT_MIN(least, after);
            if (after == least)
                equals[count++] = link;
        }
    }
    *nearest = least;
    return count;
}

// Each choice among equal links takes the next digit of the destination's number, which on a fat
// tree is destination mod k. Once the digits are used up, a hash of it and the switch chooses.
// Hosts of one leaf share their higher digits, so the way down a tree repeats the choices of the
// way up, which spreads them over parallel cables.
static int by_shortest_path(weft_router *router, int at, int goal, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    const int *distance = distances_to(router, goal);
    int chosen[TREE_LEVELS] = {0}; // on the way up from each level
    for (long place = 1; at != goal;) {
        int nearest, choices = list_equals(router, distance, at, goal, &nearest);
        if (nearest == INT32_MAX)
            return weft_fail(WEFT_ERR_INPUT, "no path joins them");
        bool has_digit = place < fabric->adapters;
        uint64_t digits = has_digit ? (uint64_t)(router->number[goal] / place)
                                    : weft_mix((uint64_t)goal << 32 | at);
        int level = fabric->level[at];
        bool in_tree = level > 0 && level < TREE_LEVELS;
        if (in_tree && level > 1 && nearest < level)
            digits = (uint64_t)chosen[level - 1];
        int skip = (int)(digits % choices);
        if (in_tree)
            chosen[level] = skip;
        place *= has_digit ? choices : 1;
        WEFT_PUSH(*links, router->room[skip]);
        at = fabric->to[router->room[skip]];
    }
    return WEFT_OK;
}

// The one of some links that has carried least for its speed. `first` wins a tie.
static int least_loaded(const weft_fabric *fabric, const int *links, int count, int first,
                        const double *carried) {
    int best = links[first];
    for (int i = 1; i < count; i++) {
        int link = links[first + i < count ? first + i : first + i - count];
        if (carried[link] * fabric->rate[best] < carried[best] * fabric->rate[link])
            best = link;
    }
    return best;
}

// A shortest path on which each node chooses by a hash; or if `carried` is given, by its own links'
// loads.
static int by_hash(weft_router *router, int at, int goal, uint64_t hash, const double *carried,
                   weft_ints *links) {
    const int *distance = distances_to(router, goal);
    while (at != goal) {
        int nearest, choices = list_equals(router, distance, at, goal, &nearest);
        if (nearest == INT32_MAX)
            return weft_fail(WEFT_ERR_INPUT, "no path joins them");
        int choice = (int)(weft_mix(hash + at) % choices), link = router->room[choice];
        if (carried)
            link = least_loaded(router->fabric, router->room, choices, choice, carried);
        WEFT_PUSH(*links, link);
        at = router->fabric->to[link];
    }
    return WEFT_OK;
}

// A link from one switch to another, or -1. `choice` picks among parallel cables.
static int link_between(const weft_fabric *fabric, int from, int to, int choice) {
    int low = fabric->out.first[from], end = fabric->out.first[from + 1], count = 0;
    for (int high = end; low < high;) {
        int middle = low + (high - low) / 2;
        if (fabric->to[fabric->out.items[middle]] < to)
            low = middle + 1;
        else
            high = middle;
    }
    while (low + count < end && fabric->to[fabric->out.items[low + count]] == to)
        count++;
    if (count <= 1)
        return count ? fabric->out.items[low] : -1;
    return fabric->out.items[low + choice % count];
}

// Fails only in a damaged network.
static int by_rule(const weft_router *router, int from, int to, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    int at = weft_adapter_switch(fabric, from), goal = weft_adapter_switch(fabric, to);
    if (fabric->component[from] != fabric->component[to])
        return WEFT_ERR_INPUT;
    // Numbers by switch shift when a host is lost, which would change routes that are whole.
    int number = fabric->adapters == fabric->hosts ? to : router->number[to];
    WEFT_PUSH(*links, weft_adapter_link(fabric, from));
    for (int next; at != goal; at = next) {
        next = fabric->shape.rule(fabric, at, goal, number);
        int link = link_between(fabric, fabric->adapters + at, fabric->adapters + next, number);
        if (link < 0)
            return WEFT_ERR_INPUT;
        WEFT_PUSH(*links, link);
    }
    WEFT_PUSH(*links, weft_adapter_link(fabric, to) ^ 1);
    return WEFT_OK;
}

// Appends the links from a switch to an adapter. Returns the node at which the tables left it.
static int follow_tables(const weft_fabric *fabric, int at, int goal, weft_ints *links) {
    for (int hops = 0; weft_is_switch(fabric, at) && hops < LONGEST_TABLE_ROUTE; hops++) {
        int link = weft_table_link(fabric, at, goal);
        if (link < 0)
            break;
        WEFT_PUSH(*links, link);
        at = fabric->to[link];
    }
    return at;
}

static int by_tables(const weft_fabric *fabric, int source, int goal, weft_ints *links) {
    size_t first = links->count;
    WEFT_PUSH(*links, weft_adapter_link(fabric, source));
    int end = follow_tables(fabric, fabric->to[links->items[first]], goal, links);
    if (end == goal)
        return WEFT_OK;
    const char *fault = !weft_is_switch(fabric, end)                 ? "deliver it to"
                        : links->count - first > LONGEST_TABLE_ROUTE ? "form a cycle through"
                                                                     : "have no entry for it at";
    return weft_fail(WEFT_ERR_INPUT, "the forwarding tables %s %s", fault, fabric->names[end]);
}

static int by_static_route(weft_router *router, int from, int to, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    size_t first = links->count;
    if (fabric->shape.rule || fabric->subnet.table) {
        int failure = fabric->shape.rule ? by_rule(router, from, to, links)
                                         : by_tables(fabric, from, to, links);
        if (!failure || !fabric->damaged)
            return failure;
        links->count = first;
    }
    return by_shortest_path(router, from, to, links);
}

// Makes the trial a route through the switch of the adapter `via`. Fails if it meets a node twice.
static bool try_detour(weft_router *router, int from, int via, int to, uint64_t hash,
                       const double *carried) {
    const weft_fabric *fabric = router->fabric;
    weft_ints *trial = &router->trial;
    if (via == from || by_hash(router, from, via, hash, carried, trial))
        return false;
    int turning = weft_link_from(fabric, trial->items[--trial->count]);
    if (by_hash(router, turning, to, hash, carried, trial))
        return false;
    for (size_t i = 0; i < trial->count; i++) {
        for (size_t j = 0; j < i; j++) {
            if (fabric->to[trial->items[i]] == fabric->to[trial->items[j]])
                return false;
        }
    }
    return true;
}

// What a message adds to the sum of the fourth powers of the links' times. That shuns busy links
// first, and long routes next.
static double added_strain(const weft_fabric *fabric, const weft_route_request *request,
                           const int *links, size_t count) {
    double strain = 0;
    for (size_t i = 0; i < count; i++) {
        double before = request->carried[links[i]] / fabric->rate[links[i]];
        double after = before + request->bytes / fabric->rate[links[i]];
        strain += (after * after + before * before) * (after + before) * (after - before);
    }
    return strain;
}

// The best of the static route, some shortest paths, and some detours if the family takes any.
static int by_load(weft_router *router, const weft_route_request *request, int from, int to,
                   uint64_t hash, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    weft_ints *trial = &router->trial;
    size_t first = links->count;
    WEFT_TRY(by_static_route(router, from, to, links));
    double least = added_strain(fabric, request, links->items + first, links->count - first);
    int tries = SHORTEST_TRIES + (fabric->shape.detours ? DETOUR_TRIES : 0);
    for (int i = 0; i < tries; i++) {
        hash = weft_mix(hash + 1);
        trial->count = 0;
        if (i < SHORTEST_TRIES)
            WEFT_TRY(by_hash(router, from, to, hash, i % 3 < 2 ? request->carried : NULL, trial));
        else if (!try_detour(router, from, (int)(hash % fabric->hosts), to, hash, request->carried))
            continue;
        double strain = added_strain(fabric, request, trial->items, trial->count);
        if (strain < least * (1 - 1e-9)) {
            least = strain;
            links->count = first;
            WEFT_EXTEND(*links, trial->items, trial->count);
        }
    }
    return WEFT_OK;
}

static int rail_of(const weft_fabric *fabric, int host, int turn) {
    return fabric->rails.items[fabric->rails.first[host] + turn % weft_host_rails(fabric, host)];
}

// The adapters whose turn it is; or if no switches join those, the next two that are joined.
static void choose_rails(const weft_fabric *fabric, const weft_route_request *request, int *from,
                         int *to) {
    int turn = request->source + request->destination + request->turn;
    for (int i = 0; i < weft_host_rails(fabric, request->source); i++) {
        for (int j = 0; j < weft_host_rails(fabric, request->destination); j++) {
            *from = rail_of(fabric, request->source, turn + i);
            *to = rail_of(fabric, request->destination, turn + i + j);
            if (fabric->component[*from] == fabric->component[*to])
                return;
        }
    }
}

static int between_adapters(weft_router *router, const weft_route_request *request, int from,
                            int to, weft_ints *links) {
    weft_routing routing = router->fabric->routing;
    if (routing == WEFT_ROUTING_STATIC)
        return by_static_route(router, from, to, links);
    uint64_t hash = weft_mix((uint64_t)from << 32 | to);
    hash = weft_mix(hash + ((uint64_t)request->piece << 32 | request->turn));
    if (routing == WEFT_ROUTING_ADAPTIVE && request->carried)
        return by_load(router, request, from, to, hash, links);
    return by_hash(router, from, to, hash, NULL, links);
}

int weft_route_message(weft_router *router, const weft_route_request *request, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    int from = request->source, to = request->destination;
    if (from == to)
        return WEFT_OK;
    if (fabric->adapters > fabric->hosts)
        choose_rails(fabric, request, &from, &to);
    if (between_adapters(router, request, from, to, links))
        return weft_fail(WEFT_ERR_INPUT, "there is no route from %s to %s: %s",
                         fabric->host_names.items[request->source],
                         fabric->host_names.items[request->destination], weft_error_text());
    return WEFT_OK;
}

// Appends the links of all the shortest paths.
static void list_shortest(weft_router *router, int from, int goal, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    const int *distance = distances_to(router, goal);
    size_t first = links->count, next = first;
    for (int at = from;; at = fabric->to[links->items[next++]]) {
        if (at != goal && !router->reached[at]) {
            int nearest, choices = list_equals(router, distance, at, goal, &nearest);
            WEFT_EXTEND(*links, router->room, nearest == INT32_MAX ? 0 : (size_t)choices);
            router->reached[at] = true;
        }
        if (next == links->count)
            break;
    }
    router->reached[from] = false;
    for (size_t i = first; i < links->count; i++)
        router->reached[fabric->to[links->items[i]]] = false;
}

int weft_route_possible_links(weft_router *router, int source, int destination, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    int sending = weft_host_rails(fabric, source), receiving = weft_host_rails(fabric, destination);
    int turns = sending == receiving ? sending : sending * receiving;
    weft_route_request request = {.source = source, .destination = destination};
    for (; source != destination && request.turn < turns; request.turn++) {
        int from = source, to = destination;
        choose_rails(fabric, &request, &from, &to);
        if (fabric->routing != WEFT_ROUTING_STATIC)
            list_shortest(router, from, to, links);
        if (fabric->routing != WEFT_ROUTING_HASHED) // adaptive routing tries the static route too
            WEFT_TRY(by_static_route(router, from, to, links));
    }
    return WEFT_OK;
}

int weft_route_turns(const weft_fabric *fabric) {
    int rails = 1;
    for (int host = 0; fabric->adapters > fabric->hosts && host < fabric->hosts; host++)
        rails = WEFT_MAX(rails, weft_host_rails(fabric, host));
    return fabric->routing == WEFT_ROUTING_ADAPTIVE ? ADAPTIVE_TURNS * rails : rails;
}

// Adapters on one switch share their route to any other, so it is followed once for them all.
static void audit_pairs(const weft_fabric *fabric, const int *sources, int count, int goal,
                        weft_ints *links, long *pairs_on_link, weft_table_audit *audit) {
    int home = weft_adapter_switch(fabric, sources[0]);
    int pairs = count - (weft_adapter_switch(fabric, goal) == home);
    if (!pairs)
        return;
    links->count = 0;
    if (follow_tables(fabric, fabric->adapters + home, goal, links) != goal) {
        audit->unroutable += pairs;
        audit->example[0] = sources[sources[0] == goal];
        audit->example[1] = goal;
        return;
    }
    while (audit->by_length.count <= links->count + 1)
        WEFT_PUSH(audit->by_length, 0);
    audit->by_length.items[links->count + 1] += pairs;
    for (size_t i = 0; i + 1 < links->count; i++) {
        pairs_on_link[links->items[i]] += pairs;
        audit->busiest = WEFT_MAX(audit->busiest, pairs_on_link[links->items[i]]);
    }
}

weft_table_audit weft_audit_tables(const weft_fabric *fabric) {
    weft_table_audit audit = {0};
    WEFT_SCOPED weft_ints links = {0};
    WEFT_SCOPED long *pairs_on_link = WEFT_NEW(long, fabric->links);
    WEFT_FREED_BY(weft_buckets_free) weft_buckets under = adapters_by_switch(fabric);
    for (int home = 0; home < fabric->switches; home++) {
        int first = under.first[home], count = under.first[home + 1] - first;
        for (int goal = 0; count && goal < fabric->adapters; goal++)
            audit_pairs(fabric, under.items + first, count, goal, &links, pairs_on_link, &audit);
    }
    return audit;
}
