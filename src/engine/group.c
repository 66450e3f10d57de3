#include "engine/group.h"

weft_group *weft_group_range(int first, int stride, int size) {
    weft_group *group = weft_alloc(sizeof *group);
    *group = (weft_group){
        .size = size, .first = first, .stride = size > 1 ? stride : 1, .references = 1};
    group->rank = weft_group_find(group, weft_self.boot.rank);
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
    group->peers = weft_resize(NULL, size, sizeof *peers);
    memcpy(group->peers, peers, size * sizeof *peers);
    for (int rank = 0; rank < size; rank++)
        if (peers[rank] == weft_self.boot.rank)
            group->rank = rank;
    return group;
}

void weft_group_release(weft_group *group) {
    if (--group->references)
        return;
    free(group->peers);
    free(group->by_peer);
    free(group);
}

static int compare_peers(const void *left, const void *right, void *context) {
    const int *peers = context;
    return peers[*(const int *)left] - peers[*(const int *)right];
}

static int search(weft_group *group, int peer) {
    if (!group->by_peer) {
        group->by_peer = weft_resize(NULL, group->size, sizeof(int));
        for (int rank = 0; rank < group->size; rank++)
            group->by_peer[rank] = rank;
        qsort_r(group->by_peer, group->size, sizeof(int), compare_peers, group->peers);
    }
    int low = 0, high = group->size - 1;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (group->peers[group->by_peer[middle]] < peer)
            low = middle + 1;
        else
            high = middle;
    }
    return group->by_peer[low];
}

int weft_group_find(weft_group *group, int peer) {
    int rank = group->peers ? search(group, peer) : (peer - group->first) / group->stride;
    return rank >= 0 && rank < group->size && weft_group_peer(group, rank) == peer ? rank
                                                                                   : WEFT_UNDEFINED;
}
