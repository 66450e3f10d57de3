// How much of a host this process may use. Sets of processors have room for hosts that outgrow
// cpu_set_t.
#pragma once

#include <sched.h>

enum { WEFT_MOST_PROCESSORS = 8192 };

typedef struct {
    cpu_set_t sets[WEFT_MOST_PROCESSORS / CPU_SETSIZE];
} weft_processors;

// How many processors this process may use.
static inline int weft_processor_count(void) {
    weft_processors allowed;
    if (sched_getaffinity(0, sizeof allowed, allowed.sets))
        return 1;
    return CPU_COUNT_S(sizeof allowed, allowed.sets);
}

// How many cores' worth of time its control groups allow it, or INFINITY. `membership` is its
// cgroup file, and `mounts` the folder under which the hierarchies are mounted. Both versions of
// cgroups are read, up through every ancestor.
double weft_cpu_quota(const char *membership, const char *mounts);
