#include "fabric/route.h"

#include "fabric/distance.h"

enum { REMEMBERED_DISTANCES = 1 << 25, LONGEST_TABLE_ROUTE = 64 }; // InfiniBand's own limit
enum { TREE_LEVELS = 8, SHORT_ROW = 2048 };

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
    int *room;   // for a search's queue, or the links of any one node
    int *number; // by adapter: its place when they are counted switch by switch
};

static weft_buckets adapters_by_switch(const weft_fabric *fabric) {
    WEFT_SCOPED int *homes = WEFT_NEW(int, fabric->adapters);
    for (int adapter = 0; adapter < fabric->adapters; adapter++)
        homes[adapter] = weft_adapter_switch(fabric, adapter);
    return weft_buckets_make(homes, fabric->adapters, fabric->switches);
}

weft_router *weft_router_make(const weft_fabric *fabric) {
    weft_router *router = WEFT_NEW(weft_router, 1);
    router->fabric = fabric;
    if (fabric->shape.rule || fabric->subnet.table)
        return router;
    router->row_count = WEFT_MIN(fabric->nodes, REMEMBERED_DISTANCES / fabric->switches);
    router->rows = WEFT_NEW(distance_row, router->row_count);
    router->peers = weft_switch_peers(fabric);
    router->room = WEFT_NEW(int, fabric->links);
    router->number = WEFT_NEW(int, fabric->adapters);
    WEFT_FREED_BY(weft_buckets_free) weft_buckets under = adapters_by_switch(fabric);
    for (int i = 0; i < fabric->adapters; i++)
        router->number[under.items[i]] = i;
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
    free(router);
}

const weft_fabric *weft_router_fabric(const weft_router *router) {
    return router->fabric;
}

const char *weft_routing_name(const weft_fabric *fabric) {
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

// The link between two switches that are neighbours.
static int link_between(const weft_fabric *fabric, int from, int to) {
    int low = fabric->out.first[from];
    for (int high = fabric->out.first[from + 1]; low < high;) {
        int middle = low + (high - low) / 2;
        if (fabric->to[fabric->out.items[middle]] < to)
            low = middle + 1;
        else
            high = middle;
    }
    return fabric->out.items[low];
}

static int by_rule(const weft_fabric *fabric, int source, int destination, weft_ints *links) {
    int goal = weft_adapter_switch(fabric, destination);
    WEFT_PUSH(*links, weft_adapter_link(fabric, source));
    for (int at = weft_adapter_switch(fabric, source), next; at != goal; at = next) {
        next = fabric->shape.rule(fabric, at, goal, destination);
        WEFT_PUSH(*links, link_between(fabric, fabric->adapters + at, fabric->adapters + next));
    }
    WEFT_PUSH(*links, weft_adapter_link(fabric, destination) ^ 1);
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

static int choose_adapter(const weft_fabric *fabric, int host, int turn) {
    int first = fabric->rails.first[host], count = fabric->rails.first[host + 1] - first;
    return count == 1 ? host : fabric->rails.items[first + turn % count];
}

int weft_find_route(weft_router *router, int source, int destination, weft_ints *links) {
    const weft_fabric *fabric = router->fabric;
    if (source == destination)
        return WEFT_OK;
    if (fabric->shape.rule)
        return by_rule(fabric, source, destination, links);
    int from = choose_adapter(fabric, source, source + destination);
    int to = choose_adapter(fabric, destination, source + destination);
    if (fabric->subnet.table ? by_tables(fabric, from, to, links)
                             : by_shortest_path(router, from, to, links))
        return weft_fail(WEFT_ERR_INPUT, "there is no route from %s to %s: %s",
                         fabric->host_names.items[source], fabric->host_names.items[destination],
                         weft_error_text());
    return WEFT_OK;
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
