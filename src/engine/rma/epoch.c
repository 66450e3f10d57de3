#include "engine/rma/epoch.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/list.h"
#include "engine/coll/collective.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/rma/exposure.h"
#include "engine/rma/fence.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"

// Of calls that finish at once, one in so many makes progress.
enum { CALLS_PER_PROGRESS = 64 };

weft_windows_state weft_mapped;

static const char *const epoch_openers[] = {
    [WEFT_FENCED] = "MPI_Win_fence",
    [WEFT_STARTED] = "MPI_Win_start",
    [WEFT_LOCKED] = "MPI_Win_lock",
    [WEFT_LOCKED_ALL] = "MPI_Win_lock_all",
};

// Whether MPI_Win_start or a lock has opened an access epoch. A fence's ends by itself.
static bool in_explicit_epoch(const weft_window *window) {
    return window->epoch != WEFT_NO_EPOCH && window->epoch != WEFT_FENCED;
}

static int fail_open(const weft_window *window) {
    bool only_posted = window->posted && !in_explicit_epoch(window);
    const char *opener = only_posted ? "MPI_Win_post" : epoch_openers[window->epoch];
    return weft_fail(WEFT_ERR_RMA_SYNC, "the epoch that %s began is still open", opener);
}

static int fail_unopened(const char *opener) {
    return weft_fail(WEFT_ERR_RMA_SYNC, "there is no matching %s", opener);
}

// A fence begins an epoch only if accesses follow it.
static bool accessing(const weft_window *window) {
    return in_explicit_epoch(window) || !weft_list_empty(&window->engaged);
}

static void engage(weft_target *target) {
    target->engaged = true;
    weft_list_append(&target->window->engaged, &target->in_engaged);
    if (weft_unlikely(target->gate != target->window->gate)) {
        target->locking = true;
        weft_target_hold(target);
        target->locking = false;
        weft_state_changed = true;
    }
}

static void disengage(weft_target *target) {
    target->engaged = false;
    target->reach = 0;
    target->lock = WEFT_UNLOCKED;
    weft_list_remove(&target->in_engaged);
}

void weft_windows_make_progress(void) {
    bool only_wrote = weft_mapped.wrote && !weft_mapped.looked;
    weft_mapped.countdown = CALLS_PER_PROGRESS;
    weft_mapped.wrote = weft_mapped.looked = false;
    // Such a program is not polling, so it keeps its core.
    if (only_wrote && !weft_threaded)
        weft_progress();
    else
        weft_progress_once();
}

static void begin_ending(weft_target *target, weft_ending ending) {
    WEFT_WAIT_UNTIL(!target->posts_due);
    const weft_rma *module = weft_target_enter(target);
    bool nothing_to_unlock = ending == WEFT_UNLOCK && !target->lock;
    module->end(target, nothing_to_unlock ? WEFT_FLUSH : ending);
    weft_target_leave(target);
}

// If the module has changed since the ending began, the change has seen it through.
static int await_ending(weft_target *target) {
    const weft_rma *module = weft_target_enter(target);
    if (module->wait)
        module->wait(target);
    weft_target_leave(target);
    if (weft_unlikely(target->refused)) {
        target->refused = false;
        return weft_target_fail_range(target);
    }
    return WEFT_OK;
}

static int end_target(weft_target *target, weft_ending ending) {
    begin_ending(target, ending);
    return target->window->unmapped ? await_ending(target) : WEFT_OK;
}

int weft_window_end_epoch(weft_window *window, weft_ending ending) {
    int error = WEFT_OK;
    weft_list_each_of (weft_target, target, &window->engaged, in_engaged)
        if (ending != WEFT_FLUSH || !target->reach) // the fence's barrier orders loads and stores
            begin_ending(target, ending);
    weft_list_each_of (weft_target, target, &window->engaged, in_engaged) {
        int failure = window->unmapped ? await_ending(target) : WEFT_OK;
        error = failure ? failure : error;
        disengage(target);
    }
    window->epoch = WEFT_NO_EPOCH;
    return error;
}

// A target that is mapped and granted has nothing on the way.
static bool needs_ending(const weft_target *target, weft_ending ending) {
    if (!target->module)
        return false;
    return ending == WEFT_DRAIN || (target->engaged && !target->reach);
}

// Other threads may lock and unlock meanwhile, so this walks the list that only grows.
static int end_used(weft_window *window, weft_ending ending) {
    int error = WEFT_OK;
    if (window->unmapped) {
        weft_list_each_of (weft_target, target, &window->used, in_used) {
            if (needs_ending(target, ending))
                begin_ending(target, ending);
        }
        weft_list_each_of (weft_target, target, &window->used, in_used) {
            int failure = needs_ending(target, ending) ? await_ending(target) : WEFT_OK;
            error = failure ? failure : error;
        }
    }
    weft_windows_memory_fence();
    return error;
}

