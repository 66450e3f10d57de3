// The steps of weft_map. Their traffic has at most one message for each ordered pair of ranks, and
// none that is empty or to the sender itself.
#pragma once

#include "fabric/route.h"
#include "flow/batch.h"
#include "flow/traffic.h"
#include "plan/map.h"

// Writes to `mapped` the given hosts in Scotch's order.
int weft_map_with_scotch(const weft_fabric *fabric, const weft_traffic *traffic, const int *hosts,
                         int *mapped);

// Exchanges the hosts of pairs of ranks, to relieve the busiest links.
void weft_map_refine(weft_router *router, const weft_traffic *traffic, int *hosts);

// Sorts messages by source and destination, and adds up those of each pair.
void weft_merge_pairs(weft_traffic *traffic);
