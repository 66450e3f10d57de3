// What Weft asks of hwloc. It is in the loadable part `hwloc`, since libweft needs libc alone.
#pragma once

#include "base/load.h"
#include "base/processors.h"
#include "engine/host/topology.h"

// Processors for a rank to run on.
typedef struct {
    weft_processors set;
    char *list; // the same, as in "0-3,8"; to be freed
} weft_binding;

typedef struct {
    weft_binding *bindings; // by rank, to be freed; NULL if the ranks are to stay unbound
    // They are on a machine that HWLOC_SYNTHETIC or HWLOC_XMLFILE describes, which is larger than
    // this host. No process can really be bound to them.
    bool simulated;
} weft_distribution;

typedef struct {
    // Gives the place of each processor, by the kernel's number, and returns how many there are, or
    // zero if hwloc fails. `places` has room for WEFT_MOST_PROCESSORS.
    int (*describe)(weft_host_place *places);

    // Shares out the processors that this process may use. With no `kind`, ranks get equal shares,
    // unless they outnumber the processors. With one, such as "core", each rank gets the first
    // object of that kind which its share touches.
    int (*distribute)(int ranks, const char *kind, weft_distribution *distribution);
} weft_hwloc_calls;

static inline int weft_hwloc_load(const weft_hwloc_calls **calls) {
    return weft_load("hwloc", "weft_hwloc", (const void **)calls);
}
