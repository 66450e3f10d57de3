// Whether a program minds where it runs: its traffic under the congestion model, in three worse
// circumstances than its own. Each figure is the traffic's time there over its time as it is, and
// at least 1.
#pragma once

#include "fabric/route.h"
#include "flow/batch.h"
#include "flow/traffic.h"

typedef struct {
    double connectivity;  // links between switches have half their speed
    double fragmentation; // its hosts are drawn at random from their part of the network
    double neighbours;    // both: it is scattered, and other jobs take half of each such link
    double seconds;       // that its traffic takes as it is
} weft_sensitivity;

// Rank r is on hosts[r], which gives `batch`. The messages are taken to start together, since
// the program's share of time spent communicating accounts for pauses. It spoils the batch.
int weft_classify(weft_router *router, const weft_traffic *traffic, const int *hosts,
                  weft_batch *batch, double tolerance, weft_sensitivity *result);
