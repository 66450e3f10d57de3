// The life of a window, and of the memory behind each flavour.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/coll/collective.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/host/fork.h"
#include "engine/host/host.h"
#include "engine/host/memory.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/rma/attachment.h"
#include "engine/rma/exposure.h"
#include "engine/rma/fence.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"

weft_list weft_windows = WEFT_LIST_EMPTY(weft_windows);

weft_window *weft_window_find(uint64_t context) {
    const weft_comm *comm = weft_comm_find(context);
    return comm ? comm->window : NULL;
}

static char *share_base(const struct weft_shares *shares, const weft_share *part) {
    return part->bytes ? shares->memory + part->start : NULL;
}

// Collective. The first rank reserves the region, and all of them map it.
static int allocate_shared(weft_window *window, weft_comm *comm, size_t alignment, bool spread) {
    if (weft_comm_locality(comm) < WEFT_HOST)
        return weft_fail(WEFT_ERR_RMA_SHARED, "the ranks are not on one host: split the "
                                              "communicator with MPI_COMM_TYPE_SHARED");
    struct weft_shares *shares = window->shares =
        weft_alloc_zero(1, sizeof *shares + (size_t)comm->size * sizeof(weft_share));
    // Until the parts are laid out, `start` says what it must be a multiple of.
    weft_share mine = {spread ? (int64_t)alignment : 1, window->bytes, window->unit};
    WEFT_TRY(weft_allgather(comm, &mine, shares->of, sizeof mine));
    for (int rank = 0; rank < comm->size; rank++) {
        weft_share *part = &shares->of[rank];
        part->start = (int64_t)weft_round_up(shares->bytes, (size_t)part->start);
        shares->bytes = (size_t)part->start + (size_t)part->bytes;
        WEFT_TRY(weft_memory_check(shares->bytes));
    }
    shares->bytes = weft_round_up(WEFT_MAX(shares->bytes, 1), getpagesize());
    if (comm->rank == 0 && weft_host_reserve(shares->bytes, &shares->offset)) {
        weft_memory_trim();
        weft_host_reserve(shares->bytes, &shares->offset);
    }
    WEFT_TRY(weft_bcast(comm, &shares->offset, sizeof shares->offset, 0));
    if (!shares->offset)
        return weft_fail(WEFT_ERR_NO_MEM,
                         "no room for a shared window of %zu bytes; a limit on file size "
                         "(ulimit -f) also limits it",
                         shares->bytes);
    weft_fork_watch();
    WEFT_TRY(weft_memory_map(shares->offset, shares->bytes, alignment, &shares->memory));
    window->base = share_base(shares, &shares->of[comm->rank]);
    return WEFT_OK;
}

static int allocate(weft_window *window, weft_comm *comm, const weft_window_plan *plan) {
    size_t alignment = WEFT_MAX(plan->alignment, (size_t)getpagesize());
    if (plan->flavour == WEFT_WINDOW_ALLOCATED && plan->bytes)
        return weft_memory_alloc((size_t)plan->bytes, alignment, (void **)&window->base);
    if (plan->flavour != WEFT_WINDOW_SHARED)
        return WEFT_OK;
    window->comm->pins++;
    int error = allocate_shared(window, comm, alignment, plan->spread);
    window->comm->pins--;
    return error;
}

// Collective, and passed by nobody until every rank's window can be accessed.
static int agree(weft_window *window, weft_comm *comm, int error) {
    int64_t most[] = {error, window->bytes, -window->bytes, window->unit, -window->unit};
    WEFT_TRY(weft_allreduce(comm, WEFT_IN_PLACE, most, WEFT_COUNT(most), &weft_types[WEFT_INT64_T],
                            &weft_ops[WEFT_OP_MAX]));
    window->uniform = most[1] == -most[2] && most[3] == -most[4];
    if (most[0] && !error)
        return weft_fail((int)most[0], "another rank could not create its part of the window");
    return error;
}

static void each_shared_mapping(const weft_window *window, weft_mapping_callback *callback,
                                bool copied) {
    const struct weft_shares *shares = window->shares;
    bool own = copied && shares->bytes > WEFT_MOST_COPIED_WHOLE;
    int64_t start = own ? shares->of[window->rank].start : 0;
    size_t bytes = own ? (size_t)window->bytes : shares->bytes;
    if (shares->memory && bytes)
        callback(shares->memory + start, bytes, shares->offset + (uint64_t)start);
}

