// A team is the ranks that run a collective algorithm together: all those of a communicator, or
// some of them, when an algorithm hands part of its work to others. It has its own tables of
// modules. Only a whole communicator's ever change.
#pragma once

#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"

// What a family of modules keeps for a team.
typedef struct {
    void *state;
    void (*release)(void *state);
    uint64_t wanted; // the modules' own record of the calls that asked for it; at first zero
} weft_team_memory;

typedef struct weft_team {
    int rank, size;
    weft_team_memory direct, hierarchy;
    // A communicator has one team for its blocking calls and one for the others, since ranks may
    // interleave the two differently. Parts of a team serve both, and have neither of these.
    struct weft_team *blocking;        // the first of the two, whose `hierarchy` both use
    const uint64_t *nonblocking_calls; // how many of the others this rank has made
    weft_comm *comm;                   // carries its messages; not held
    weft_plane plane;
    const int *members; // their ranks in `comm`, or NULL if those are the same; not owned
    bool located;
    weft_locality locality; // of the farthest member, once located
    // Where ranks can move, members read the table of peers at different moments and may disagree.
    // So a team counts as remote until they have agreed on it, and a part of one always does.
    bool unplaced;
    struct weft_retreat *retreat; // while a call that may be begun again is running; or NULL
    weft_table *agreed; // those of its tables that came from proposals, before sifting; or NULL
    weft_table tables[WEFT_COLLECTIVES];
    const weft_module *latest[WEFT_COLLECTIVES];
} weft_team;

// All the ranks that messages on `comm` can name.
void weft_team_init(weft_team *team, weft_comm *comm, weft_plane plane);

// Some ranks of `parent`, given as ranks of its communicator. This process is the one at `rank`.
void weft_team_init_part(weft_team *team, const weft_team *parent, const int *members, int size,
                         int rank);

void weft_team_clear(weft_team *team);
void weft_team_forget(weft_team_memory *memory);

// Drops what the team has learnt from the table of peers. All members do so at the same call.
void weft_team_relocate(weft_team *team);

// Sets the locality that the members of an `unplaced` team have agreed on.
void weft_team_place(weft_team *team, weft_locality locality);

// Takes over a table that has been agreed.
void weft_team_adopt(weft_team *team, weft_collective kind, weft_table table);

// A turn of a wait in the team's shared memory. If ranks are about to move, and none has finished
// the call, it does not return: the call begins again without that memory.
void weft_team_wait_turn(const weft_team *team, weft_waiter *waiter);

static inline int weft_team_member(const weft_team *team, int rank) {
    return team->members ? team->members[rank] : rank;
}

static inline int weft_team_peer(const weft_team *team, int rank) {
    return weft_group_peer(team->comm->remote, weft_team_member(team, rank));
}

weft_locality weft_team_locality(weft_team *team);

// Keeps those of `choices` whose needs the team meets.
void weft_team_sift(weft_team *team, weft_table *choices);

void weft_team_fill(weft_team *team, weft_collective kind);

static inline const weft_table *weft_team_table(weft_team *team, weft_collective kind) {
    if (weft_unlikely(!team->tables[kind].count))
        weft_team_fill(team, kind);
    return &team->tables[kind];
}
