#include "engine/host/topology.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/processor_list.h"
#include "base/setting.h"
#include "engine/core/identity.h"
#include "engine/host/host.h"
#include "engine/host/hwloc.h"

const char *const weft_level_names[WEFT_LEVELS] = {"self",   "cache", "numa",
                                                   "socket", "host",  "remote"};

// Each is stored after what it announces: a rank's `binding`, and then its `place`.
enum { ABSENT, UNBOUND, BOUND, PLACED };

typedef struct {
    weft_host_place place;
    weft_processors binding;
} rank_entry;

// Pages are committed only for the processors and ranks that the host has.
typedef struct {
    pthread_mutex_t mutex; // held to describe the host, and to place a rank
    bool described;
    int processor_count;
    weft_host_place processors[WEFT_MOST_PROCESSORS];
    rank_entry ranks[]; // by world rank; their states follow
} region;

// In place of the region's offset, if a limit on the size of the host's file leaves no room.
#define NO_ROOM UINT64_MAX

static region *shared;

// `weft status` asks from another thread, while a move may be unmapping the region.
static pthread_mutex_t mapping_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t region_bytes(void) {
    return sizeof(region) + (size_t)weft_self.boot.size * (sizeof(rank_entry) + 1);
}

// Even a read commits a page, and the states of all a job's ranks may be read. So they lie apart.
static _Atomic uint8_t *state_of(int rank) {
    _Atomic uint8_t *states = (_Atomic uint8_t *)&shared->ranks[weft_self.boot.size];
    return &states[rank];
}

// WEFT_BINDING stands in for a binding on a simulated machine.
static int read_binding(weft_processors *binding, bool *bound) {
    *binding = (weft_processors){0};
    const char *simulated = weft_setting("WEFT_BINDING", NULL);
    if (simulated) {
        *bound = true;
        if (weft_processors_read(simulated, binding))
            return WEFT_OK;
        return weft_fail(WEFT_ERR_INPUT,
                         "WEFT_BINDING: '%.64s' is not a list of processors, such as 0-3,8",
                         simulated);
    }
    *bound = !sched_getaffinity(0, sizeof *binding, binding->sets) &&
             CPU_COUNT_S(sizeof *binding, binding->sets) < sysconf(_SC_NPROCESSORS_ONLN);
    return WEFT_OK;
}

// Several ranks may make one at once. The first to publish its offset wins.
static int make_region(_Atomic uint64_t *offset) {
    uint64_t none = 0;
    uint64_t fresh = weft_host_reserve_if_roomy(region_bytes());
    if (!fresh) {
        atomic_compare_exchange_strong(offset, &none, NO_ROOM);
        return WEFT_OK;
    }
    region *made = NULL;
    WEFT_TRY(weft_host_map(fresh, sizeof *made, (void **)&made));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&made->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    munmap(made, sizeof *made);
    if (!atomic_compare_exchange_strong(offset, &none, fresh))
        weft_host_release(fresh, region_bytes());
    return WEFT_OK;
}

int weft_topology_join(_Atomic uint64_t *offset) {
    weft_processors binding;
    bool bound;
    WEFT_TRY(read_binding(&binding, &bound));
    if (!atomic_load(offset))
        WEFT_TRY(make_region(offset));
    if (atomic_load(offset) == NO_ROOM)
        return WEFT_OK;

    WEFT_HOLD(&mapping_lock);
    WEFT_TRY(weft_host_map(atomic_load(offset), region_bytes(), (void **)&shared));
    if (bound)
        shared->ranks[weft_self.boot.rank].binding = binding;
    atomic_store(state_of(weft_self.boot.rank), bound ? BOUND : UNBOUND);
    return WEFT_OK;
}

void weft_topology_depart(void) {
    WEFT_HOLD(&mapping_lock);
    if (shared)
        atomic_store(state_of(weft_self.boot.rank), ABSENT);
}

void weft_topology_leave(void) {
    WEFT_HOLD(&mapping_lock);
    if (!shared)
        return;
    munmap(shared, region_bytes());
    shared = NULL;
}

static weft_host_place nowhere(void) {
    weft_host_place place;
    for (int part = 0; part < WEFT_HOST_PARTS; part++)
        place.in[part] = WEFT_IN_UNKNOWN;
    return place;
}

