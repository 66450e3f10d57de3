// How much a job slows because of where it is and what runs beside it.
//
// A job computes, then exchanges its traffic, over and over. An exchange lasts as long as its
// slowest link needs. A link that other jobs keep busy for a share u of the time needs 1 + u times
// as long. Only the share of time spent communicating is stretched.
#pragma once

#include "fabric/route.h"
#include "flow/traffic.h"

typedef struct {
    int link;    // in the fabric
    double load; // the time that it needs for an exchange, over that of the job's busiest adapter
} weft_link_load;

// A placed job. All zeros is one that does not communicate.
typedef struct {
    weft_link_load *links; // those between switches that it uses
    int count;
    double share;   // of its time spent communicating, if only its adapters held it back
    double stretch; // of an exchange when the job is alone; at least 1 if it communicates
} weft_footprint;

// The jobs running on a network. Each thread needs its own.
typedef struct weft_contention weft_contention;

weft_contention *weft_contention_make(weft_router *router); // which must outlive it
void weft_contention_free(weft_contention *contention);

// Rank r is on hosts[r]. This routes every message once, so a long replay should give a sample of
// a dense pattern, such as a few peers of each rank. Free the footprint whether it succeeds or not.
int weft_footprint_make(weft_contention *contention, const weft_traffic *traffic, const int *hosts,
                        double share, weft_footprint *footprint);
void weft_footprint_free(weft_footprint *footprint);

// These three take time in proportion to footprint->count.
void weft_contention_add(weft_contention *contention, const weft_footprint *footprint);
void weft_contention_remove(weft_contention *contention, const weft_footprint *footprint);

// The run time of a job that has been added, over its time alone on a network that never blocks.
double weft_slowdown(const weft_contention *contention, const weft_footprint *footprint);