int weft_window_close(weft_window *window) {
    if (accessing(window) || window->posted)
        return fail_open(window);
    end_used(window, WEFT_DRAIN);
    return weft_barrier(window->comm);
}

int weft_window_check_fence(const weft_window *window, bool first) {
    if (in_explicit_epoch(window) || window->posted)
        return fail_open(window);
    if (first && accessing(window))
        return weft_fail(WEFT_ERR_RMA_SYNC, "MPI_MODE_NOPRECEDE is asserted, but accesses precede");
    return WEFT_OK;
}

static int rank_in_window(const weft_window *window, const weft_group *group, int member) {
    return weft_group_find(window->comm->group, weft_group_peer(group, member));
}

static int check_subgroup(const weft_window *window, const weft_group *group) {
    for (int i = 0; i < group->size; i++)
        if (rank_in_window(window, group, i) == WEFT_UNDEFINED)
            return weft_fail(WEFT_ERR_GROUP, "member %d of the group is not in the window", i);
    return WEFT_OK;
}

int weft_window_post(weft_window *window, weft_group *origins, bool unchecked) {
    if (window->posted || (window->epoch == WEFT_FENCED && accessing(window)))
        return fail_open(window);
    WEFT_TRY(check_subgroup(window, origins));
    window->posted = true;
    window->completions += (uint64_t)origins->size;
    if (unchecked)
        return WEFT_OK;
    for (int i = 0; i < origins->size; i++) {
        int origin = rank_in_window(window, origins, i);
        weft_request *post = weft_isend(window->comm, WEFT_PLANE_USER, origin, WEFT_TAG_POST,
                                        weft_data_bytes(NULL, 0));
        weft_request_release(post);
    }
    return WEFT_OK;
}

static void post_arrived(weft_request *request) {
    ((weft_target *)request->owner)->posts_due--;
    weft_request_release(request);
}

int weft_window_start(weft_window *window, weft_group *targets, bool unchecked) {
    if (accessing(window))
        return fail_open(window);
    WEFT_TRY(check_subgroup(window, targets));
    window->epoch = WEFT_STARTED;
    for (int i = 0; i < targets->size; i++) {
        weft_target *target = weft_target_of(window, rank_in_window(window, targets, i));
        engage(target);
        if (unchecked)
            continue;
        target->posts_due++;
        weft_request *post = weft_irecv(window->comm, WEFT_PLANE_USER, target->rank, WEFT_TAG_POST,
                                        weft_data_bytes(NULL, 0));
        weft_request_then(post, post_arrived, target);
    }
    // Loads and stores will not come here to ask whether their target has posted.
    if (window->flavour == WEFT_WINDOW_SHARED)
        weft_list_each_of (weft_target, target, &window->engaged, in_engaged)
            WEFT_WAIT_UNTIL(!target->posts_due || target->rank == window->rank);
    return WEFT_OK;
}

int weft_window_complete(weft_window *window) {
    if (window->epoch != WEFT_STARTED)
        return fail_unopened("MPI_Win_start");
    return weft_window_end_epoch(window, WEFT_COMPLETE);
}

bool weft_window_completed(const weft_window *window) {
    return atomic_load_explicit(&window->exposure->completions, memory_order_acquire) >=
           window->completions;
}

int weft_window_wait(weft_window *window, int *over) {
    if (!window->posted)
        return fail_unopened("MPI_Win_post");
    if (over && !weft_window_completed(window))
        weft_progress_once();
    WEFT_WAIT_UNTIL(over || weft_window_completed(window));
    window->posted = !weft_window_completed(window);
    if (over)
        *over = !window->posted;
    return WEFT_OK;
}

// The target is engaged first, so that other threads wait for this lock rather than take it too.
static void take_lock(weft_target *target, weft_lock_kind kind) {
    weft_window *window = target->window;
    target->locking = true;
    target->lock = kind;
    const weft_rma *module = weft_target_enter(target);
    module->lock(target);
    weft_target_grant(target);
    weft_target_leave(target);
    // Memory that the program can load and store must be locked by the time that it goes on.
    if (!module->mapped && (target->rank == window->rank || window->flavour == WEFT_WINDOW_SHARED))
        end_target(target, WEFT_FLUSH);
    else if (!module->mapped && kind != WEFT_SHARED_FOR_ALL)
        window->unconfirmed = target;
    target->locking = false;
    weft_state_changed = true;
}

