// Groups of processes.
#include "engine/peer/group.h"
#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "engine/core/identity.h"
#include "mpi/communicator/comm.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"

weft_group *weft_group_derive(const weft_group *origin, const int *peers, int size) {
    weft_group *group = weft_group_create(peers, size);
    group->session = origin->session;
    return group;
}

// The list has `count` ranks or, with `ranges`, triples of a first rank, a last and a stride.
static int select_ranks(const weft_group *group, int count, const int *list, weft_group **result,
                        bool ranges, bool included) {
    WEFT_SCOPED bool *named = WEFT_NEW(bool, group->size);
    WEFT_SCOPED int *peers = WEFT_NEW(int, group->size);
    int size = 0;
    for (const int *entry = list; count--; entry += ranges ? 3 : 1) {
        int first = entry[0];
        int last = ranges ? entry[1] : first;
        int stride = ranges ? entry[2] : 1;
        bool leads_to_last = (stride > 0 && first <= last) || (stride < 0 && first >= last);
        if (!leads_to_last)
            return weft_fail(WEFT_ERR_ARG, "a stride of %d does not lead from %d to %d", stride,
                             first, last);
        for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride) {
            if (rank < 0 || rank >= group->size)
                return weft_bad_rank(WEFT_ERR_RANK, "a rank in the list", (int)rank, group->size);
            if (named[rank])
                return weft_fail(WEFT_ERR_RANK, "rank %d is in the list twice", (int)rank);
            named[rank] = true;
            if (included)
                peers[size++] = weft_group_peer(group, (int)rank);
        }
    }
    for (int rank = 0; !included && rank < group->size; rank++)
        if (!named[rank])
            peers[size++] = weft_group_peer(group, rank);
    *result = weft_group_derive(group, peers, size);
    return WEFT_OK;
}

weft_group *weft_group_combine(const weft_group *whole, const weft_group *group, bool inside,
                               weft_group *other) {
    int count = whole ? whole->size : 0;
    WEFT_SCOPED int *peers = WEFT_NEW(int, (size_t)count + group->size);
    for (int rank = 0; rank < count; rank++)
        peers[rank] = weft_group_peer(whole, rank);
    for (int rank = 0; rank < group->size; rank++)
        if (weft_group_has(other, weft_group_peer(group, rank)) == inside)
            peers[count++] = weft_group_peer(group, rank);
    return weft_group_derive(group->size ? group : other, peers, count);
}

bool weft_group_within(const weft_group *group, weft_group *whole) {
    for (int rank = 0; group != whole && rank < group->size; rank++)
        if (!weft_group_has(whole, weft_group_peer(group, rank)))
            return false;
    return true;
}

int weft_group_compare(const weft_group *first, weft_group *second) {
    if (first->size != second->size)
        return MPI_UNEQUAL;
    for (int rank = 0; first != second && rank < first->size; rank++)
        if (weft_group_peer(first, rank) != weft_group_peer(second, rank))
            return weft_group_within(first, second) ? MPI_SIMILAR : MPI_UNEQUAL;
    return MPI_IDENT;
}

static int mpi_group_translate_ranks(const weft_group *from, int count, const int *ranks,
                                     weft_group *to, int *results) {
    for (int index = 0; index < count; index++) {
        int rank;
        WEFT_TRY(weft_take_rank(ranks[index], from->size, false, "a rank in the list", &rank));
        results[index] = rank == WEFT_PROC_NULL ? MPI_PROC_NULL
                                                : weft_group_find(to, weft_group_peer(from, rank));
    }
    return WEFT_OK;
}

// Calls that make groups give MPI_GROUP_EMPTY, so freeing that must be harmless.
static void free_group(weft_owner *owner) {
    if (weft_is_predefined(owner->handle) || !owner->users)
        return;
    weft_group *group = weft_object_of(owner);
    weft_owner_close(owner);
    weft_group_release(group);
}

#include "api/group.inc"