// MPI_Win_shared_query may have given the program any target's memory.
static void each_target_mapping(const weft_window *window, weft_mapping_callback *callback) {
    for (int rank = 0; rank < window->size; rank++) {
        const weft_target *target = window->targets[rank];
        if (rank != window->rank && target && target->memory && target->exposure)
            callback(target->memory, (size_t)target->bytes, target->exposure->offset);
    }
}

static void each_mapping(weft_mapping_callback *callback, bool copied) {
    weft_list_each_of (const weft_window, window, &weft_windows, member) {
        if (window->shares)
            each_shared_mapping(window, callback, copied);
        else if (!copied)
            each_target_mapping(window, callback);
    }
}

int weft_window_create(weft_comm *comm, const weft_window_plan *plan, weft_window **made) {
    uint64_t context = comm->rank ? 0 : weft_context_mint();
    WEFT_TRY(weft_bcast(comm, &context, sizeof context, 0));
    weft_window *window = weft_alloc(sizeof *window);
    *window = (weft_window){
        // Pages of this that are never touched cost nothing.
        .targets = weft_alloc_zero((size_t)comm->size, sizeof *window->targets),
        .rank = comm->rank,
        .size = comm->size,
        .comm = weft_comm_create(comm->group, NULL, context),
        .flavour = plan->flavour,
        .base = plan->base,
        .bytes = plan->bytes,
        .unit = plan->unit,
    };
    memcpy(window->comm->name, comm->name, sizeof comm->name);
    weft_list_init(&window->used);
    weft_list_init(&window->engaged);
    pthread_mutex_lock(&weft_fork_mutex);
    weft_each_window_mapping = each_mapping;
    weft_list_append(&weft_windows, &window->member);
    pthread_mutex_unlock(&weft_fork_mutex);
    window->comm->window = window;
    int error = allocate(window, comm, plan);
    weft_exposure_create(window);
    error = agree(window, comm, error);
    if (error)
        weft_window_destroy(window);
    else
        *made = window;
    return error;
}

static void destroy_target(weft_target *target) {
    for (int i = 0; i < weft_rma_slot.count; i++) {
        const weft_rma *module = (const weft_rma *)weft_rma_slot.modules[i];
        if (module->forget)
            module->forget(target);
    }
    free(target);
}

void weft_window_destroy(weft_window *window) {
    pthread_mutex_lock(&weft_fork_mutex);
    weft_list_remove(&window->member);
    pthread_mutex_unlock(&weft_fork_mutex);
    weft_window_unmap(window);
    weft_list_each_of (weft_target, target, &window->used, in_used)
        destroy_target(target);
    weft_exposure_destroy(window);
    if (window->flavour == WEFT_WINDOW_ALLOCATED && window->base)
        weft_memory_free(window->base);
    if (window->shares && window->shares->memory)
        weft_memory_unmap(window->shares->memory, window->shares->bytes);
    if (window->shares && window->shares->offset && !window->rank)
        weft_host_release(window->shares->offset, window->shares->bytes);
    weft_window_detach_all(window);
    window->comm->window = NULL;
    weft_comm_release(window->comm);
    free(window->shares);
    free(window->targets);
    free(window);
}

int weft_window_query(weft_window *window, int rank, void **base, int64_t *bytes, int64_t *unit) {
    if (window->flavour == WEFT_WINDOW_DYNAMIC)
        return weft_fail(WEFT_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    *base = NULL;
    *bytes = 0;
    *unit = window->unit;
    // Another rank's own memory could not follow it to another host.
    if (weft_job_can_move() && rank != window->rank && !window->shares)
        return WEFT_OK;
    int first = WEFT_MAX(rank, 0), last = rank == WEFT_PROC_NULL ? window->size - 1 : rank;
    for (int i = first; i <= last && !*bytes; i++) {
        if (window->shares) {
            *base = share_base(window->shares, &window->shares->of[i]);
            *bytes = window->shares->of[i].bytes;
            *unit = window->shares->of[i].unit;
        } else if (weft_exposure_find(window, i) && weft_target_map(weft_target_of(window, i))) {
            window->queried = true;
            weft_target_await_gate(window->targets[i]);
            *base = window->targets[i]->memory;
            *bytes = window->targets[i]->bytes;
            *unit = window->targets[i]->unit;
        }
    }
    return WEFT_OK;
}
