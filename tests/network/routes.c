// Routes and distances against Floyd and Warshall's algorithm.
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "fabric/distance.h"

static int *all_distances(const weft_fabric *fabric) {
    int count = fabric->nodes, *distance = WEFT_NEW(int, count *count);
    for (int i = 0; i < count * count; i++)
        distance[i] = i / count == i % count ? 0 : count;
    for (int link = 0; link < fabric->links; link++)
        distance[weft_link_from(fabric, link) * count + fabric->to[link]] = 1;
    for (int via = fabric->adapters; via < count; via++) {
        for (int i = 0; i < count * count; i++) {
            int length = distance[i / count * count + via] + distance[via * count + i % count];
            distance[i] = WEFT_MIN(distance[i], length);
        }
    }
    return distance;
}

static void check_measure(weft_distances measured, const int *distance, int nodes, int first,
                          int end) {
    double total = 0;
    int diameter = 0;
    for (int a = first; a < end; a++) {
        for (int b = first; b < end; b++) {
            total += distance[a * nodes + b];
            diameter = WEFT_MAX(diameter, distance[a * nodes + b]);
        }
    }
    CHECK_EQ(measured.diameter, diameter);
    CHECK(near(measured.aspl, total / (end - first) / (end - first - 1), 1e-12));
}

static void check_fabric(weft_fabric *fabric) {
    int *distance = all_distances(fabric), nodes = fabric->nodes;
    check_measure(weft_adapter_distances(fabric, NULL, 0), distance, nodes, 0, fabric->adapters);
    check_measure(weft_adapter_distances(fabric, (int[]){4, 1, 3, 2}, 4), distance, nodes, 1, 5);
    check_measure(weft_switch_distances(fabric), distance, nodes, fabric->adapters, nodes);
    weft_router *router = weft_router_make(fabric);
    weft_ints links = {0};
    for (int pair = 0; pair < fabric->hosts * fabric->hosts; pair++, links.count = 0) {
        int source = pair / fabric->hosts, at = source, destination = pair % fabric->hosts;
        CHECK_EQ(weft_find_route(router, source, destination, &links), WEFT_OK);
        for (size_t i = 0; i < links.count; at = fabric->to[links.items[i++]])
            CHECK(weft_link_from(fabric, links.items[i]) == at &&
                  (!i || weft_is_switch(fabric, at)));
        CHECK_EQ(at, destination);
        if (strcmp(fabric->format, "dragonfly")) // whose rule allows only one global link
            CHECK_EQ(links.count, distance[source * nodes + destination]);
        else
            CHECK(links.count <= 5);
    }
    free(links.items);
    free(distance);
    weft_router_free(router);
    weft_fabric_free(fabric);
}

// With no rule to go by, a fat tree is still routed by destination mod k.
static void shortest_paths_are_balanced(const char *source) {
    weft_fabric *fabric = open_fabric(source), plain = *fabric;
    plain.shape.rule = NULL;
    weft_router *ruled = weft_router_make(fabric), *searching = weft_router_make(&plain);
    weft_ints expected = {0}, actual = {0};
    for (int pair = 0; pair < fabric->hosts * fabric->hosts; pair++) {
        CHECK(!weft_find_route(ruled, pair / fabric->hosts, pair % fabric->hosts, &expected));
        CHECK(!weft_find_route(searching, pair / fabric->hosts, pair % fabric->hosts, &actual));
    }
    CHECK_EQ(actual.count, expected.count);
    CHECK(!memcmp(actual.items, expected.items, actual.count * sizeof(int)));
    free(expected.items);
    free(actual.items);
    weft_router_free(ruled);
    weft_router_free(searching);
    weft_fabric_free(fabric);
}

static weft_fabric *read_fabric(const char *content) {
    weft_text text = {.name = "test", .data = weft_copy_text(content)};
    weft_fabric *fabric;
    text.rest = text.data;
    CHECK_EQ(weft_fabric_open(text.name, &(weft_fabric_options){.text = &text}, &fabric), WEFT_OK);
    weft_text_free(&text);
    return fabric;
}

static bool crosses(const weft_fabric *fabric, const weft_ints *links, weft_loss loss) {
    for (size_t i = 0; i < links->count; i++) {
        int link = links->items[i];
        if (fabric->to[link] == loss.node || (loss.link >= 0 && link / 2 == loss.link / 2))
            return true;
    }
    return false;
}

