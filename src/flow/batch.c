#include "flow/batch.h"

enum { MAX_HOPS_IN_ALL = 1 << 28 };

static void renumber_links(weft_batch *batch, const weft_fabric *fabric, size_t hops) {
    WEFT_SCOPED int *numbers = WEFT_NEW(int, fabric->links); // plus one
    weft_ints used = {0};
    for (size_t i = 0; i < hops; i++) {
        int link = batch->paths[i];
        if (!numbers[link]) {
            WEFT_PUSH(used, link);
            numbers[link] = (int)used.count;
        }
        batch->paths[i] = numbers[link] - 1;
    }
    batch->links = (int)used.count;
    batch->fabric_links = used.items;
    batch->capacity = WEFT_NEW(double, used.count);
    for (size_t link = 0; link < used.count; link++)
        batch->capacity[link] = fabric->rate[used.items[link]];
}

int weft_batch_route(weft_batch *batch, weft_router *router, const weft_traffic *traffic,
                     const int *hosts, double latency) {
    const weft_fabric *fabric = weft_router_fabric(router);
    int count = (int)traffic->messages.count;
    *batch = (weft_batch){WEFT_NEW(weft_net_flow, count), count, .latency = latency};
    // Routing to one host after another keeps a router from measuring the same distances twice.
    WEFT_SCOPED int *goals = WEFT_NEW(int, count);
    for (int i = 0; i < count; i++) {
        int rank = traffic->messages.items[i].destination;
        goals[i] = hosts ? hosts[rank] : rank;
    }
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets order = weft_buckets_make(goals, count, fabric->hosts);
    weft_ints paths = {WEFT_NEW(int, 1), 0, 1}; // so that even an empty path has an address
    int failure = WEFT_OK;
    for (int i = 0; i < count && !failure; i++) {
        const weft_demand *message = &traffic->messages.items[order.items[i]];
        int first = (int)paths.count, from = hosts ? hosts[message->source] : message->source;
        failure = weft_find_route(router, from, goals[order.items[i]], &paths);
        batch->flows[order.items[i]] = (weft_net_flow){message->bytes, message->start, INFINITY,
                                                       first, (int)paths.count - first};
        if (paths.count > MAX_HOPS_IN_ALL)
            failure = weft_fail(WEFT_ERR_INPUT, "the routes are over the limit of %d links in all",
                                MAX_HOPS_IN_ALL);
    }
    batch->paths = paths.items;
    if (!failure)
        renumber_links(batch, fabric, paths.count);
    return failure;
}

void weft_batch_free(weft_batch *batch) {
    free(batch->flows);
    free(batch->paths);
    free(batch->capacity);
    free(batch->fabric_links);
    *batch = (weft_batch){0};
}

double *weft_batch_loads(const weft_batch *batch) {
    double *loads = WEFT_NEW(double, batch->links);
    for (const weft_net_flow *flow = batch->flows; flow < batch->flows + batch->count; flow++) {
        for (int hop = 0; hop < flow->hops; hop++)
            loads[weft_flow_path(batch, flow)[hop]] += flow->bytes;
    }
    for (int link = 0; link < batch->links; link++)
        loads[link] /= batch->capacity[link];
    return loads;
}

double weft_flow_capacity(const weft_batch *batch, const weft_net_flow *flow) {
    double slowest = INFINITY;
    for (int hop = 0; hop < flow->hops; hop++)
        slowest = WEFT_MIN(slowest, batch->capacity[weft_flow_path(batch, flow)[hop]]);
    return slowest;
}

double weft_flow_most(const weft_batch *batch, const weft_net_flow *flow, const double *values) {
    double most = 0;
    for (int hop = 0; hop < flow->hops; hop++)
        most = WEFT_MAX(most, values[weft_flow_path(batch, flow)[hop]]);
    return most;
}

int *weft_batch_arrivals(const weft_batch *batch) {
    WEFT_SCOPED double *times = WEFT_NEW(double, batch->count);
    for (int i = 0; i < batch->count; i++)
        times[i] = weft_flow_ready(batch, &batch->flows[i]);
    return weft_order_by(times, batch->count);
}

// From any moment on, a link must still carry all the flows that become ready then or later.
double weft_batch_bound(const weft_batch *batch) {
    WEFT_SCOPED int *arrivals = weft_batch_arrivals(batch);
    WEFT_SCOPED double *later_bytes = WEFT_NEW(double, batch->links);
    double bound = 0;
    for (int i = batch->count - 1; i >= 0; i--) {
        const weft_net_flow *flow = &batch->flows[arrivals[i]];
        double needed = 0;
        for (int hop = 0; hop < flow->hops; hop++) {
            int link = weft_flow_path(batch, flow)[hop];
            later_bytes[link] += flow->bytes;
            needed = WEFT_MAX(needed, later_bytes[link] / batch->capacity[link]);
        }
        bound = WEFT_MAX(bound, weft_flow_ready(batch, flow) + needed);
    }
    return bound;
}
