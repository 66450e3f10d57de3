// The links that a message crosses. Static routes follow the forwarding tables where there are any,
// otherwise the family's rule, otherwise a shortest path that the destination chooses among its
// equals. The same request always gets the same route, in every process.
#pragma once

#include "base/array.h"
#include "fabric/fabric.h"

// Remembers distances between calls, so each thread needs its own.
typedef struct weft_router weft_router;

weft_router *weft_router_make(const weft_fabric *fabric);
void weft_router_free(weft_router *router);
const weft_fabric *weft_router_fabric(const weft_router *router);

typedef struct {
    int source, destination; // hosts
    // Counts the messages of this pair of hosts. Each takes the next rail, and has its own hash.
    int turn;
    // For adaptive routing: the message's size, and by link the bytes of those routed before it.
    // Without `carried`, it is routed as if by a hash.
    double bytes;
    int piece; // of a message that is cut into several, which keep to one rail
    const double *carried;
} weft_route_request;

// Appends the links from one host to another: none, if they are the same. Failure names the pair
// and why.
int weft_route_message(weft_router *router, const weft_route_request *request, weft_ints *links);

// The same for a pair's first message.
static inline int weft_find_route(weft_router *router, int source, int destination,
                                  weft_ints *links) {
    return weft_route_message(
        router, &(weft_route_request){.source = source, .destination = destination}, links);
}

// Appends every link that a message from one host to another may cross, whatever its turn or hash;
// some more than once. The detours of adaptive routing are left out.
int weft_route_possible_links(weft_router *router, int source, int destination, weft_ints *links);

// Whether the first route to each switch needs a search of the whole network.
bool weft_routing_searches(const weft_fabric *fabric);

// Into how many messages all that one host sends to another should be cut, so that it uses the
// rails and, under adaptive routing, the paths that it would.
int weft_route_turns(const weft_fabric *fabric);

// "tables", "rule" or "shortest paths" if it is static; else "hashed" or "adaptive".
const char *weft_routing_name(const weft_fabric *fabric);

// What the forwarding tables do with the ordered pairs of adapters.
typedef struct {
    long unroutable;
    int example[2];             // an unroutable pair, if there is one
    long busiest;               // the most pairs on one link between switches
    WEFT_ARRAY(long) by_length; // routable pairs, by their number of links; the caller frees it
} weft_table_audit;

weft_table_audit weft_audit_tables(const weft_fabric *fabric);