// Pairs that a path still joins have a route. Under a rule, one that missed the part is unchanged.
static void check_loss(const weft_fabric *whole, weft_loss loss) {
    weft_fabric *rest = weft_fabric_without(whole, loss);
    int *distance = all_distances(rest);
    weft_router *before = weft_router_make(whole), *after = weft_router_make(rest);
    weft_ints old = {0}, new = {0};
    CHECK_EQ(rest->hosts, whole->hosts);
    for (int pair = 0; pair < whole->hosts * whole->hosts; pair++, old.count = new.count = 0) {
        int from = pair / whole->hosts, to = pair % whole->hosts;
        CHECK(!weft_find_route(before, from, to, &old));
        bool routed = !weft_find_route(after, from, to, &new);
        CHECK_EQ(routed, distance[from * rest->nodes + to] < rest->nodes);
        for (size_t i = 0; routed && loss.node >= 0 && i < new.count; i++)
            CHECK(rest->to[new.items[i]] != loss.node);
        if (!whole->shape.rule || crosses(whole, &old, loss))
            continue;
        CHECK_EQ(new.count, old.count);
        for (size_t i = 0; i < old.count; i++)
            CHECK_EQ(rest->to[new.items[i]], whole->to[old.items[i]]);
    }
    if (loss.link >= 0 && weft_joins_switches(whole, loss.link))
        CHECK_EQ(weft_fabric_inventory(rest).cables, weft_fabric_inventory(whole).cables - 1);
    free(old.items);
    free(new.items);
    free(distance);
    weft_router_free(before);
    weft_router_free(after);
    weft_fabric_free(rest);
}

static void check_losses(weft_fabric *fabric) {
    for (int link = 0; link < fabric->links; link += 2)
        check_loss(fabric, (weft_loss){.link = link, .node = -1});
    for (int node = fabric->adapters; node < fabric->nodes; node++)
        check_loss(fabric, (weft_loss){.link = -1, .node = node});
    weft_fabric_free(fabric);
}

// Detours too are unbroken, and meet no node twice.
static void check_adaptive_routes(const char *source) {
    WEFT_SCOPED char *recipe = weft_format("%s,routing=adaptive,rails=2", source);
    weft_fabric *fabric = open_fabric(recipe);
    weft_router *router = weft_router_make(fabric);
    WEFT_SCOPED double *carried = WEFT_NEW(double, fabric->links);
    WEFT_SCOPED int *met_in_turn = WEFT_NEW(int, fabric->nodes);
    WEFT_SCOPED weft_ints links = {0};
    for (int turn = 1; turn < 300; turn++, links.count = 0) {
        weft_route_request request = {turn % 3, fabric->hosts - 1, turn, 1, .carried = carried};
        CHECK(!weft_route_message(router, &request, &links));
        int at = weft_link_from(fabric, links.items[0]);
        CHECK_EQ(fabric->owner[at], request.source);
        for (size_t i = 0; i < links.count; i++) {
            CHECK_EQ(weft_link_from(fabric, links.items[i]), at);
            at = fabric->to[links.items[i]];
            CHECK(met_in_turn[at] != turn);
            met_in_turn[at] = turn;
            carried[links.items[i]]++;
        }
        CHECK_EQ(fabric->owner[at], request.destination);
    }
    weft_router_free(router);
    weft_fabric_free(fabric);
}

int main(void) {
    for (size_t i = 0; i < WEFT_COUNT(small_fabrics); i++) {
        WEFT_SCOPED char *hashed = weft_format("%s,routing=hashed", small_fabrics[i]);
        check_fabric(open_fabric(hashed));
        check_losses(open_fabric(small_fabrics[i]));
        check_adaptive_routes(small_fabrics[i]);
    }
    check_losses(read_fabric("SwitchName=a Nodes=n[1-3]\nSwitchName=b Nodes=n4\n"
                             "SwitchName=top Switches=a,b"));
    check_fabric(open_fabric("slimfly:q=4"));
    check_fabric(open_fabric("hyperx:3x4,cables=2,hosts=2"));
    check_fabric(open_fabric("dragonfly:groups=3,routers=3,between=7"));
    check_adaptive_routes("slimfly:q=3");
    for (size_t i = 0; i < WEFT_COUNT(small_fabrics); i++)
        check_fabric(open_fabric(small_fabrics[i]));
    check_fabric(open_fabric("torus:5x2x1x3,hosts=2"));
    check_fabric(open_fabric("random:switches=80,degree=3,seed=5"));
    check_fabric(open_fabric("dragonfly:groups=9,routers=4,hosts=2"));
    check_fabric(read_fabric("SwitchName=a Nodes=n[1-3]\nSwitchName=b Nodes=n[3-5]\n"
                             "SwitchName=c Nodes=n[5-7],n1\nSwitchName=top Switches=a,b,c"));
    shortest_paths_are_balanced("fat-tree:leaves=4,hosts=5,spines=3");
    shortest_paths_are_balanced("fat-tree:k=6");
    return 0;
}
