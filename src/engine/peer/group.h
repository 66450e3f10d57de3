// A group is an immutable, counted sequence of peers. One whose peers are evenly spaced, as the
// world's are, takes constant memory.
#pragma once

#include "engine/core/identity.h"

typedef struct weft_group {
    int size;
    int rank;          // this process's, or WEFT_UNDEFINED
    int first, stride; // if `peers` is NULL
    int *peers;
    struct weft_member *by_peer; // in order of their peers; made by the first search
    int references;
    uint32_t session; // the MPI layer's: the one that the group derives from, or 0
    void *owner;      // the MPI layer's state
    void (*release_owner)(void *owner); // called, if set, when the last reference goes
} weft_group;

weft_group *weft_group_range(int first, int stride, int size);

// Copies `peers`, which are distinct.
weft_group *weft_group_create(const int *peers, int size);

static inline weft_group *weft_group_hold(weft_group *group) {
    group->references++;
    return group;
}

void weft_group_release(weft_group *group);

static inline int weft_group_peer(const weft_group *group, int rank) {
    return group->peers ? group->peers[rank] : group->first + rank * group->stride;
}

// The rank of `peer`, or WEFT_UNDEFINED, in logarithmic time.
int weft_group_find(weft_group *group, int peer);