// The caller holds the region's mutex.
static weft_host_place place_of_binding(const weft_processors *binding) {
    const weft_hwloc_calls *hwloc;
    if (!shared->described && !weft_hwloc_load(&hwloc))
        shared->processor_count = hwloc->describe(shared->processors);
    shared->described = true;

    weft_host_place place = nowhere();
    bool first = true;
    for (int number = 0; number < shared->processor_count; number++) {
        if (!CPU_ISSET_S(number, sizeof *binding, binding->sets))
            continue;
        const weft_host_place *next = &shared->processors[number];
        if (first)
            place = *next;
        first = false;
        for (int part = 0; part < WEFT_HOST_PARTS; part++) {
            if (place.in[part] != next->in[part])
                place.in[part] = WEFT_IN_SEVERAL;
        }
    }
    return place;
}

weft_host_place weft_place_now(void) {
    weft_processors binding;
    bool bound;
    WEFT_HOLD(&mapping_lock);
    if (!shared || read_binding(&binding, &bound))
        return nowhere();
    pthread_mutex_lock(&shared->mutex);
    weft_host_place place = place_of_binding(&binding);
    pthread_mutex_unlock(&shared->mutex);
    return place;
}

weft_host_place weft_place_of(int peer) {
    WEFT_HOLD(&mapping_lock);
    if (!shared || peer >= weft_self.boot.size)
        return nowhere();
    rank_entry *entry = &shared->ranks[peer];
    if (atomic_load(state_of(peer)) == BOUND) {
        pthread_mutex_lock(&shared->mutex);
        if (atomic_load(state_of(peer)) == BOUND) {
            entry->place = place_of_binding(&entry->binding);
            atomic_store(state_of(peer), PLACED);
        }
        pthread_mutex_unlock(&shared->mutex);
    }
    return atomic_load(state_of(peer)) == PLACED ? entry->place : nowhere();
}

int weft_place_domain(const weft_host_place *place, weft_level level) {
    if (level == WEFT_LEVEL_SOCKET)
        return place->in[WEFT_PART_SOCKET];
    if (level == WEFT_LEVEL_NUMA)
        return place->in[WEFT_PART_NUMA];
    bool has_l3 = place->in[WEFT_PART_L3] != WEFT_IN_UNKNOWN;
    return place->in[has_l3 ? WEFT_PART_L3 : WEFT_PART_L2];
}

weft_level weft_level_between(const weft_host_place *a, const weft_host_place *b) {
    weft_level common = WEFT_LEVEL_HOST;
    for (weft_level level = WEFT_LEVEL_SOCKET; level >= WEFT_LEVEL_CACHE; level--) {
        int domain = weft_place_domain(a, level);
        if (domain == WEFT_IN_SEVERAL || domain != weft_place_domain(b, level))
            break;
        if (domain != WEFT_IN_UNKNOWN)
            common = level;
    }
    return common;
}

int weft_place_compare(const void *a, const void *b) {
    int difference = 0;
    for (weft_level level = WEFT_LEVEL_SOCKET; level >= WEFT_LEVEL_CACHE && !difference; level--)
        difference = weft_place_domain(a, level) - weft_place_domain(b, level);
    return difference;
}

weft_level weft_level_to(int peer) {
    if (peer == weft_self.boot.rank)
        return WEFT_LEVEL_SELF;
    weft_host_place own = weft_place_of(weft_self.boot.rank);
    weft_host_place other = weft_place_of(peer);
    return weft_level_between(&own, &other);
}

static bool is_here(int peer) {
    WEFT_HOLD(&mapping_lock);
    return shared && peer < weft_self.boot.size && atomic_load(state_of(peer)) != ABSENT;
}

weft_spread weft_spread_of(const weft_group *group) {
    WEFT_SCOPED weft_host_place *places = WEFT_NEW(weft_host_place, group->size);
    int count = 0;
    for (int rank = 0; rank < group->size; rank++) {
        int peer = weft_group_peer(group, rank);
        if (is_here(peer))
            places[count++] = weft_place_of(peer);
    }
    if (!count) // there is no region
        return (weft_spread){.level = WEFT_LEVEL_HOST, .domains = 1};
    qsort(places, count, sizeof *places, weft_place_compare);

    // Neighbours in that order that are farther apart than the nearest are in different domains.
    weft_spread spread = {.level = WEFT_LEVEL_SELF, .domains = count};
    int neighbours_at[WEFT_LEVELS] = {0};
    weft_level nearest = WEFT_LEVEL_HOST;
    for (int i = 1; i < count; i++) {
        weft_level level = weft_level_between(&places[i - 1], &places[i]);
        neighbours_at[level]++;
        nearest = WEFT_MIN(nearest, level);
        spread.level = WEFT_MAX(spread.level, level);
    }
    spread.domains -= neighbours_at[nearest];
    return spread;
}
