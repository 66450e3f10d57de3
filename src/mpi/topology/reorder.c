// The ranks of a new topology. To reorder them, the first rank gathers the graph and the hosts, and
// loads the planner's mapping.
#include <string.h>

#include "mpi/topology/topology.h"

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/load.h"
#include "base/names.h"
#include "base/setting.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/peer.h"
#include "engine/peer/site.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "flow/traffic.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/object.h"
#include "mpi/info.h"
#include "plan/map.h"

enum { MOST_RANKS = 4096 }; // beyond which mapping takes seconds

static const double TOLERANCE = 0.01;

typedef struct {
    char host[sizeof weft_self.host];
    int64_t edges;
} member;

// Numbers the members' hosts: as in WEFT_FABRIC if it has them all, or else under one switch.
static int find_hosts(const member *members, int size, int *hosts, const weft_fabric **fabric,
                      weft_fabric **star) {
    bool known = weft_site.mapped && !weft_site_load_fabric();
    *fabric = weft_site_fabric();
    for (int rank = 0; known && rank < size; rank++)
        known = !weft_fabric_host(*fabric, members[rank].host, &hosts[rank]);
    if (known)
        return WEFT_OK;
    weft_names names = {0};
    for (int rank = 0; rank < size; rank++)
        hosts[rank] = weft_names_add(&names, members[rank].host);
    WEFT_SCOPED char *recipe = weft_format("fat-tree:leaves=1,hosts=%d,spines=1", names.count);
    int failure = weft_fabric_open(recipe, &(weft_fabric_options){0}, star);
    *fabric = *star;
    weft_names_free(&names);
    return failure;
}

// Gives each member its new rank. The order is only advice, so after a failure it stays as it is.
static void choose_order(typeof(weft_map) *map, const member *members, const weft_traffic *graph,
                         int *order) {
    int size = graph->ranks;
    WEFT_SCOPED int *given = WEFT_NEW(int, size), *wanted = WEFT_NEW(int, size);
    const weft_fabric *fabric;
    weft_fabric *star = NULL;
    weft_router *router =
        find_hosts(members, size, given, &fabric, &star) ? NULL : weft_router_make(fabric);
    memcpy(wanted, given, (size_t)size * sizeof *given);
    bool mapped = router && !map(router, graph, 0, TOLERANCE, wanted, &(weft_map_times){0});
    for (int rank = 0; rank < size; rank++) {
        int place = mapped ? 0 : rank;
        while (mapped && wanted[place] != given[rank])
            place++;
        order[rank] = place;
        wanted[place] = -1;
    }
    weft_router_free(router);
    weft_fabric_free(star);
}

static int gather_graph(weft_comm *comm, const member *members, const weft_traffic *mine,
                        weft_traffic *graph) {
    WEFT_SCOPED weft_block *blocks = WEFT_NEW(weft_block, comm->size);
    for (int rank = 0; rank < comm->size && !comm->rank; rank++) {
        blocks[rank] = (weft_block){(int64_t)(graph->messages.count * sizeof(weft_demand)),
                                    members[rank].edges * (int64_t)sizeof(weft_demand),
                                    &weft_types[WEFT_BYTE]};
        graph->messages.count += (size_t)members[rank].edges;
    }
    graph->messages.items = WEFT_NEW(weft_demand, graph->messages.count);
    weft_call call = {.kind = WEFT_GATHERV,
                      .send = {mine->messages.items,
                               (int64_t)(mine->messages.count * sizeof(weft_demand)),
                               &weft_types[WEFT_BYTE], NULL}};
    if (!comm->rank)
        call.receive = (weft_buffer){graph->messages.items, comm->size, NULL, blocks};
    return weft_collective_run(comm, &call);
}

// No other MPI renumbers, so many programs allow it and yet go on using their old rank.
static int is_wanted(weft_comm *comm, const weft_info *info, bool *wanted) {
    WEFT_TRY(weft_setting_flag("WEFT_REORDER", wanted));
    *wanted = weft_info_flag(weft_comm_owner(comm)->hints, WEFT_REORDER_HINT, *wanted);
    *wanted = weft_info_flag(info, WEFT_REORDER_HINT, *wanted);
    return WEFT_OK;
}

// Gives NULL if it cannot be loaded.
static typeof(weft_map) *load_mapper(void) {
    typeof(weft_map) *map = NULL;
    WEFT_WITHOUT_LOCK;
    return weft_load("map", "weft_map", (const void **)&map) ? NULL : map;
}

int weft_comm_of_first(weft_comm *comm, int size, const weft_traffic *edges, const weft_info *info,
                       weft_comm **made) {
    bool wanted = false;
    if (edges)
        WEFT_TRY(is_wanted(comm, info, &wanted));
    typeof(weft_map) *map = NULL; // only at rank 0
    bool size_suits = size > 2 && comm->size <= MOST_RANKS;
    if (wanted && comm->rank == 0 && size_suits && weft_comm_locality(comm) < WEFT_HOST)
        map = load_mapper();
    bool worthwhile = map != NULL;
    if (edges)
        WEFT_TRY(weft_bcast(comm, &worthwhile, sizeof worthwhile, 0));
    if (!worthwhile && size == comm->size)
        return weft_comm_of_group(comm, comm->group, made);

    WEFT_SCOPED int *order = WEFT_NEW(int, comm->size);
    if (worthwhile) {
        member own = {.edges = (int64_t)edges->messages.count};
        memcpy(own.host, weft_self.host, sizeof own.host);
        WEFT_SCOPED member *members = WEFT_NEW(member, comm->size);
        WEFT_FREED_BY(weft_traffic_free) weft_traffic graph = {.ranks = size};
        WEFT_TRY(weft_allgather(comm, &own, members, sizeof own));
        WEFT_TRY(gather_graph(comm, members, edges, &graph));
        if (map)
            choose_order(map, members, &graph, order);
        WEFT_TRY(weft_bcast(comm, order, (size_t)size * sizeof *order, 0));
    }
    return weft_comm_split(comm, comm->rank < size ? 0 : -1, order[comm->rank], made);
}
