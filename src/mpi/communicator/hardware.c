// Splitting communicators by the hardware that their processes are bound to.
#include "base/file.h"
#include "base/processors.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "mpi/communicator/comm.h"

#include <glob.h>

enum { SEVERAL = -1, UNKNOWN = -2 };

// From the largest down, with hwloc's names, which programs use with every MPI. Each file is in a
// processor's folder, and is equal for the processors that share the resource.
typedef struct {
    const char *name, *alias, *file;
} resource;

static const resource resources[] = {
    {"hwloc://Machine", "mpi_shared_memory", NULL},
    {"hwloc://Package", "socket", "topology/core_siblings_list"},
    {"hwloc://NUMANode", "numa", "node[0-9]*/cpulist"},
    {"hwloc://L3Cache", "l3", "cache/index3/shared_cpu_list"},
    {"hwloc://L2Cache", "l2", "cache/index2/shared_cpu_list"},
    {"hwloc://L1Cache", "l1", "cache/index0/shared_cpu_list"},
    {"hwloc://Core", "core", "topology/thread_siblings_list"},
    {"hwloc://PU", "hwthread", ""},
};

// The first processor that shares the resource with this one.
static int first_sharer(const resource *sort, int cpu) {
    if (!*sort->file)
        return cpu;
    WEFT_SCOPED char *pattern = weft_format("/sys/devices/system/cpu/cpu%d/%s", cpu, sort->file);
    WEFT_SCOPED char *list = NULL;
    glob_t found;
    bool known = !glob(pattern, 0, NULL, &found) && !weft_read_text(found.gl_pathv[0], 1, &list);
    globfree(&found);
    return known && *list ? (int)strtol(list, NULL, 10) : UNKNOWN;
}

// Which of the host's resources of that sort this process is confined to, or SEVERAL or UNKNOWN.
static int instance_of(const resource *sort) {
    weft_processors allowed;
    int instance = UNKNOWN;
    if (!sort->file)
        return 0;
    if (sched_getaffinity(0, sizeof allowed, allowed.sets))
        return UNKNOWN;
    for (int cpu = 0; cpu < WEFT_MOST_PROCESSORS; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof allowed, allowed.sets))
            continue;
        int first = first_sharer(sort, cpu);
        if (first == UNKNOWN || (instance != UNKNOWN && first != instance))
            return first == UNKNOWN ? UNKNOWN : SEVERAL;
        instance = first;
    }
    return instance;
}

static int64_t colour_of(int peer, int instance) {
    return instance < 0 ? -1 : (int64_t)(weft_mix(weft_mix(weft_self.job + peer) + instance) >> 1);
}

// A host is known by the first of its ranks.
static int64_t resource_colour(const resource *sort) {
    int peer = 0;
    while (weft_peers[peer].locality < WEFT_HOST)
        peer++;
    return colour_of(peer, instance_of(sort));
}

static int64_t guided_colour(const weft_info *info, bool psets) {
    const char *name = weft_info_get(info, "mpi_hw_resource_type");
    const char *pset = psets ? weft_info_get(info, "mpi_pset_name") : NULL;
    WEFT_SCOPED_GROUP *group = pset ? weft_pset_group(pset) : NULL;
    if (group)
        return colour_of(weft_group_peer(group, 0), 0);
    for (const resource *sort = resources; name && sort < resources + WEFT_COUNT(resources); sort++)
        if (!strcasecmp(name, sort->name) || !strcasecmp(name, strrchr(sort->name, '/') + 1) ||
            !strcasecmp(name, sort->alias))
            return resource_colour(sort);
    return -1;
}

static bool is_whole(const weft_comm *part, const weft_comm *comm) {
    return part && part->size == comm->size && part->remote->size == comm->remote->size;
}

// Goes on from the split by hosts to the first resource that divides `comm`. Either every rank
// still has the whole of it or none has, so all stop together.
static int narrow(const weft_comm *comm, int key, weft_info *info, weft_comm **part) {
    const resource *sort = resources;
    while (is_whole(*part, comm)) {
        bool exhausted = ++sort == resources + WEFT_COUNT(resources);
        if (!exhausted && instance_of(sort) == UNKNOWN)
            continue;
        WEFT_SCOPED_COMM *whole = *part;
        *part = NULL;
        if (!exhausted)
            WEFT_TRY(weft_comm_split(whole, resource_colour(sort), key, part));
    }
    if (*part && info)
        weft_info_set(info, "mpi_hw_resource_type", sort->name);
    return WEFT_OK;
}

static int mpi_comm_split_type(weft_comm *comm, int type, int key, weft_info *info,
                               weft_comm **made) {
    int64_t colour = -1;
    if (type == MPI_COMM_TYPE_SHARED || type == MPI_COMM_TYPE_HW_UNGUIDED)
        colour = resource_colour(resources);
    else if (type == MPI_COMM_TYPE_HW_GUIDED || type == MPI_COMM_TYPE_RESOURCE_GUIDED)
        colour = guided_colour(info, type == MPI_COMM_TYPE_RESOURCE_GUIDED);
    else if (type != MPI_UNDEFINED && !WEFT_IS_NEIGHBOURHOOD_SPLIT(type))
        return weft_fail(WEFT_ERR_ARG, "%d is not a type of split", type);
    WEFT_TRY(weft_comm_split(comm, colour, key, made));
    if (type == MPI_COMM_TYPE_HW_UNGUIDED)
        WEFT_TRY(narrow(comm, key, info, made));
    if (*made) {
        (*made)->together = !weft_info_get(info, "mpi_pset_name");
        weft_comm_hint(*made, info);
    }
    return WEFT_OK;
}

static void get_hw_resource_info(weft_info **info) {
    *info = weft_info_new();
    for (size_t index = 0; index < WEFT_COUNT(resources); index++) {
        int instance = instance_of(&resources[index]);
        if (instance != UNKNOWN)
            weft_info_set(*info, resources[index].name, instance == SEVERAL ? "false" : "true");
    }
}

#include "api/hardware.inc"
