#include "modules/collective/segment_pool.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "engine/core/progress.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"

enum { MOST_CHOICES = 2048, MOST_IDLE = 512, IDLE_PER_RANK = 4, KEPT_MAPPINGS = 8, SPINS = 200 };

// It has no padding.
typedef struct {
    uint64_t context, members, number, for_request;
} call_name;

// What the first member chose for a call, kept until the others have asked.
typedef struct {
    call_name name;
    uint64_t offset; // zero for a refusal
    int awaited;
} choice;

typedef struct {
    _Atomic bool locked; // guards the rest, but for a rank's lowering its own `held`
    // Requests cannot wait for room among the choices. So once those have been crowded, requests
    // are refused for good, which needs no record.
    bool closed_to_requests;
    int choice_count, idle_count;
    int idle_ranks; // the sum over idle segments
    choice choices[MOST_CHOICES];
    weft_pooled idle[MOST_IDLE];      // the oldest first
    _Atomic int held[WEFT_MAILBOXES]; // how many segments each rank has
} segment_pool;

static segment_pool *pool;

// Mappings of regions that this rank has returned, the oldest first. One shows its part of the file
// whatever has become of that, so it cannot go stale.
static weft_pooled kept[KEPT_MAPPINGS];
static int kept_count;

// Members come at the same moment and stay briefly, so a mutex's sleep would cost far more.
static void lock(void) {
    for (int turn = 0; atomic_exchange_explicit(&pool->locked, true, memory_order_acquire);) {
        while (atomic_load_explicit(&pool->locked, memory_order_relaxed)) {
            if (turn++ < SPINS)
                weft_relax();
            else
                sched_yield();
        }
    }
}

static void unlock(void) {
    atomic_store_explicit(&pool->locked, false, memory_order_release);
}

static void *map(uint64_t offset, size_t bytes) {
    void *memory = NULL;
    if (weft_host_map(offset, bytes, &memory))
        weft_panic("%s", weft_error_text());
    return memory;
}

static weft_pooled remove_region(weft_pooled *regions, int *count, int index) {
    weft_pooled region = regions[index];
    --*count;
    memmove(&regions[index], &regions[index + 1], (*count - index) * sizeof region);
    return region;
}

static weft_pooled remove_idle(int index) {
    pool->idle_ranks -= pool->idle[index].ranks;
    return remove_region(pool->idle, &pool->idle_count, index);
}

static _Atomic int *held_by(const weft_team *team, int rank) {
    return &pool->held[weft_peers[weft_team_peer(team, rank)].mailbox->number];
}

static uint64_t find_or_reserve(const weft_pooled *wanted) {
    for (int i = pool->idle_count; i-- > 0;) {
        if (pool->idle[i].members == wanted->members && pool->idle[i].bytes == wanted->bytes)
            return remove_idle(i).offset;
    }
    return weft_host_reserve_if_roomy(wanted->bytes);
}

static uint64_t choose(const weft_team *team, const weft_pooled *wanted, int most_held) {
    for (int rank = 0; rank < team->size; rank++) {
        if (atomic_load_explicit(held_by(team, rank), memory_order_relaxed) >= most_held)
            return 0;
    }
    uint64_t offset = find_or_reserve(wanted);
    for (int rank = 0; offset && rank < team->size; rank++)
        atomic_fetch_add_explicit(held_by(team, rank), 1, memory_order_relaxed);
    return offset;
}

// Sets the region's offset. False if this member is the first, and must wait for room.
static bool learn_choice(const weft_team *team, const call_name *name, weft_pooled *region) {
    choice *found = pool->choices;
    choice *end = pool->choices + pool->choice_count;
    while (found < end && memcmp(&found->name, name, sizeof *name))
        found++;
    if (found == end) {
        pool->closed_to_requests |= pool->choice_count >= MOST_CHOICES / 2;
        if (name->for_request && pool->closed_to_requests)
            return true;
        if (pool->choice_count == MOST_CHOICES)
            return false;
        int most_held = name->for_request ? WEFT_MOST_FOR_REQUESTS : WEFT_MOST_SEGMENTS;
        *found = (choice){*name, choose(team, region, most_held), team->size};
        pool->choice_count++;
    }
    region->offset = found->offset;
    if (!--found->awaited)
        *found = pool->choices[--pool->choice_count];
    return true;
}

static bool try_to_learn(const weft_team *team, const call_name *name, weft_pooled *region) {
    lock();
    bool learnt = learn_choice(team, name, region);
    unlock();
    return learnt;
}

static void *mapping_of(const weft_pooled *region) {
    for (int i = kept_count; i-- > 0;) {
        if (kept[i].offset == region->offset && kept[i].bytes == region->bytes)
            return remove_region(kept, &kept_count, i).memory;
    }
    return map(region->offset, region->bytes);
}

bool weft_pool_take(const weft_team *team, weft_pool_call call, size_t bytes, weft_pooled *region) {
    if (!pool) {
        uint64_t offset = weft_host_segment_pool(sizeof *pool);
        if (!offset)
            return false;
        pool = map(offset, sizeof *pool);
    }
    *region = (weft_pooled){.bytes = bytes, .ranks = team->size};
    for (int rank = 0; rank < team->size; rank++)
        region->members = weft_mix(region->members + (uint64_t)weft_team_peer(team, rank) + 1);
    call_name name = {team->comm->context + team->plane, region->members, call.number,
                      call.for_request};
    // Nobody rings when there is room again, but sleeps are bounded.
    WEFT_WAIT_UNTIL(try_to_learn(team, &name, region));
    if (!region->offset)
        return false;
    region->memory = mapping_of(region);
    return true;
}

static void keep_mapping(const weft_pooled *region) {
    if (kept_count == KEPT_MAPPINGS) {
        weft_pooled oldest = remove_region(kept, &kept_count, 0);
        munmap(oldest.memory, oldest.bytes);
    }
    kept[kept_count++] = *region;
}

static void make_idle(const weft_pooled *region) {
    int most_ranks = IDLE_PER_RANK * weft_host.ranks;
    lock();
    while (pool->idle_count == MOST_IDLE || pool->idle_ranks + region->ranks > most_ranks) {
        weft_pooled oldest = remove_idle(0);
        unlock();
        weft_host_release(oldest.offset, oldest.bytes);
        lock();
    }
    pool->idle[pool->idle_count++] = *region;
    pool->idle_ranks += region->ranks;
    unlock();
}

void weft_pool_return(const weft_pooled *region, bool last) {
    keep_mapping(region);
    if (!weft_host.mailbox) // this rank has left its job
        return;
    atomic_fetch_sub_explicit(&pool->held[weft_host.mailbox->number], 1, memory_order_relaxed);
    if (last)
        make_idle(region);
}
