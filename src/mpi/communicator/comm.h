// What the chapters on groups, communicators, topologies and sessions share. A communicator made by
// these functions has one reference, and no handle yet.
#pragma once

#include "engine/collective.h"
#include "mpi/chapter.h"

static inline bool weft_group_has(weft_group *group, int peer) {
    return weft_group_find(group, peer) != WEFT_UNDEFINED;
}

// A group of `peers`, in the same session as `origin`.
weft_group *weft_group_derive(const weft_group *origin, const int *peers, int size);

bool weft_group_within(const weft_group *group, weft_group *whole);

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int weft_group_compare(const weft_group *first, weft_group *second);

// A local call: the new communicator has its parent's error handler.
weft_comm *weft_comm_derive(weft_comm *parent, weft_group *group, weft_group *remote,
                            uint64_t context);

// Collective: a fresh context. On an intercommunicator, `first` (if not NULL) is true in one group.
int weft_comm_agree(weft_comm *comm, uint64_t *context, bool *first);

// Collective. A negative colour gives NULL.
int weft_comm_split(weft_comm *comm, int64_t colour, int key, weft_comm **made);

// Collective over `group` alone, whose members are in `through`: a fresh context.
int weft_group_agree(weft_comm *through, const weft_group *group, int tag, uint64_t *context);

// How one leader reaches the other: a rank and tag of `comm`, or if that is NULL a socket.
typedef struct {
    weft_comm *comm;
    int rank, tag, socket;
} weft_bridge;

// Collective over both sides, which may be of different jobs. `bridge` and `error` matter only at
// `leader`, whose whole group fails with that error if it is not zero.
int weft_comm_meet(weft_comm *local, int leader, const weft_bridge *bridge, int error,
                   weft_comm **made);

// Collective: if this job was spawned, makes the communicator that MPI_Comm_get_parent gives.
int weft_meet_parent(weft_comm *world);

// Keeps those of the hints that a communicator has.
void weft_comm_hint(weft_comm *comm, const weft_info *info);

// Acts on the hints that steer a communicator, and adds those that it accepts to `kept`.
void weft_comm_steer_by_hints(weft_comm *comm, const weft_info *info, weft_info *kept);

void weft_topology_copy(weft_comm *from, weft_comm *to);

// The group of a process set, or NULL if there is none of that name.
weft_group *weft_pset_group(const char *name);
