// Whether a program minds where it runs: its traffic under the congestion model, in three worse
// circumstances than its own. Each slowdown is of the whole run, and is 1 if there is none.
#pragma once

#include "flow/batch.h"

typedef struct {
    double connectivity;  // links between switches have half their speed
    double fragmentation; // its hosts are drawn at random from their part of the network
    double neighbours;    // both: it is scattered, and other jobs take half of each such link
    double seconds;       // that its traffic takes as it is
} weft_sensitivity;

// Rank r is on hosts[r], which gives `batch`, and `share` of the time there is spent communicating.
// The messages are taken to start together, as the share accounts for pauses. It spoils the batch.
int weft_classify(weft_router *router, const weft_traffic *traffic, const int *hosts,
                  weft_batch *batch, double share, double tolerance, weft_sensitivity *result);
