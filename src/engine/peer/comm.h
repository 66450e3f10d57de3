// Communicators: groups, and a context that keeps their messages apart from all others.
#pragma once

#include "base/list.h"
#include "engine/core/counted.h"
#include "engine/core/slot.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"

// The neighbours of a process topology, in the order of the standard's neighbourhood collectives.
// They may repeat, or be WEFT_PROC_NULL.
typedef struct {
    bool defined;
    bool cartesian; // then they come in pairs, and a message sent one way arrives from the other
    int source_count, destination_count;
    const int *sources, *destinations; // the owner's
} weft_neighbours;

struct weft_comm {
    weft_counted counted; // first, for requests
    uint64_t context;
    int rank, size;     // in `group`
    weft_group *remote; // whom the ranks of messages name: `group`, unless an intercommunicator
    weft_group *group;
    weft_comm *local; // for an intercommunicator, one over `group`; otherwise NULL
    void *owner;      // the MPI layer's state
    void (*release_owner)(weft_comm *comm); // optional; called when the last reference goes
    struct weft_collectives *collectives; // engine/coll/collective.h's own; NULL until it needs it
    void (*release_collectives)(weft_comm *comm);
    struct weft_batches *batches; // the batch modules' own, likewise
    void (*release_batches)(weft_comm *comm);
    struct weft_comm_record *control; // the chooser's
    bool watched;                     // weft_hooks.on_collective sees each collective call
    bool unfinished;                  // its context is not yet known
    bool together; // it was made of ranks that share a host, and the program may rely on that
    int pins;      // uses of shared memory for it, which must end before any of its ranks moves
    weft_neighbours neighbours;
    uint32_t sequences; // how many engine/coll/sequence.h has opened for it
    weft_list member;   // in weft_comms
    weft_comm *older_with_context;
    struct weft_window *window; // whose own communicator this is, or NULL
    char name[128];
};

extern weft_list weft_comms;

// This process's communicator with that context, or NULL.
weft_comm *weft_comm_find(uint64_t context);

// A local call, which holds the groups. `remote` is NULL but for an intercommunicator. Messages may
// arrive before their communicator exists.
weft_comm *weft_comm_create(weft_group *group, weft_group *remote, uint64_t context);

// For a communicator that had to be made before its context was known. Nothing has used it yet.
void weft_comm_set_context(weft_comm *comm, uint64_t context);

static inline weft_comm *weft_comm_hold(weft_comm *comm) {
    weft_counted_hold(&comm->counted);
    return comm;
}

static inline void weft_comm_release(weft_comm *comm) {
    weft_counted_release(&comm->counted);
}

// Whether a move of any member is being prepared.
bool weft_comm_moving(const weft_comm *comm);

// How far the farthest member of either group is from this process. Every member sees the same
// answer to "is it WEFT_HOST or nearer".
weft_locality weft_comm_locality(const weft_comm *comm);
