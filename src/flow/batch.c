#include "flow/batch.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "fabric/fabric.h"

enum { MAX_HOPS_IN_ALL = 1 << 28, MOST_PIECES = 16, FLOWS_IN_PIECES = 1 << 16 };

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

static void count_lanes(weft_batch *batch, const weft_fabric *fabric) {
    double adapter_rate = fabric->rate[weft_adapter_link(fabric, 0)];
    batch->lanes = WEFT_NEW(int, batch->links);
    for (int link = 0; link < batch->links; link++) {
        bool unknown =
            fabric->unknown_trunks && weft_joins_switches(fabric, batch->fabric_links[link]);
        int whole_cables = (int)(batch->capacity[link] / adapter_rate * (1 + 1e-9));
        batch->lanes[link] = unknown ? INT32_MAX : WEFT_MAX(whole_cables, 1);
    }
}

typedef struct {
    weft_router *router;
    weft_ints paths;
    double *carried; // by link of the fabric; NULL unless routing is adaptive
} laying;

static int lay_flow(laying *state, const weft_route_request *request, double start,
                    weft_net_flow *flow) {
    int first = (int)state->paths.count;
    WEFT_TRY(weft_route_message(state->router, request, &state->paths));
    if (state->paths.count > MAX_HOPS_IN_ALL)
        return weft_fail(WEFT_ERR_INPUT, "the routes are over the limit of %d links in all",
                         MAX_HOPS_IN_ALL);
    *flow =
        (weft_net_flow){request->bytes, start, INFINITY, first, (int)state->paths.count - first};
    for (size_t i = first; state->carried && i < state->paths.count; i++)
        state->carried[state->paths.items[i]] += request->bytes;
    return WEFT_OK;
}

// How many messages a host has sent to the latest host that it sent any to.
typedef struct {
    int destination, messages;
} tally;

// Routing to one host after another keeps a router from measuring the same distances twice.
static int lay_flows(laying *state, weft_batch *batch, const weft_traffic *traffic,
                     const int *hosts) {
    const weft_fabric *fabric = weft_router_fabric(state->router);
    int count = (int)traffic->messages.count;
    WEFT_SCOPED int *goals = WEFT_NEW(int, count);
    for (int i = 0; i < count; i++) {
        int rank = traffic->messages.items[i].destination;
        goals[i] = hosts ? hosts[rank] : rank;
    }
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets order = weft_buckets_make(goals, count, fabric->hosts);
    WEFT_SCOPED tally *sent = WEFT_NEW(tally, fabric->hosts);
    for (int i = 0; i < count; i++) {
        int number = order.items[i];
        const weft_demand *message = &traffic->messages.items[number];
        int from = hosts ? hosts[message->source] : message->source;
        if (sent[from].destination != goals[number])
            sent[from] = (tally){goals[number], 0};
        for (int piece = 0; piece < batch->pieces; piece++) {
            weft_route_request request = {
                from,  goals[number], sent[from].messages, message->bytes / batch->pieces,
                piece, state->carried};
            WEFT_TRY(lay_flow(state, &request, message->start,
                              &batch->flows[number * batch->pieces + piece]));
        }
        sent[from].messages++;
    }
    return WEFT_OK;
}

static int route_in_pieces(weft_batch *batch, weft_router *router, const weft_traffic *traffic,
                           const int *hosts, double latency, int pieces) {
    const weft_fabric *fabric = weft_router_fabric(router);
    int count = (int)traffic->messages.count * pieces;
    *batch = (weft_batch){WEFT_NEW(weft_net_flow, count), count, pieces, .latency = latency};
    WEFT_SCOPED double *carried =
        fabric->routing == WEFT_ROUTING_ADAPTIVE ? WEFT_NEW(double, fabric->links) : NULL;
    laying state = {router, {WEFT_NEW(int, 1), 0, 1}, carried}; // even an empty path has an address
    int failure = lay_flows(&state, batch, traffic, hosts);
    batch->paths = state.paths.items;
    WEFT_TRY(failure);
    renumber_links(batch, fabric, state.paths.count);
    if (fabric->width)
        count_lanes(batch, fabric);
    return WEFT_OK;
}

int weft_batch_route(weft_batch *batch, weft_router *router, const weft_traffic *traffic,
                     const int *hosts, double latency) {
    return route_in_pieces(batch, router, traffic, hosts, latency, 1);
}

int weft_batch_spread(weft_batch *batch, weft_router *router, const weft_traffic *traffic,
                      const int *hosts, double latency) {
    bool adaptive = weft_router_fabric(router)->routing == WEFT_ROUTING_ADAPTIVE;
    int pieces = adaptive ? MOST_PIECES : 1;
    while (pieces > 1 && traffic->messages.count * pieces > FLOWS_IN_PIECES)
        pieces /= 2;
    return route_in_pieces(batch, router, traffic, hosts, latency, pieces);
}

void weft_batch_free(weft_batch *batch) {
    free(batch->flows);
    free(batch->paths);
    free(batch->capacity);
    free(batch->lanes);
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
