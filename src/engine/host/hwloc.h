// What Weft asks of hwloc. It is in the loadable part `hwloc`, since libweft needs libc alone.
#pragma once

#include "base/load.h"
#include "base/processors.h"
#include "engine/host/topology.h"

typedef struct {
    int number; // the kernel's
    int fork;   // the depth in hwloc's tree at which it parts from the thread before it
    weft_host_place place;
} weft_hardware_thread;

typedef struct {
    weft_hardware_thread *threads; // in hwloc's logical order; to be freed
    int count;
    // They are on a machine that HWLOC_SYNTHETIC or HWLOC_XMLFILE describes, which is larger than
    // this host. No process can really be bound to them.
    bool simulated;
} weft_thread_list;

typedef struct {
    // Gives the place of each processor, by the kernel's number, and returns how many there are, or
    // zero if hwloc fails. `places` has room for WEFT_MOST_PROCESSORS.
    int (*describe)(weft_host_place *places);

    // Lists the processors that this process may use. With `pretend`, any machine that is described
    // counts as simulated.
    int (*list_threads)(bool pretend, weft_thread_list *list);
} weft_hwloc_calls;

static inline int weft_hwloc_load(const weft_hwloc_calls **calls) {
    return weft_load("hwloc", "weft_hwloc", (const void **)calls);
}
