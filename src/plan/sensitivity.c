#include "plan/sensitivity.h"

struct weft_contention {
    const weft_fabric *fabric;
    weft_router *router;
    double *busy;  // by link: the sum, over the jobs, of the share of time that each keeps it busy
    double *bytes; // by link, while a footprint is being made; otherwise zeros
    weft_ints path, used;
};

weft_contention *weft_contention_make(weft_router *router) {
    const weft_fabric *fabric = weft_router_fabric(router);
    weft_contention *contention = WEFT_NEW(weft_contention, 1);
    contention->fabric = fabric;
    contention->router = router;
    contention->busy = WEFT_NEW(double, fabric->links);
    contention->bytes = WEFT_NEW(double, fabric->links);
    return contention;
}

void weft_contention_free(weft_contention *contention) {
    if (!contention)
        return;
    free(contention->busy);
    free(contention->bytes);
    free(contention->path.items);
    free(contention->used.items);
    free(contention);
}

static int lay_traffic(weft_contention *contention, const weft_traffic *traffic, const int *hosts) {
    weft_ints *path = &contention->path;
    contention->used.count = 0;
    for (size_t i = 0; i < traffic->messages.count; i++) {
        const weft_demand *message = &traffic->messages.items[i];
        if (message->bytes <= 0)
            continue;
        path->count = 0;
        WEFT_TRY(weft_find_route(contention->router, hosts[message->source],
                                 hosts[message->destination], path));
        for (size_t hop = 0; hop < path->count; hop++) {
            if (contention->bytes[path->items[hop]] == 0)
                WEFT_PUSH(contention->used, path->items[hop]);
            contention->bytes[path->items[hop]] += message->bytes;
        }
    }
    return WEFT_OK;
}

int weft_footprint_make(weft_contention *contention, const weft_traffic *traffic, const int *hosts,
                        double share, weft_footprint *footprint) {
    const weft_fabric *fabric = contention->fabric;
    int failure = lay_traffic(contention, traffic, hosts);
    *footprint = (weft_footprint){
        .links = WEFT_NEW(weft_link_load, contention->used.count), .share = share, .stretch = 1};
    double adapter_seconds = 0;
    for (size_t i = 0; i < contention->used.count; i++) {
        int link = contention->used.items[i];
        double seconds = contention->bytes[link] / fabric->rate[link];
        contention->bytes[link] = 0;
        if (weft_joins_switches(fabric, link))
            footprint->links[footprint->count++] = (weft_link_load){link, seconds};
        else
            adapter_seconds = WEFT_MAX(adapter_seconds, seconds);
    }
    for (int i = 0; i < footprint->count; i++) {
        footprint->links[i].load /= adapter_seconds;
        footprint->stretch = WEFT_MAX(footprint->stretch, footprint->links[i].load);
    }
    return failure;
}

void weft_footprint_free(weft_footprint *footprint) {
    free(footprint->links);
    *footprint = (weft_footprint){0};
}

static double stretched(const weft_footprint *footprint, double stretch) {
    return 1 + footprint->share * (stretch - 1);
}

// The share of time for which the job, when alone, keeps a link of load 1 busy.
static double duty(const weft_footprint *footprint) {
    return footprint->share / stretched(footprint, footprint->stretch);
}

static void add_busy(weft_contention *contention, const weft_footprint *footprint, double weight) {
    for (int i = 0; i < footprint->count; i++)
        contention->busy[footprint->links[i].link] += weight * footprint->links[i].load;
}

void weft_contention_add(weft_contention *contention, const weft_footprint *footprint) {
    add_busy(contention, footprint, duty(footprint));
}

void weft_contention_remove(weft_contention *contention, const weft_footprint *footprint) {
    add_busy(contention, footprint, -duty(footprint));
}

double weft_slowdown(const weft_contention *contention, const weft_footprint *footprint) {
    double stretch = 1, own = duty(footprint);
    for (int i = 0; i < footprint->count; i++) {
        weft_link_load use = footprint->links[i];
        double others = contention->busy[use.link] - own * use.load;
        stretch = WEFT_MAX(stretch, use.load * (1 + others));
    }
    return stretched(footprint, stretch);
}
