// Shortest distances, in links, whatever the routes may be.
#pragma once

#include "base/order.h"
#include "fabric/fabric.h"

// Over the pairs that some path joins. With no such pair, both figures are 0.
typedef struct {
    int diameter;
    double aspl;    // the average shortest path length
    bool estimated; // from a sample of sources, when all would take more than a few seconds
} weft_distances;

// Between the given adapters (or hosts, by their first adapters); or if that is NULL, between all.
weft_distances weft_adapter_distances(const weft_fabric *fabric, const int *adapters, int count);
weft_distances weft_switch_distances(const weft_fabric *fabric);

// By switch, counted from 0: the switches that its links lead to, in the order of those links.
weft_buckets weft_switch_peers(const weft_fabric *fabric);

// Breadth-first search over the switches, counted from 0, from 64 sources at once: one for each
// bit of a word. Start it, add the sources, and step until `count` is 0.
typedef struct {
    weft_buckets peers; // by switch: its neighbours
    uint64_t *seen;     // by switch: the sources that have reached it
    uint64_t *fresh;    // by switch: those that reached it in the latest step
    uint64_t *next;
    int *frontier, count; // the switches that have fresh sources
    int *upcoming;
    int switches;
    long work; // links followed so far
} weft_wave;

weft_wave weft_wave_make(const weft_fabric *fabric);
void weft_wave_free(weft_wave *wave);
void weft_wave_start(weft_wave *wave);
void weft_wave_add(weft_wave *wave, int source, int bit);
void weft_wave_step(weft_wave *wave);