int weft_target_admit(weft_target *target) {
    weft_window *window = target->window;
    if (!target->engaged) {
        if (window->epoch == WEFT_STARTED)
            return weft_fail(WEFT_ERR_RMA_SYNC, "rank %d is not in the group of MPI_Win_start",
                             target->rank);
        if (window->epoch == WEFT_LOCKED)
            return weft_fail(WEFT_ERR_RMA_SYNC, "rank %d is not locked", target->rank);
        engage(target);
        if (window->epoch == WEFT_LOCKED_ALL && !window->unchecked)
            take_lock(target, WEFT_SHARED_FOR_ALL);
    }
    WEFT_WAIT_UNTIL(!target->posts_due && !target->locking);
    return WEFT_OK;
}

int weft_window_lock(weft_window *window, int rank, bool exclusive, bool unchecked) {
    if (window->epoch != WEFT_LOCKED && accessing(window))
        return fail_open(window);
    if (rank == WEFT_PROC_NULL)
        return WEFT_OK;
    weft_target *target = weft_target_of(window, rank), *earlier = window->unconfirmed;
    if (target->engaged)
        return weft_fail(WEFT_ERR_RMA_SYNC, "this process has already locked rank %d", rank);
    window->epoch = WEFT_LOCKED;
    engage(target);
    if (unchecked)
        return WEFT_OK;
    // Programs avoid deadlock by locking in order, so a lock must not overtake the one before it.
    window->unconfirmed = NULL;
    if (earlier && end_target(earlier, WEFT_FLUSH))
        earlier->refused = true;
    take_lock(target, exclusive ? WEFT_EXCLUSIVE : WEFT_SHARED);
    return WEFT_OK;
}

int weft_window_unlock(weft_window *window, int rank) {
    if (rank == WEFT_PROC_NULL)
        return WEFT_OK;
    weft_target *target = window->targets[rank];
    if (window->epoch != WEFT_LOCKED || !target || !target->engaged)
        return weft_fail(WEFT_ERR_RMA_SYNC, "there is no matching MPI_Win_lock of rank %d", rank);
    if (window->unconfirmed == target)
        window->unconfirmed = NULL;
    int error = end_target(target, WEFT_UNLOCK);
    disengage(target);
    if (weft_list_empty(&window->engaged))
        window->epoch = WEFT_NO_EPOCH;
    weft_windows_tick();
    return error;
}

int weft_window_lock_all(weft_window *window, bool unchecked) {
    if (accessing(window))
        return fail_open(window);
    window->epoch = WEFT_LOCKED_ALL;
    window->unchecked = unchecked;
    // Memory that the program can load and store is locked now, and the rest as it is used.
    if (window->flavour == WEFT_WINDOW_SHARED) {
        for (int rank = 0; rank < window->size; rank++)
            weft_target_admit(weft_target_of(window, rank));
    }
    return weft_target_admit(weft_target_of(window, window->rank));
}

int weft_window_unlock_all(weft_window *window) {
    if (window->epoch != WEFT_LOCKED_ALL)
        return fail_unopened("MPI_Win_lock_all");
    int error = weft_window_end_epoch(window, WEFT_UNLOCK);
    weft_windows_tick();
    return error;
}

int weft_window_flush(weft_window *window, int rank, bool local) {
    if (rank == WEFT_PROC_NULL)
        return WEFT_OK;
    if (!weft_epoch_is_passive(window->epoch))
        return fail_unopened("MPI_Win_lock or MPI_Win_lock_all");
    weft_target *target = weft_target_of(window, rank);
    WEFT_TRY(weft_target_admit(target));
    if (!local && window->unconfirmed == target)
        window->unconfirmed = NULL;
    weft_windows_tick();
    return end_target(target, local ? WEFT_FLUSH_LOCAL : WEFT_FLUSH);
}

int weft_window_flush_all(weft_window *window, bool local) {
    if (!weft_epoch_is_passive(window->epoch))
        return fail_unopened("MPI_Win_lock or MPI_Win_lock_all");
    weft_windows_tick();
    return end_used(window, local ? WEFT_FLUSH_LOCAL : WEFT_FLUSH);
}

void weft_windows_sync(void) {
    // Whoever calls this in a loop is waiting for another rank, so it makes progress more often.
    weft_mapped.looked = true;
    weft_mapped.countdown -= CALLS_PER_PROGRESS / 8;
    weft_windows_tick();
    atomic_thread_fence(memory_order_seq_cst);
}
