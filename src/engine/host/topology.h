// Where ranks are within their host: in which socket, NUMA node and cache.
//
// A rank's place follows from its binding, which it writes to the host's shared file when it joins.
// The host's layout comes from hwloc. Reading it is slow, so nobody does until a bound rank's place
// is first asked for; the rank that asks then publishes it for the others. So all of a host's ranks
// get the same answers. Without hwloc, no rank has a place.
//
// Any thread may call these.
#pragma once

#include "base/error.h"
#include "engine/peer/group.h"

// The kinds of hardware that hold processors, roughly from the largest down.
typedef enum {
    WEFT_PART_SOCKET,
    WEFT_PART_NUMA,
    WEFT_PART_L3,
    WEFT_PART_L2,
    WEFT_PART_L1,
    WEFT_PART_CORE,
    WEFT_PART_THREAD,
    WEFT_HOST_PARTS
} weft_host_part;

enum { WEFT_IN_SEVERAL = -1, WEFT_IN_UNKNOWN = -2 };

// For each kind, the number of the one that holds all of some processors; or one of the above.
typedef struct {
    int16_t in[WEFT_HOST_PARTS];
} weft_host_place;

// The smallest domain that holds some ranks. The order is that of distance. Each level implies
// those up to the host: ranks that share a cache but not a NUMA node are at WEFT_LEVEL_SOCKET.
typedef enum {
    WEFT_LEVEL_SELF,
    WEFT_LEVEL_CACHE, // the last-level cache
    WEFT_LEVEL_NUMA,
    WEFT_LEVEL_SOCKET,
    WEFT_LEVEL_HOST,
    WEFT_LEVEL_REMOTE,
    WEFT_LEVELS
} weft_level;

extern const char *const weft_level_names[WEFT_LEVELS];

// `offset` is a word of the host's shared file, at first zero, by which ranks find the same region.
int weft_topology_join(_Atomic uint64_t *offset);
void weft_topology_depart(void); // for another host; comes before leaving
void weft_topology_leave(void);

// Where the calling thread is bound at this moment.
weft_host_place weft_place_now(void);

// Where a peer was bound when it joined. Every part is unknown unless it is bound, on this host.
weft_host_place weft_place_of(int peer);

// The number of a place's cache, NUMA node or socket; negative if it has no single one.
int weft_place_domain(const weft_host_place *place, weft_level level);

// Of two different ranks of this host.
weft_level weft_level_between(const weft_host_place *a, const weft_host_place *b);

// An order in which the places of each domain are adjacent. It suits qsort.
int weft_place_compare(const void *a, const void *b);

// How those of a group's members lie that are on this host.
typedef struct {
    weft_level level; // that holds them all
    int domains;      // that they fall into, at the smallest level which any two of them share
} weft_spread;

weft_spread weft_spread_of(const weft_group *group);

// The level that holds this rank and a peer on this host.
weft_level weft_level_to(int peer);
