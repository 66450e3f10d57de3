// What losing one cable or switch costs some traffic. Messages that crossed the part take another
// way, as the network's routing would choose it, and all others keep theirs. Time is that which the
// busiest link needs for its bytes.
#pragma once

#include "base/array.h"
#include "fabric/fabric.h"
#include "flow/batch.h"
#include "flow/traffic.h"

typedef struct {
    weft_loss loss;
    int cut_off;              // hosts that can no longer reach the rest
    double seconds;           // for the traffic that still has a way
    double rerouted, dropped; // shares of the bytes
    int bottleneck;           // the busiest link afterwards, or -1
} weft_outage;

typedef enum {
    WEFT_PARTS_CABLES,   // between switches
    WEFT_PARTS_SWITCHES, // that have no hosts
    WEFT_PARTS_LEAVES,
    WEFT_PART_KINDS
} weft_part_kind;

typedef struct {
    WEFT_ARRAY(weft_outage)
    outages;   // of the parts examined, costliest first; the caller frees them
    int parts; // of that kind in the network
} weft_outage_ranking;

typedef struct weft_outage_study weft_outage_study;

// The batch is the traffic, with rank r on hosts[r]. All of these must outlast the study.
weft_outage_study *weft_outage_study_make(const weft_fabric *fabric, const weft_traffic *traffic,
                                          const int *hosts, const weft_batch *batch);

// The traffic's time with nothing lost; and by link, how long each is busy.
double weft_outage_usual_seconds(const weft_outage_study *study);
const double *weft_outage_usual_busy(const weft_outage_study *study);

// Unless they are NULL, `busy` gets each link's seconds, and `cut_off` the hosts.
weft_outage weft_outage_of(const weft_outage_study *study, weft_loss loss, double *busy,
                           weft_ints *cut_off);

// Examines every part of a small network. Of a large one it examines at least `least`: first those
// that would cut most hosts off, and then those that carry most and have fewest beside them.
weft_outage_ranking weft_outage_rank(const weft_outage_study *study, weft_part_kind kind,
                                     int least);

// Gives every rank the same to send to every other in its part of the network; or if there are very
// many, to a sample of them. Returns the size of the sample, or 0.
int weft_uniform_traffic(const weft_fabric *fabric, const weft_ints *hosts, weft_traffic *traffic);
