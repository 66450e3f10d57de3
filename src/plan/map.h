// Which rank should have which of a job's places. A place is a rank's host in the given order, so
// each host keeps its number of ranks. The same input always gives the same order.
#pragma once

#include "fabric/route.h"
#include "flow/traffic.h"

// Under the congestion model.
typedef struct {
    double seconds; // never above the other two
    double unmapped_seconds;
    double
        scotch_seconds; // INFINITY without Scotch, or if its order needs a route that there is not
} weft_map_times;

// Reorders `hosts`, which has one for each rank.
int weft_map(weft_router *router, const weft_traffic *traffic, double latency, double tolerance,
             int *hosts, weft_map_times *times);
