// The policies that look at who else is under a leaf. Each rules some leaves out, and chooses among
// the rest as min-aspl does.
#include <limits.h>

#include "base/array.h"
#include "plan/allocate.h"
#include "plan/allocate/state.h"

// Keeps to the leaves that have from `least` to `most` jobs of a kind, unless they have too few
// hosts.
static bool narrow(weft_allocator *allocator, int kind, int least, int most) {
    const weft_ints *leaves = &allocator->leaves;
    int wanted = allocator->lacking;
    for (size_t i = 0; i < leaves->count; i++) {
        int jobs = allocator->switches[leaves->items[i]].jobs[kind];
        wanted -= jobs >= least && jobs <= most ? allocator->room[leaves->items[i]] : 0;
    }
    for (size_t i = 0; wanted <= 0 && i < leaves->count; i++) {
        int jobs = allocator->switches[leaves->items[i]].jobs[kind];
        if (jobs < least || jobs > most)
            allocator->room[leaves->items[i]] = 0;
    }
    return wanted <= 0;
}

bool weft_choose_group(weft_allocator *allocator) {
    if (allocator->request.class == WEFT_INSENSITIVE) // use up what sensitive jobs cannot have
        narrow(allocator, WEFT_SENSITIVE_JOBS, 1, INT_MAX);
    else if (!narrow(allocator, WEFT_SENSITIVE_JOBS, 0, 0))
        return false;
    return weft_choose_compact(allocator);
}

bool weft_choose_few_per_switch(weft_allocator *allocator) {
    int most = 0;
    while (!narrow(allocator, WEFT_ALL_JOBS, 0, most))
        most++;
    return weft_choose_compact(allocator);
}
