// Sets of processors, with room for hosts that outgrow cpu_set_t.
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
