// Groups of processes.
#include "mpi/communicator/comm.h"

// A subset of a group's ranks, in the order in which they were named.
typedef struct {
    const weft_group *group;
    bool *named;
    int *peers;
    int count;
} selection;

weft_group *weft_group_derive(const weft_group *origin, const int *peers, int size) {
    weft_group *group = weft_group_create(peers, size);
    group->session = origin->session;
    return group;
}

static selection select_from(const weft_group *group) {
    return (selection){group, weft_alloc_zero(group->size + 1, sizeof(bool)),
                       weft_resize(NULL, group->size + 1, sizeof(int)), 0};
}

static int select_rank(selection *chosen, int64_t rank) {
    if (rank < 0 || rank >= chosen->group->size)
        return weft_bad_rank(WEFT_ERR_RANK, "a rank in the list", (int)rank, chosen->group->size);
    if (chosen->named[rank])
        return weft_fail(WEFT_ERR_RANK, "rank %d is in the list twice", (int)rank);
    chosen->named[rank] = true;
    chosen->peers[chosen->count++] = weft_group_peer(chosen->group, (int)rank);
    return WEFT_OK;
}

static int select_range(selection *chosen, int first, int last, int stride) {
    if (!stride || (stride > 0 ? first > last : first < last))
        return weft_fail(WEFT_ERR_ARG, "a stride of %d does not lead from %d to %d", stride, first,
                         last);
    for (int64_t rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
        WEFT_TRY(select_rank(chosen, rank));
    return WEFT_OK;
}

static int finish_selection(selection *chosen, int error, bool included, weft_group **result) {
    if (!included) {
        chosen->count = 0;
        for (int rank = 0; rank < chosen->group->size; rank++)
            if (!chosen->named[rank])
                chosen->peers[chosen->count++] = weft_group_peer(chosen->group, rank);
    }
    if (!error)
        *result = weft_group_derive(chosen->group, chosen->peers, chosen->count);
    free(chosen->named);
    free(chosen->peers);
    return error;
}

static int group_of_ranks(const weft_group *group, int count, const int *ranks, weft_group **result,
                          bool included) {
    selection chosen = select_from(group);
    int error = WEFT_OK;
    for (int index = 0; index < count && !error; index++)
        error = select_rank(&chosen, ranks[index]);
    return finish_selection(&chosen, error, included, result);
}

static int group_of_ranges(const weft_group *group, int count, int ranges[][3], weft_group **result,
                           bool included) {
    selection chosen = select_from(group);
    int error = WEFT_OK;
    for (int index = 0; index < count && !error; index++)
        error = select_range(&chosen, ranges[index][0], ranges[index][1], ranges[index][2]);
    return finish_selection(&chosen, error, included, result);
}

// All of `whole`, if given; then the members of `group` that are, or are not, in `other`.
static int combine(const weft_group *whole, const weft_group *group, bool inside, weft_group *other,
                   weft_group **result) {
    int count = whole ? whole->size : 0;
    int *peers = weft_resize(NULL, (size_t)count + group->size + 1, sizeof *peers);
    for (int rank = 0; rank < count; rank++)
        peers[rank] = weft_group_peer(whole, rank);
    for (int rank = 0; rank < group->size; rank++)
        if (weft_group_has(other, weft_group_peer(group, rank)) == inside)
            peers[count++] = weft_group_peer(group, rank);
    *result = weft_group_derive(group->size ? group : other, peers, count);
    free(peers);
    return WEFT_OK;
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
static int mpi_group_free(MPI_Group *handle) {
    weft_owner *owner;
    WEFT_TRY(WEFT_TAKE(weft_group_table, *handle, owner, owner));
    if (*handle != MPI_GROUP_EMPTY) {
        weft_group_release(weft_object_of(owner));
        weft_handle_free(owner);
    }
    *handle = MPI_GROUP_NULL;
    return WEFT_OK;
}

#include "api/group.inc"
