// Traffic laid on a network: a flow for each message, in the same order, with the links that it
// crosses. Only the links in use are kept, and numbered afresh, so the work of the model and the
// schedules depends on the traffic and not on the size of the network.
#pragma once

#include "fabric/route.h"
#include "flow/traffic.h"

typedef struct {
    double bytes, start;
    double limit;    // bytes a second that its sender keeps to; INFINITY unless it is paced
    int first, hops; // its links in `paths`; no hops if it stays within a host
} weft_net_flow;

typedef struct {
    weft_net_flow *flows;
    int count;
    int pieces; // flows for each message, one after another; above 1 only from weft_batch_spread
    int *paths;
    int links;
    double *capacity;  // by link: bytes a second
    int *fabric_links; // by link: its number in the fabric
    int *lanes;     // by link: the flows that a trunk carries at full speed; NULL if none is wide
    double latency; // seconds on each link: a flow's bytes begin to move after its path's
} weft_batch;

// Rank r is on hosts[r], or if that is NULL on host r. Free the batch whether this succeeds or not.
int weft_batch_route(weft_batch *batch, weft_router *router, const weft_traffic *traffic,
                     const int *hosts, double latency);

// The same, for predictions. Adaptive routing sends a message's packets by many paths, so there
// each message is cut into several flows, as far as their number allows.
int weft_batch_spread(weft_batch *batch, weft_router *router, const weft_traffic *traffic,
                      const int *hosts, double latency);
void weft_batch_free(weft_batch *batch);

// By link, the seconds that it needs for all its bytes. The caller frees them.
double *weft_batch_loads(const weft_batch *batch);

// No schedule ends sooner: the time at which the busiest link, never idle while it has a flow that
// has started, would be done.
double weft_batch_bound(const weft_batch *batch);

static inline const int *weft_flow_path(const weft_batch *batch, const weft_net_flow *flow) {
    return batch->paths + flow->first;
}

static inline double weft_flow_ready(const weft_batch *batch, const weft_net_flow *flow) {
    return flow->start + flow->hops * batch->latency;
}

static inline bool weft_flow_moves(const weft_net_flow *flow) {
    return flow->hops && flow->bytes > 0;
}

// The speed of a flow's slowest link.
double weft_flow_capacity(const weft_batch *batch, const weft_net_flow *flow);

// The highest on a flow's path of some values by link, or 0.
double weft_flow_most(const weft_batch *batch, const weft_net_flow *flow, const double *values);

// The flows in the order in which they become ready. The caller frees them.
int *weft_batch_arrivals(const weft_batch *batch);
