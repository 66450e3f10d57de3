// The hosts that hold jobs smaller than themselves, and the cores that are free on each.
#pragma once

#include "base/array.h"

typedef struct {
    int cores;           // of a host
    int *used;           // cores, by host
    int *place;          // by host: its index in `with_room`, while it is there
    weft_ints with_room; // the hosts that are neither empty nor full
} weft_shared_hosts;

weft_shared_hosts weft_shared_hosts_make(int hosts, int cores);
void weft_shared_hosts_free(weft_shared_hosts *shared);

// Writes up to `wanted` hosts that are in use and have `cores` free, and returns how many. For a
// job of one host, that is the fullest.
int weft_shared_hosts_find(const weft_shared_hosts *shared, int cores, int wanted, int *hosts);

// Takes cores on a host, or with a negative number gives them back.
void weft_shared_hosts_use(weft_shared_hosts *shared, int host, int cores);
