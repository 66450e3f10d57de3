#include "engine/host/hwloc.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <sched.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/processors.h"
#include "engine/host/topology.h"

static void destroy_topology(hwloc_topology_t *topology) {
    if (*topology)
        hwloc_topology_destroy(*topology);
}

#define SCOPED_TOPOLOGY WEFT_FREED_BY(destroy_topology) hwloc_topology_t

// The x86 probe is left out because it visits every processor, which is slow.
static int load_topology(hwloc_topology_t *topology, unsigned long flags) {
    hwloc_topology_t made;
    if (hwloc_topology_init(&made))
        return weft_fail(WEFT_ERR_SYSTEM, "hwloc cannot start: %m");
    *topology = made;
    hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_flags(made, flags);
    if (hwloc_topology_load(made))
        return weft_fail(WEFT_ERR_SYSTEM, "hwloc cannot read this host's layout: %m");
    return WEFT_OK;
}

// NUMA nodes hang beside the tree. Of several that serve a processor, this is the nearest.
static hwloc_obj_t numa_node_of(hwloc_obj_t object) {
    while (object && !object->memory_first_child)
        object = object->parent;
    return object ? object->memory_first_child : NULL;
}

static weft_host_place place_of(hwloc_topology_t topology, hwloc_obj_t processor) {
    const hwloc_obj_t holders[WEFT_HOST_PARTS] = {
        [WEFT_PART_SOCKET] = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, processor),
        [WEFT_PART_NUMA] = numa_node_of(processor),
        [WEFT_PART_L3] = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_L3CACHE, processor),
        [WEFT_PART_L2] = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_L2CACHE, processor),
        [WEFT_PART_L1] = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_L1CACHE, processor),
        [WEFT_PART_CORE] = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, processor),
        [WEFT_PART_THREAD] = processor};
    weft_host_place place;
    for (int part = 0; part < WEFT_HOST_PARTS; part++)
        place.in[part] =
            (int16_t)(holders[part] ? (int)holders[part]->logical_index : WEFT_IN_UNKNOWN);
    return place;
}

// The answer serves other ranks too, which Slurm may have put in other control groups. So it
// includes the processors that this one may not use.
static int describe(weft_host_place *places) {
    SCOPED_TOPOLOGY topology = NULL;
    if (load_topology(&topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED))
        return 0;
    int last = hwloc_bitmap_last(hwloc_topology_get_topology_cpuset(topology));
    int count = WEFT_MIN(last + 1, WEFT_MOST_PROCESSORS);
    for (int number = 0; number < count; number++) {
        for (int part = 0; part < WEFT_HOST_PARTS; part++)
            places[number].in[part] = WEFT_IN_UNKNOWN;
    }
    hwloc_obj_t processor = NULL;
    while ((processor = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, processor))) {
        if (processor->os_index < (unsigned)count)
            places[processor->os_index] = place_of(topology, processor);
    }
    return count;
}

// Sites also use HWLOC_XMLFILE to describe the real host, and then its ranks must really be bound.
static bool is_simulated(hwloc_topology_t topology) {
    int processors = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    return !hwloc_topology_is_thissystem(topology) && processors > sysconf(_SC_NPROCESSORS_ONLN);
}

static int keep_allowed_processors(hwloc_topology_t topology) {
    weft_processors allowed;
    if (sched_getaffinity(0, sizeof allowed, allowed.sets))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot tell which processors are allowed: %m");
    hwloc_cpuset_t set = hwloc_bitmap_alloc();
    hwloc_cpuset_from_glibc_sched_affinity(topology, set, allowed.sets, sizeof allowed);
    int failure = hwloc_topology_restrict(topology, set, 0);
    hwloc_bitmap_free(set);
    if (failure)
        return weft_fail(WEFT_ERR_SYSTEM, "hwloc knows none of the allowed processors");
    return WEFT_OK;
}

static int list_threads(bool pretend, weft_thread_list *list) {
    SCOPED_TOPOLOGY topology = NULL;
    WEFT_TRY(load_topology(&topology, 0));
    list->simulated = pretend ? !hwloc_topology_is_thissystem(topology) : is_simulated(topology);
    if (!list->simulated)
        WEFT_TRY(keep_allowed_processors(topology));
    list->count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
    list->threads = WEFT_NEW(weft_hardware_thread, list->count);
    for (int i = 0; i < list->count; i++) {
        hwloc_obj_t processor = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, i);
        hwloc_obj_t previous = processor->prev_cousin ?: processor;
        list->threads[i] = (weft_hardware_thread){
            .number = (int)processor->os_index,
            .fork = hwloc_get_common_ancestor_obj(topology, previous, processor)->depth,
            .place = place_of(topology, processor)};
    }
    return WEFT_OK;
}

const weft_hwloc_calls weft_hwloc = {describe, list_threads};
