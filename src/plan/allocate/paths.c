#include "plan/allocate/paths.h"

#include <stdlib.h>

#include "base/array.h"
#include "fabric/fabric.h"

enum { MOST_KEPT_HOSTS = 2048, MOST_KEPT_LINKS = 1 << 24 };

typedef int link_finder(weft_router *router, int source, int destination, weft_ints *links);

typedef struct {
    int *places; // by pair of hosts: where its links begin in the pool, or 0; NULL if none is kept
    weft_ints pool; // each pair's count of links, and then those
} store;

struct weft_paths {
    const weft_fabric *fabric;
    weft_router *router;
    store usual, possible;
};

weft_paths *weft_paths_make(const weft_fabric *fabric) {
    weft_paths *paths = WEFT_NEW(weft_paths, 1);
    paths->fabric = fabric;
    paths->router = weft_router_make(fabric);
    if (fabric->hosts <= MOST_KEPT_HOSTS) {
        paths->usual.places = WEFT_NEW(int, (size_t)fabric->hosts * fabric->hosts);
        paths->possible.places = WEFT_NEW(int, (size_t)fabric->hosts * fabric->hosts);
    }
    return paths;
}

void weft_paths_free(weft_paths *paths) {
    if (!paths)
        return;
    weft_router_free(paths->router);
    free(paths->usual.places);
    free(paths->usual.pool.items);
    free(paths->possible.places);
    free(paths->possible.pool.items);
    free(paths);
}

// Returns where the links begin.
static int add_to_pool(weft_paths *paths, weft_ints *pool, link_finder *find, int from, int to) {
    WEFT_PUSH(*pool, 0);
    size_t first = pool->count, end = first;
    if (find(paths->router, from, to, pool))
        pool->count = first;
    for (size_t i = first; i < pool->count; i++) {
        if (weft_joins_switches(paths->fabric, pool->items[i]))
            pool->items[end++] = pool->items[i];
    }
    pool->count = end;
    pool->items[first - 1] = (int)(end - first);
    return (int)first;
}

static inline weft_path look_up(weft_paths *paths, store *kept, link_finder *find, int from,
                                int to) {
    size_t pair = (size_t)to * paths->fabric->hosts + from;
    int place = kept->places ? kept->places[pair] : 0;
    if (!place) {
        place = add_to_pool(paths, &kept->pool, find, from, to);
        if (kept->places && place < MOST_KEPT_LINKS)
            kept->places[pair] = place;
        else
            kept->pool.count = place - 1;
    }
    return (weft_path){kept->pool.items + place, kept->pool.items[place - 1]};
}

weft_path weft_usual_path(weft_paths *paths, int from, int to) {
    return look_up(paths, &paths->usual, weft_find_route, from, to);
}

weft_path weft_possible_paths(weft_paths *paths, int from, int to) {
    return look_up(paths, &paths->possible, weft_route_possible_links, from, to);
}
