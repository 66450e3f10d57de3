// For a target on this host whose window is not mapped as a whole: private memory, or a dynamic
// window. The origin takes locks by itself. It also makes each access that it can make faster than
// the target could: in attached memory that lies in the host's file, or through the kernel.
// The rest is left to `messages`.
#include "engine/host/cross_memory.h"

#include "base/base.h"
#include "base/memcheck.h"
#include "datatype/type.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/rma/attachment.h"
#include "engine/rma/epoch.h"
#include "engine/rma/exposure.h"
#include "engine/rma/fence.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "modules/rma/wire.h"

static bool open_target(weft_target *target) {
    // Memcheck would report any padding among the bytes that the kernel is given to write.
    if (target->rank == target->window->rank || weft_under_memcheck)
        return false;
    if (!target->exposure)
        target->exposure = weft_exposure_find(target->window, target->rank);
    if (!target->exposure)
        return false;
    target->unit = target->exposure->unit;
    target->bytes = target->exposure->bytes;
    return weft_rma_open(target);
}

static void flush_messages(weft_target *target) {
    if (weft_rma_idle(target))
        return;
    weft_rma_end(target, WEFT_FLUSH);
    weft_rma_wait(target);
}

// A call of the kernel's costs more than a short round trip to a target that is running. And a
// target that synchronises actively is at hand to do half of the work.
static bool kernel_is_faster(const weft_target *target, const weft_access *access) {
    bool is_long = access->bytes > WEFT_RMA_PIECE;
    return weft_crowded || (is_long && weft_epoch_is_passive(target->window->epoch));
}

static bool copy(weft_target *target, const weft_access *access, uint64_t address) {
    bool put = access->origin.bytes;
    const weft_data *here = put ? &access->origin : &access->result;
    if (access->op || here->type || access->type != &weft_types[WEFT_BYTE])
        return false;
    if (!(address & WEFT_IN_FILE) && !kernel_is_faster(target, access))
        return false;
    weft_target_await_gate(target);
    if (!weft_cross_memory_copy(target->channel->peer, here->base, address, access->bytes, put))
        return false;
    if (put)
        weft_target_count_write(target, access->bytes);
    else
        weft_target_count_read(target, access->bytes);
    return true;
}

// An accumulate may not overtake those that went as messages. Waiting would spoil the view.
static bool access_in_view(weft_target *target, const weft_access *access, uint64_t address,
                           const weft_span *span) {
    if (!(address & WEFT_IN_FILE) || span->end - span->first > WEFT_VIEW_REACH)
        return false;
    weft_target_await_gate(target);
    if (access->op)
        flush_messages(target);
    char *first = (char *)weft_cross_memory_view(address - WEFT_IN_FILE);
    if (first)
        weft_rma_access_mapped(target, weft_address(first, span->base - span->first), access);
    return first;
}

static void access_attached(weft_target *target, const weft_access *given) {
    weft_access access = *given;
    weft_span span;
    uint64_t address = 0;
    weft_target_await_gate(target); // until then the target may attach and detach
    if (weft_target_span(target, access.displacement, access.type, access.bytes, &span))
        address = weft_target_find_attached(target, span.first, span.end);
    access.checked = address;
    if (!address ||
        !(access_in_view(target, &access, address, &span) || copy(target, &access, address)))
        weft_rma_access(target, &access);
}

static void access_target(weft_target *target, const weft_access *access) {
    if (target->window->flavour == WEFT_WINDOW_DYNAMIC)
        access_attached(target, access);
    else if (!target->exposure->base ||
             !copy(target, access, target->exposure->base + (uint64_t)access->offset))
        weft_rma_access(target, access);
}

static void end_accesses(weft_target *target, weft_ending ending) {
    if (ending != WEFT_UNLOCK) {
        weft_rma_end(target, ending);
        weft_windows_memory_fence();
        return;
    }
    flush_messages(target);
    weft_claim_release(target->window, target->exposure, target->lock);
}

const weft_rma weft_rma_cross_memory = {
    .module = {.name = "cross-memory",
               .summary = "Locks and copies by itself within a host, and sends short accesses",
               .needs = WEFT_SAME_HOST | WEFT_STATIONARY},
    .open = open_target,
    .access = access_target,
    .lock = weft_rma_lock_directly,
    .end = end_accesses,
    .wait = weft_rma_wait,
    .hold = weft_rma_hold};
