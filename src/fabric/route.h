// The links that a message crosses: by the forwarding tables where there are any, otherwise by the
// family's rule, otherwise by a shortest path that the destination chooses among its equals. The
// same pair always gets the same route, in every process.
#pragma once

#include "fabric/fabric.h"

// Remembers distances between calls, so each thread needs its own.
typedef struct weft_router weft_router;

weft_router *weft_router_make(const weft_fabric *fabric);
void weft_router_free(weft_router *router);
const weft_fabric *weft_router_fabric(const weft_router *router);

// Appends the links from one host to another: none, if they are the same. Hosts with several
// adapters use them in turn, by the sum of the two hosts' numbers. Failure names the pair and why.
int weft_find_route(weft_router *router, int source, int destination, weft_ints *links);

// "tables", "rule" or "shortest paths".
const char *weft_routing_name(const weft_fabric *fabric);

// What the forwarding tables do with the ordered pairs of adapters.
typedef struct {
    long unroutable;
    int example[2];             // an unroutable pair, if there is one
    long busiest;               // the most pairs on one link between switches
    WEFT_ARRAY(long) by_length; // routable pairs, by their number of links; the caller frees it
} weft_table_audit;

weft_table_audit weft_audit_tables(const weft_fabric *fabric);
