#include "engine/rma/target.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/slot.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "engine/rma/attachment.h"
#include "engine/rma/epoch.h"
#include "engine/rma/exposure.h"
#include "engine/rma/mapping.h"
#include "engine/rma/rma.h"

weft_slot weft_rma_slot = {.name = "rma"};

weft_target *weft_target_create(weft_window *window, int rank) {
    weft_target *target = weft_alloc_zero(1, sizeof *target);
    target->window = window;
    target->rank = rank;
    target->channel = weft_channel_to(weft_group_peer(window->comm->group, rank));
    target->stale = true;
    if (window->uniform || rank == window->rank) {
        target->unit = window->unit;
        target->bytes = window->bytes;
    }
    weft_list_append(&window->used, &target->in_used);
    window->targets[rank] = target;
    return target;
}

bool weft_target_map(weft_target *target) {
    weft_window *window = target->window;
    if (!target->exposure)
        target->exposure = weft_exposure_find(window, target->rank);
    if (!target->exposure)
        return false;
    target->unit = target->exposure->unit;
    target->bytes = target->exposure->bytes;
    if (target->rank == window->rank) {
        target->memory = window->base;
        return true;
    }
    if (window->flavour == WEFT_WINDOW_DYNAMIC)
        return false;
    if (target->memory || !target->bytes)
        return true;
    if (window->flavour == WEFT_WINDOW_SHARED)
        return !weft_window_query(window, target->rank, (void **)&target->memory, &target->bytes,
                                  &target->unit);
    target->offset = target->exposure->offset;
    if (target->offset)
        target->memory = weft_mapping_open(target->offset, (size_t)target->bytes);
    return target->memory;
}

static bool try_module(weft_target *target, const weft_module *module) {
    unsigned provided = weft_locality_provides(weft_peers[target->channel->peer].locality);
    const weft_rma *rma = (const weft_rma *)module;
    if (module->needs & ~provided || !rma->open(target))
        return false;
    target->module = rma;
    target->window->unmapped |= !rma->mapped;
    return true;
}

static void choose_module(weft_target *target) {
    weft_window *window = target->window;
    if (window->wanted && try_module(target, window->wanted))
        return;
    weft_situation situation = {.locality = weft_peers[target->channel->peer].locality,
                                .channel = target->channel,
                                .comm = window->comm};
    WEFT_SCOPED_TABLE table = {0};
    weft_table_fill(&table, &weft_rma_slot, &situation);
    for (int i = 0; i < table.count; i++)
        if (try_module(target, table.choices[i].module))
            return;
    weft_panic("no rma module can reach rank %d of a window", target->rank);
}

// The switch point of a target: the old module drains before the new one starts.
void weft_target_renew(weft_target *target) {
    weft_lock_run_deferred(); // the choice may depend on where a new peer is
    WEFT_WAIT_UNTIL(!target->busy);
    if (!target->stale)
        return;
    target->busy = true;
    WEFT_WAIT_UNTIL(!target->users);
    const weft_rma *old = target->module;
    if (old) {
        old->end(target, WEFT_DRAIN);
        if (old->wait)
            old->wait(target);
        weft_windows_memory_fence();
    }
    target->stale = false;
    choose_module(target);
    target->busy = false;
    weft_state_changed = true;
}

void weft_window_choose(weft_window *window) {
    weft_list_each_of (weft_target, target, &window->used, in_used) {
        target->stale = true;
        target->reach = 0;
    }
}

void weft_window_unmap(weft_window *window) {
    weft_window_choose(window);
    weft_list_each_of (weft_target, target, &window->used, in_used) {
        if (target->memory && target->rank != window->rank && !window->shares)
            weft_mapping_close(target->memory, target->offset, (size_t)target->bytes);
        target->memory = NULL;
        target->exposure = NULL;
    }
}

int weft_target_fail_range(const weft_target *target) {
    return weft_fail(WEFT_ERR_RMA_RANGE, "an access was outside rank %d's window", target->rank);
}

// Whether the distances between an access's base and its ends can be computed.
static bool fits_differences(int64_t base, int64_t first, int64_t end) {
    int64_t distance;
    return !__builtin_sub_overflow(first, base, &distance) &&
           !__builtin_sub_overflow(end, base, &distance) &&
           !__builtin_sub_overflow(end, first, &distance);
}

bool weft_target_span(const weft_target *target, int64_t displacement, const weft_type *type,
                      size_t bytes, weft_span *span) {
    size_t count = bytes / (size_t)type->size + (bytes % (size_t)type->size != 0);
    int64_t stretch; // from the first element to the last
    bool absurd = __builtin_mul_overflow(displacement, target->unit, &span->base) ||
                  __builtin_mul_overflow(count - 1, type->extent, &stretch) ||
                  __builtin_add_overflow(span->base, type->true_lb, &span->first) ||
                  __builtin_add_overflow(span->first, type->true_extent, &span->end) ||
                  __builtin_add_overflow(span->first, WEFT_MIN(stretch, 0), &span->first) ||
                  __builtin_add_overflow(span->end, WEFT_MAX(stretch, 0), &span->end);
    return !absurd && fits_differences(span->base, span->first, span->end);
}

int weft_target_locate(const weft_target *target, int64_t displacement, const weft_type *type,
                       size_t bytes, int64_t *offset) {
    weft_span span;
    if (!weft_target_span(target, displacement, type, bytes, &span))
        return weft_fail(WEFT_ERR_RMA_RANGE, "displacement %" PRId64 " is far outside the window",
                         displacement);
    int64_t first = span.first, end = span.end;
    *offset = span.base;
    if (target->window->flavour == WEFT_WINDOW_DYNAMIC)
        return weft_window_check_attached(target->window, *offset, type, bytes, first, end);
    if (first < 0 || end > target->bytes)
        return weft_fail(WEFT_ERR_RMA_RANGE,
                         "bytes %" PRId64 " to %" PRId64 " are outside rank %d's window of %" PRId64
                         " bytes",
                         first, end - 1, target->rank, target->bytes);
    return WEFT_OK;
}

int weft_window_access(weft_window *window, int rank, weft_access *access) {
    if (rank == WEFT_PROC_NULL)
        return WEFT_OK;
    if (window->epoch == WEFT_NO_EPOCH)
        return weft_fail(WEFT_ERR_RMA_SYNC, "no access epoch is open: call MPI_Win_fence, "
                                            "MPI_Win_start or MPI_Win_lock first");
    weft_target *target = weft_target_of(window, rank);
    WEFT_TRY(weft_target_admit(target));
    if (!access->bytes)
        return WEFT_OK;
    // A plain run is named by a predefined type, which no module has to describe to anybody.
    const weft_type *type = access->type;
    if (type->dense && !type->true_lb && (!access->op || !type->basic))
        access->type = &weft_types[WEFT_BYTE];
    else if (type->dense && !type->true_lb && type->basic->dense)
        access->type = (weft_type *)type->basic;

    const weft_rma *module = weft_target_enter(target);
    int error = WEFT_OK;
    access->checked = window->flavour == WEFT_WINDOW_DYNAMIC ? rank == window->rank : target->unit;
    if (access->checked)
        error = weft_target_locate(target, access->displacement, access->type, access->bytes,
                                   &access->offset);
    if (!error)
        module->access(target, access);
    weft_target_grant(target);
    weft_target_leave(target);
    return error;
}
