// What this process knows of the network: from WEFT_FABRIC, WEFT_ROUTES, WEFT_BANDWIDTH and
// WEFT_HEADROOM, or else from the kernel.
#pragma once

#include "base/base.h"

typedef struct weft_fabric weft_fabric; // fabric/fabric.h

typedef struct {
    bool mapped, rated; // whether the user gave a fabric, and a bandwidth
    int host;           // in the fabric, or -1
    double bandwidth;   // of this host's adapters, in bytes a second
    double headroom;    // the share that headers and acknowledgements add to payload
} weft_site_facts;

extern weft_site_facts weft_site;

// Reads the settings, and finds this host and its switch in the fabric. It is no failure if it is
// not there: both are then -1.
int weft_site_locate_host(int *leaf, int *host);

// Asks the kernel for the bandwidth if no setting gave it.
void weft_site_measure(void);

// Only a rank that plans keeps the fabric, from loading it until it forgets it; otherwise it is
// NULL. Loading releases the lock.
int weft_site_load_fabric(void);
const weft_fabric *weft_site_fabric(void);
void weft_site_forget(void);
