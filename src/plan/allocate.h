// Which hosts a job should get. An allocator knows which hosts are free and which jobs are under
// each switch, and keeps the distances that it has found, so one serves a whole queue. Each thread
// needs its own. A choice depends only on the jobs present, the request and the seed.
#pragma once

#include "fabric/fabric.h"

typedef enum { WEFT_INSENSITIVE, WEFT_SENSITIVE } weft_class;

extern const char *const weft_job_classes[2];
int weft_class_find(const char *name, weft_class *class);

typedef struct weft_allocator weft_allocator;

typedef struct {
    int count; // of hosts; at least 1
    weft_class class;
    uint64_t seed; // for random-connected
    // For a job that can wait in a queue: its expected run time, over the time until a running job
    // is due to end. With 0, the default policy never refuses in the hope of better hosts.
    double patience;
} weft_host_request;

typedef struct {
    const char *name;
    bool (*choose)(weft_allocator *allocator);
    bool by_diameter; // a compact set has the least diameter, and not the least average distance
    bool closed;      // paths between its leaves may cross no other leaf
} weft_allocation_policy;

extern const weft_allocation_policy weft_allocation_policies[]; // ends with {0}

// Failure lists the names.
int weft_allocation_policy_find(const char *name, const weft_allocation_policy **policy);

// All hosts are free at first.
weft_allocator *weft_allocator_make(const weft_fabric *fabric);
void weft_allocator_free(weft_allocator *allocator);
int weft_allocator_idle(const weft_allocator *allocator);
bool weft_allocator_is_idle(const weft_allocator *allocator, int host);

// Writes request.count free hosts, in rising order, and does not take them. Returns false if too
// few are free in any connected part of the network, or the policy accepts no set of them. No
// policy refuses on an empty, connected network.
bool weft_allocate(weft_allocator *allocator, const weft_allocation_policy *policy,
                   weft_host_request request, int *hosts);

// A job starts, and ends with the same arguments. Jobs may share a host only if none of them ends.
void weft_allocator_take(weft_allocator *allocator, const int *hosts, int count, weft_class class);
void weft_allocator_release(weft_allocator *allocator, const int *hosts, int count,
                            weft_class class);

// Puts all other hosts out of use for good. They may be in others' use, unless they are `left_out`:
// then they never run jobs, so a leaf can be wholly free without them.
void weft_allocator_keep_to(weft_allocator *allocator, const int *hosts, int count, bool left_out);
