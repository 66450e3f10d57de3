// Windows: making them, their hints, and their synchronisation.
#include "engine/rma/window.h"

#include <stdatomic.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/coll/collective.h"
#include "engine/core/slot.h"
#include "engine/rma/attachment.h"
#include "engine/rma/epoch.h"
#include "engine/rma/fence.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "mpi/attribute.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/info.h"

// The standard's hints. None changes what Weft does once the window exists, since it always gives
// the strictest of what they allow.
static const struct {
    const char *key, *initial;
} hints[] = {
    {"no_locks", "false"},
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
    {"alloc_shared_noncontig", "false"},
};

static int mpi_win_set_info(weft_window *window, const weft_info *info) {
    weft_info *used = ((weft_owner *)window->owner)->hints;
    for (size_t i = 0; i < WEFT_COUNT(hints); i++)
        if (weft_info_get(info, hints[i].key))
            weft_info_set(used, hints[i].key, weft_info_get(info, hints[i].key));
    weft_keep_memory_kinds(info, used);
    // Any other name than a module's, such as `auto`, leaves the choice to the rules again.
    if (weft_info_get(info, "weft_rma")) {
        window->wanted = weft_module_named(&weft_rma_slot, weft_info_get(info, "weft_rma"));
        weft_window_choose(window);
    }
    weft_info_set(used, "weft_rma", window->wanted ? window->wanted->name : "auto");
    return WEFT_OK;
}

static weft_owner *give_handle(weft_window *window, const weft_info *info) {
    static const int flavours[] = {[WEFT_WINDOW_CREATED] = MPI_WIN_FLAVOR_CREATE,
                                   [WEFT_WINDOW_ALLOCATED] = MPI_WIN_FLAVOR_ALLOCATE,
                                   [WEFT_WINDOW_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC,
                                   [WEFT_WINDOW_SHARED] = MPI_WIN_FLAVOR_SHARED};
    weft_owner *owner = window->owner = weft_handle_new(&weft_window_table, window);
    // A request's error goes to the owner of its communicator.
    window->comm->owner = owner;
    weft_attribute_predefine(owner, MPI_WIN_BASE, (MPI_Aint)window->base);
    weft_attribute_predefine(owner, MPI_WIN_SIZE, window->bytes);
    weft_attribute_predefine(owner, MPI_WIN_DISP_UNIT, window->unit);
    weft_attribute_predefine(owner, MPI_WIN_CREATE_FLAVOR, flavours[window->flavour]);
    weft_attribute_predefine(owner, MPI_WIN_MODEL, MPI_WIN_UNIFIED);
    owner->hints = weft_info_new();
    for (size_t i = 0; i < WEFT_COUNT(hints); i++)
        weft_info_set(owner->hints, hints[i].key, hints[i].initial);
    weft_give_memory_kinds(owner->hints);
    mpi_win_set_info(window, info);
    return owner;
}

static int check_memory(const void *base, int64_t size) {
    WEFT_TRY(WEFT_NATURAL(size, SIZE));
    return WEFT_REQUIRE(base || !size, BASE, "base is NULL, but size is %lld", (long long)size);
}

// `allocated` is where the program wants the base of memory that the window allocates, or NULL.
static int create(weft_window_plan plan, const weft_info *info, weft_comm *comm, void **allocated,
                  weft_owner **made) {
    int64_t size = plan.bytes;
    WEFT_TRY(allocated ? WEFT_NATURAL(size, SIZE) : check_memory(plan.base, size));
    WEFT_TRY(WEFT_REQUIRE(plan.unit > 0, DISP, "disp_unit is not positive (%lld)",
                          (long long)plan.unit));
    WEFT_TRY(weft_take_alignment(info, &plan.alignment));
    plan.spread = weft_info_flag(info, "alloc_shared_noncontig", false);
    weft_window *window;
    WEFT_TRY(weft_window_create(comm, &plan, &window));
    *made = give_handle(window, info);
    if (plan.alignment && plan.flavour != WEFT_WINDOW_CREATED)
        weft_info_set_number((*made)->hints, "mpi_minimum_memory_alignment",
                             (long long)plan.alignment);
    if (allocated)
        memcpy(allocated, &window->base, sizeof *allocated);
    return WEFT_OK;
}

static int mpi_win_free(weft_owner *owner) {
    if (owner->clearing)
        return WEFT_OK;
    weft_window *window = weft_object_of(owner);
    WEFT_TRY(weft_window_close(window));
    WEFT_TRY(weft_attributes_clear(owner));
    // A delete function may still use the memory of a shared window, which its first rank releases.
    if (window->flavour == WEFT_WINDOW_SHARED)
        WEFT_TRY(weft_barrier(window->comm));
    window->comm->owner = NULL;
    weft_window_destroy(window);
    weft_handle_free(owner);
    return WEFT_OK;
}

static int mpi_win_attach(weft_window *window, void *base, int64_t bytes) {
    WEFT_TRY(check_memory(base, bytes));
    int error = weft_window_attach(window, base, bytes);
    if (WEFT_STRICT || error != WEFT_ERR_RMA_ATTACH)
        return error;
    window->any_address = true; // MPICH allows overlaps, since it keeps no list
    return WEFT_OK;
}

static int mpi_win_detach(weft_window *window, const void *base) {
    int error = weft_window_detach(window, base);
    return !WEFT_STRICT && error == WEFT_ERR_BASE ? WEFT_OK : error;
}

// MPICH completes earlier accesses even if it is told that there are none.
static int mpi_win_fence(int assertion, weft_window *window) {
    bool first = assertion & MPI_MODE_NOPRECEDE, last = assertion & MPI_MODE_NOSUCCEED;
    return weft_window_fence(window, first, last, WEFT_STRICT);
}

static int mpi_win_lock(int type, int rank, int assertion, weft_window *window) {
    WEFT_TRY(WEFT_REQUIRE(type == MPI_LOCK_SHARED || type == MPI_LOCK_EXCLUSIVE, LOCKTYPE,
                          "%d is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE", type));
    return weft_window_lock(window, rank, type == MPI_LOCK_EXCLUSIVE, assertion);
}

WEFT_INLINE int flush(int rank, weft_window *window, bool local) {
    if (weft_unlikely(!weft_epoch_is_passive(window->epoch) || !weft_window_mapped(window, rank)))
        return weft_window_flush(window, rank, local);
    if (local)
        atomic_thread_fence(memory_order_acquire);
    else
        weft_windows_memory_fence();
    weft_windows_tick();
    return WEFT_OK;
}

#include "api/window.inc"
