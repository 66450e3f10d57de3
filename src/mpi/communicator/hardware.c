// Splitting communicators by the hardware that their processes are bound to.
#include <string.h>
#include <strings.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/host/topology.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/abi.h"
#include "mpi/info.h"

enum { WHOLE_HOST = -1 };

// From the largest down, with hwloc's names, which programs use with every MPI.
typedef struct {
    const char *name, *alias;
    int part; // a weft_host_part, or WHOLE_HOST
} resource;

static const resource resources[] = {
    {"hwloc://Machine", "mpi_shared_memory", WHOLE_HOST},
    {"hwloc://Package", "socket", WEFT_PART_SOCKET},
    {"hwloc://NUMANode", "numa", WEFT_PART_NUMA},
    {"hwloc://L3Cache", "l3", WEFT_PART_L3},
    {"hwloc://L2Cache", "l2", WEFT_PART_L2},
    {"hwloc://L1Cache", "l1", WEFT_PART_L1},
    {"hwloc://Core", "core", WEFT_PART_CORE},
    {"hwloc://PU", "hwthread", WEFT_PART_THREAD},
};

// Which of the host's resources of that sort this process is confined to; or WEFT_IN_SEVERAL or
// WEFT_IN_UNKNOWN.
static int instance_of(const resource *sort) {
    return sort->part == WHOLE_HOST ? 0 : weft_place_now().in[sort->part];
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
        if (!exhausted && instance_of(sort) == WEFT_IN_UNKNOWN)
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
        if (instance != WEFT_IN_UNKNOWN)
            weft_info_set(*info, resources[index].name,
                          instance == WEFT_IN_SEVERAL ? "false" : "true");
    }
}

#include "api/hardware.inc"
