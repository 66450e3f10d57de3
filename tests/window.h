// For the tests of windows: any flavour over an array of ints, and any way to open an epoch.
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <string.h>

#include "check.h"

#define CHECK_CLASS(call, expected) CHECK_EQ(class_of(call), expected)

typedef enum { ON_HEAP, ON_ALLOC_MEM, ALLOCATED, SHARED, DYNAMIC, UNEVEN, FLAVOURS } flavour;
typedef enum { FENCE, POST_START, LOCK_SHARED, LOCK_EXCLUSIVE, LOCK_ALL, MODES } mode;

typedef struct {
    MPI_Win win;
    flavour flavour;
    int *memory;
    MPI_Aint *starts; // for each rank: the displacement of its first int
    MPI_Aint *steps;  // and from one int to the next
} window;

static int rank, ranks;

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline void join_job(int level) {
    int provided;
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

static inline bool on_one_host(void) {
    MPI_Comm host;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &size);
    MPI_Comm_free(&host);
    return size == ranks;
}

// The ints start as zeros. In an UNEVEN window, ranks differ in their unit of displacement.
static inline window open_window(flavour kind, int count) {
    MPI_Comm world = MPI_COMM_WORLD;
    window made = {.flavour = kind == SHARED && !on_one_host() ? ALLOCATED : kind,
                   .starts = calloc(ranks, sizeof(MPI_Aint)),
                   .steps = calloc(ranks, sizeof(MPI_Aint))};
    MPI_Aint bytes = count * (MPI_Aint)sizeof(int), start = 0;
    int unit = kind == DYNAMIC || (kind == UNEVEN && rank % 2) ? 1 : sizeof(int);
    if (made.flavour == ALLOCATED) {
        MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, world, &made.memory, &made.win);
    } else if (kind == SHARED) {
        MPI_Win_allocate_shared(bytes, unit, MPI_INFO_NULL, world, &made.memory, &made.win);
    } else if (kind == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, world, &made.win);
        MPI_Win_attach(made.win, made.memory = malloc(bytes), bytes);
        MPI_Get_address(made.memory, &start);
    } else {
        if (kind == ON_ALLOC_MEM)
            MPI_Alloc_mem(bytes, MPI_INFO_NULL, &made.memory);
        else
            made.memory = malloc(bytes);
        MPI_Win_create(made.memory, bytes, unit, MPI_INFO_NULL, world, &made.win);
    }
    memset(made.memory, 0, bytes);
    MPI_Aint step = (MPI_Aint)sizeof(int) / unit;
    MPI_Allgather(&start, 1, MPI_AINT, made.starts, 1, MPI_AINT, world);
    MPI_Allgather(&step, 1, MPI_AINT, made.steps, 1, MPI_AINT, world);
    return made;
}

static inline void close_window(window *old) {
    CHECK(!MPI_Win_free(&old->win));
    if (old->flavour == ON_ALLOC_MEM)
        MPI_Free_mem(old->memory);
    else if (old->flavour != ALLOCATED && old->flavour != SHARED)
        free(old->memory);
    free(old->starts);
    free(old->steps);
}

static inline MPI_Aint place(const window *in, int target, int index) {
    return in->starts[target] + index * in->steps[target];
}

// An epoch over all ranks. Locks are taken in order, so exclusive ones cannot deadlock.
static inline void open_epoch(MPI_Win win, mode how) {
    MPI_Group all;
    MPI_Win_get_group(win, &all);
    if (how == FENCE)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    if (how == POST_START) {
        MPI_Win_post(all, 0, win);
        MPI_Win_start(all, 0, win);
    }
    for (int i = 0; i < ranks && (how == LOCK_SHARED || how == LOCK_EXCLUSIVE); i++)
        MPI_Win_lock(how == LOCK_SHARED ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, i, 0, win);
    if (how == LOCK_ALL)
        MPI_Win_lock_all(0, win);
    MPI_Group_free(&all);
}

// Returns an error that one of its calls gave, if any.
static inline int close_epoch(MPI_Win win, mode how) {
    int error = how == FENCE        ? MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
                : how == POST_START ? MPI_Win_complete(win)
                : how == LOCK_ALL   ? MPI_Win_unlock_all(win)
                                    : MPI_SUCCESS;
    if (how == POST_START)
        MPI_Win_wait(win);
    for (int i = 0; i < ranks && (how == LOCK_SHARED || how == LOCK_EXCLUSIVE); i++) {
        int failure = MPI_Win_unlock(i, win);
        error = failure ? failure : error;
    }
    return error;
}

static inline void ask_for_module(MPI_Win win, const char *name) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "weft_rma", name);
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
}
