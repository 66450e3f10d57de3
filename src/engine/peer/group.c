#include "engine/peer/group.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "engine/peer/remote_job.h"

struct weft_member {
    int peer, rank;
};

// A process of another job is remembered for as long as some group names it.
static void count_remote_members(const weft_group *group, int change) {
    if (!weft_remote_process_count)
        return;
    for (int rank = 0; rank < group->size; rank++) {
        int peer = weft_group_peer(group, rank);
        if (weft_in_remote_job(peer))
            weft_remote_process_add_groups(peer, change);
    }
}

weft_group *weft_group_range(int first, int stride, int size) {
    weft_group *group = weft_alloc(sizeof *group);
    *group = (weft_group){
        .size = size, .first = first, .stride = size > 1 ? stride : 1, .references = 1};
    group->rank = weft_group_find(group, weft_self.boot.rank);
    count_remote_members(group, 1);
    return group;
}

weft_group *weft_group_create(const int *peers, int size) {
    int stride = size > 1 ? peers[1] - peers[0] : 1, spaced = 1;
    while (spaced < size && peers[spaced] - peers[spaced - 1] == stride)
        spaced++;
    if (spaced >= size)
        return weft_group_range(size ? peers[0] : 0, stride, size);

    weft_group *group = weft_alloc(sizeof *group);
    *group = (weft_group){.size = size, .rank = WEFT_UNDEFINED, .references = 1};
    group->peers = memcpy(WEFT_NEW(int, size), peers, size * sizeof *peers);
    for (int rank = 0; rank < size; rank++)
        if (peers[rank] == weft_self.boot.rank)
            group->rank = rank;
    count_remote_members(group, 1);
    return group;
}

void weft_group_release(weft_group *group) {
    if (--group->references)
        return;
    if (group->release_owner)
        group->release_owner(group->owner);
    count_remote_members(group, -1);
    free(group->peers);
    free(group->by_peer);
    free(group);
}

int weft_group_find(weft_group *group, int peer) {
    if (!group->peers) {
        int rank = (peer - group->first) / group->stride;
        bool found = rank >= 0 && rank < group->size && weft_group_peer(group, rank) == peer;
        return found ? rank : WEFT_UNDEFINED;
    }
    struct weft_member *members = group->by_peer;
    if (!members) {
        members = group->by_peer = WEFT_NEW(struct weft_member, group->size);
        for (int rank = 0; rank < group->size; rank++)
            members[rank] = (struct weft_member){group->peers[rank], rank};
        qsort(members, group->size, sizeof *members, weft_compare_ints);
    }
    members = bsearch(&peer, members, group->size, sizeof *members, weft_compare_ints);
    return members ? members->rank : WEFT_UNDEFINED;
}
