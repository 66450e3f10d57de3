// The policies that look at who else is under a leaf. Each rules some leaves out, and chooses among
// the rest as min-aspl does.
#include "plan/allocate/state.h"

// How unwelcome a leaf is.
typedef int leaf_rank(const weft_switch_use *leaf);

static int jobs(const weft_switch_use *leaf) {
    return leaf->jobs;
}

static int sensitive_jobs(const weft_switch_use *leaf) {
    return leaf->sensitive;
}

static int lacks_sensitive_job(const weft_switch_use *leaf) {
    return !leaf->sensitive;
}

// Rules out the leaves that rank above `most`, unless that would leave too few hosts.
static bool narrow(weft_allocator *allocator, leaf_rank *rank, int most, int wanted) {
    const weft_ints *leaves = &allocator->leaves;
    for (size_t i = 0; i < leaves->count; i++) {
        if (rank(&allocator->switches[leaves->items[i]]) <= most)
            wanted -= allocator->room[leaves->items[i]];
    }
    for (size_t i = 0; wanted <= 0 && i < leaves->count; i++) {
        if (rank(&allocator->switches[leaves->items[i]]) > most)
            allocator->room[leaves->items[i]] = 0;
    }
    return wanted <= 0;
}

bool weft_choose_group(weft_allocator *allocator, weft_host_request request, int *hosts) {
    if (request.class == WEFT_INSENSITIVE) // use up the hosts that sensitive jobs cannot have
        narrow(allocator, lacks_sensitive_job, 0, request.count);
    else if (!narrow(allocator, sensitive_jobs, 0, request.count))
        return false;
    return weft_choose_min_aspl(allocator, request, hosts);
}

bool weft_choose_few_per_switch(weft_allocator *allocator, weft_host_request request, int *hosts) {
    int most = 0;
    while (!narrow(allocator, jobs, most, request.count))
        most++;
    return weft_choose_min_aspl(allocator, request, hosts);
}

bool weft_choose_isolate(weft_allocator *allocator, weft_host_request request, int *hosts) {
    leaf_rank *rivals = request.class == WEFT_SENSITIVE ? jobs : sensitive_jobs;
    return narrow(allocator, rivals, 0, request.count) &&
           weft_choose_min_aspl(allocator, request, hosts);
}
