// Which processors each rank may use.
#pragma once

#include <sched.h>

#include "base/error.h"

enum { WEFT_MOST_PROCESSORS = 8192 };

typedef struct {
    cpu_set_t sets[WEFT_MOST_PROCESSORS / CPU_SETSIZE];
} weft_processors;

// How many processors this process may use.
int weft_processor_count(void);

// Returns a set for each rank, or NULL where ranks are left unbound. By default the ranks share the
// cores equally, so that their threads have room, and none is bound when there are more ranks than
// processors. `binding` may instead name the kind of object to which each rank is bound.
int weft_bind(const char *binding, int ranks, bool report, weft_processors **sets);
