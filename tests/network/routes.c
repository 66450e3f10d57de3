// Routes and distances against Floyd and Warshall's algorithm.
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

int main(void) {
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
