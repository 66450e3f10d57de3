// What the chapters on groups, communicators, topologies and sessions share. A communicator made by
// these functions has one reference, and no handle yet.
#pragma once

#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/core/identity.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "mpi/chapter.h"
#include "mpi/info.h"

// These declare a pointer, which may be NULL, whose reference is given up at the end of its scope.
#define WEFT_SCOPED_GROUP WEFT_FREED_BY(weft_group_drop) weft_group
#define WEFT_SCOPED_COMM WEFT_FREED_BY(weft_comm_drop) weft_comm

static inline void weft_group_drop(weft_group **group) {
    if (*group)
        weft_group_release(*group);
}

static inline void weft_comm_drop(weft_comm **comm) {
    if (*comm)
        weft_comm_release(*comm);
}

static inline bool weft_group_has(weft_group *group, int peer) {
    return weft_group_find(group, peer) != WEFT_UNDEFINED;
}

// A group of `peers`, in the same session as `origin`.
weft_group *weft_group_derive(const weft_group *origin, const int *peers, int size);

// All of `whole`, if given; then the members of `group` that are, or are not, in `other`.
weft_group *weft_group_combine(const weft_group *whole, const weft_group *group, bool inside,
                               weft_group *other);

bool weft_group_within(const weft_group *group, weft_group *whole);

// MPI_IDENT, MPI_SIMILAR or MPI_UNEQUAL.
int weft_group_compare(const weft_group *first, weft_group *second);

// A local call: the new communicator has its parent's error handler.
weft_comm *weft_comm_derive(weft_comm *parent, weft_group *group, weft_group *remote,
                            uint64_t context);

// Collective: a fresh context. On an intercommunicator, `first` (if not NULL) is true in one group.
int weft_comm_agree(weft_comm *comm, uint64_t *context, bool *first);

// Collective: a communicator for the members of `group`, and NULL for the others.
int weft_comm_of_group(weft_comm *comm, weft_group *group, weft_comm **made);

// Collective. A negative colour gives NULL.
int weft_comm_split(weft_comm *comm, int64_t colour, int key, weft_comm **made);

// Collective over `group` alone, whose members are in `through`: a fresh context.
int weft_group_agree(weft_comm *through, const weft_group *group, int tag, uint64_t *context);

// What the members of one group know while they meet another. Its leader reaches theirs by a rank
// and tag of `bridge`, or if that is NULL by a socket.
typedef struct {
    weft_comm *local;
    int leader;
    weft_comm *bridge;
    int rank, tag, socket;
} weft_meeting;

// Collective over both sides, which may be of different jobs. If the leader brings an `error`, its
// whole group fails with that.
int weft_comm_meet(const weft_meeting *with, int error, weft_comm **made);

// Collective: if this job was spawned, makes the communicator that MPI_Comm_get_parent gives.
int weft_meet_parent(weft_comm *world);

// Keeps those of the hints that a communicator has.
void weft_comm_hint(weft_comm *comm, const weft_info *info);

// Acts on the hints that steer a communicator, and adds those that it accepts to `kept`.
void weft_comm_steer_by_hints(weft_comm *comm, const weft_info *info, weft_info *kept);

// The group of a process set, or NULL if there is none of that name.
weft_group *weft_pset_group(const char *name);
