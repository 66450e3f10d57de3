#include "engine/coll/team.h"

#include <stdlib.h>

#include "engine/core/identity.h"
#include "engine/peer/peer.h"

weft_slot weft_collective_slots[WEFT_COLLECTIVES] = {
#define X(kind, slot) {.name = #slot},
    WEFT_COLLECTIVE_KINDS(X)
#undef X
};

void weft_team_init(weft_team *team, weft_comm *comm, weft_plane plane) {
    *team =
        (weft_team){.rank = comm->rank, .size = comm->remote->size, .comm = comm, .plane = plane};
    team->unplaced = weft_job_can_move();
}

void weft_team_init_part(weft_team *team, const weft_team *parent, const int *members, int size,
                         int rank) {
    weft_team_init(team, parent->comm, parent->plane);
    team->members = members;
    team->size = size;
    team->rank = rank;
    weft_team_locality(team); // now, while all members see the same
}

void weft_team_forget(weft_team_memory *memory) {
    if (memory->state)
        memory->release(memory->state);
    *memory = (weft_team_memory){0};
}

void weft_team_clear(weft_team *team) {
    weft_team_forget(&team->direct);
    weft_team_forget(&team->hierarchy);
    for (int kind = 0; kind < WEFT_COLLECTIVES; kind++) {
        if (team->tables[kind].choices)
            weft_table_clear(&team->tables[kind]);
        if (team->agreed)
            weft_table_clear(&team->agreed[kind]);
    }
    free(team->agreed);
}

// Members may disagree on whether they share a switch, so that counts as remote.
weft_locality weft_team_locality(weft_team *team) {
    if (team->located)
        return team->locality;
    team->located = true;
    if (team->size == 1)
        team->locality = WEFT_SELF;
    else
        team->locality = team->unplaced ? WEFT_REMOTE : WEFT_HOST;
    for (int rank = 0; rank < team->size && team->locality != WEFT_REMOTE; rank++) {
        if (weft_peers[weft_team_peer(team, rank)].locality < WEFT_HOST)
            team->locality = WEFT_REMOTE;
    }
    return team->locality;
}

void weft_team_sift(weft_team *team, weft_table *choices) {
    unsigned provided = weft_locality_provides(weft_team_locality(team));
    int kept = 0;
    for (int i = 0; i < choices->count; i++) {
        if (!(choices->choices[i].module->needs & ~provided))
            choices->choices[kept++] = choices->choices[i];
    }
    choices->count = kept;
}

void weft_team_place(weft_team *team, weft_locality locality) {
    team->unplaced = false;
    team->located = true;
    team->locality = locality;
    for (int kind = 0; kind < WEFT_COLLECTIVES; kind++)
        weft_table_clear(&team->tables[kind]);
}

void weft_team_relocate(weft_team *team) {
    weft_team_forget(&team->direct);
    team->hierarchy.wanted = 0;
    weft_team_place(team, WEFT_REMOTE);
    team->unplaced = weft_job_can_move();
    team->located = false;
}

void weft_team_adopt(weft_team *team, weft_collective kind, weft_table table) {
    if (!team->agreed)
        team->agreed = weft_alloc_zero(WEFT_COLLECTIVES, sizeof *team->agreed);
    weft_table_clear(&team->agreed[kind]);
    weft_table_clear(&team->tables[kind]);
    team->agreed[kind] = table;
}

void weft_team_fill(weft_team *team, weft_collective kind) {
    weft_situation situation = {.locality = weft_team_locality(team),
                                .comm = team->comm,
                                .ranks = team->members ? team->size : 0};
    weft_table *table = &team->tables[kind];
    for (int i = 0; team->agreed && i < team->agreed[kind].count; i++)
        weft_table_add(table, team->agreed[kind].choices[i]);
    if (!table->count)
        weft_table_fill(table, &weft_collective_slots[kind], &situation);
    weft_team_sift(team, table);
}
