// Loads and stores in the target's memory, which this process has mapped. The target takes no part.
#include <stdatomic.h>

#include "base/base.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/doorbell.h"
#include "engine/peer/comm.h"
#include "engine/peer/peer.h"
#include "engine/rma/epoch.h"
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "modules/rma/wire.h"

// The guard is held for so many bytes at a time, so that a long accumulate starves nobody.
enum { LONGEST_PIECE = 16 << 10 };

static const weft_type *type_of(const weft_data *data) {
    return data->type ? data->type : &weft_types[WEFT_BYTE];
}

// Programs do pass one buffer as both the operand and the result.
static bool needs_buffer(const weft_access *access) {
    const weft_data *origin = &access->origin, *result = &access->result;
    uintptr_t distance = (uintptr_t)result->base - (uintptr_t)origin->base;
    bool overlap = distance + access->bytes < 2 * access->bytes;
    return result->type || origin->type || overlap || access->compare;
}

static void update_in_pieces(weft_target *target, char *base, const weft_access *access) {
    static _Alignas(WEFT_LINE) char operand[LONGEST_PIECE], before[LONGEST_PIECE];
    const weft_data *origin = &access->origin, *result = &access->result;
    size_t piece = weft_update_piece(access->type, LONGEST_PIECE);
    weft_update update = {base, access->type, access->op, .compare = access->compare};
    bool buffered = result->bytes && needs_buffer(access);
    for (; update.offset < access->bytes; update.offset += piece) {
        update.bytes = WEFT_MIN(piece, access->bytes - update.offset);
        update.operand = origin->type ? operand : weft_address(origin->base, update.offset);
        if (origin->bytes && origin->type)
            weft_data_read(origin, update.offset, operand, update.bytes);
        if (result->bytes)
            update.before = buffered ? before : weft_address(result->base, update.offset);
        weft_update_apply(target->exposure, &update);
        if (buffered)
            weft_data_write(result, update.offset, before, update.bytes);
    }
}

void weft_rma_access_mapped(weft_target *target, char *base, const weft_access *access) {
    const weft_data *origin = &access->origin, *result = &access->result;
    if (access->op)
        update_in_pieces(target, base, access);
    else if (origin->bytes)
        weft_type_copy(base, access->type, origin->base, type_of(origin), access->bytes);
    else
        weft_type_copy(result->base, type_of(result), base, access->type, access->bytes);
    if (origin->bytes)
        weft_target_count_write(target, access->bytes);
    if (result->bytes)
        weft_target_count_read(target, access->bytes);
}

static void access_memory(weft_target *target, const weft_access *access) {
    weft_rma_access_mapped(target, weft_address(target->memory, access->offset), access);
}

void weft_rma_lock_directly(weft_target *target) {
    weft_claim claim = weft_claim_make(target->exposure, target->lock);
    target->window->comm->pins++;
    WEFT_WAIT_UNTIL(weft_claim_granted(target->window, target->exposure, &claim));
    target->window->comm->pins--;
}

static bool open_target(weft_target *target) {
    return !weft_comm_moving(target->window->comm) && weft_target_map(target);
}

static void end_accesses(weft_target *target, weft_ending ending) {
    if (ending == WEFT_UNLOCK) {
        weft_claim_release(target->window, target->exposure, target->lock);
    } else if (ending == WEFT_COMPLETE) {
        // The addition would not ask for its line until the accesses had theirs.
        weft_prefetch_to_write(&target->exposure->completions);
        atomic_fetch_add(&target->exposure->completions, 1);
        weft_doorbell_wake(weft_peers[target->channel->peer].mailbox);
        weft_state_changed = true;
    } else {
        weft_windows_memory_fence();
    }
}

const weft_rma weft_rma_direct = {
    .module = {.name = "direct",
               .summary = "Loads and stores in memory that the ranks share",
               .needs = WEFT_SAME_HOST},
    .mapped = true,
    .open = open_target,
    .access = access_memory,
    .lock = weft_rma_lock_directly,
    .end = end_accesses};
