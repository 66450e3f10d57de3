// A window's targets: finding their memory, choosing their modules, and checking accesses.
#pragma once

#include "base/base.h"
#include "datatype/type.h"
#include "engine/core/progress.h"
#include "engine/rma/rma.h"
#include "engine/rma/window.h"

weft_target *weft_target_create(weft_window *window, int rank);

static inline weft_target *weft_target_of(weft_window *window, int rank) {
    return window->targets[rank] ? window->targets[rank] : weft_target_create(window, rank);
}

// Sets `exposure`, `unit`, `bytes` and `memory`, and says whether it could.
bool weft_target_map(weft_target *target);

void weft_target_renew(weft_target *target);

// These bracket every call of the target's module. Entering makes any change of module that is due.
WEFT_INLINE const weft_rma *weft_target_enter(weft_target *target) {
    if (weft_unlikely(target->busy || target->stale))
        weft_target_renew(target);
    target->users++;
    return target->module;
}

WEFT_INLINE void weft_target_leave(weft_target *target) {
    if (!--target->users && weft_unlikely(target->busy))
        weft_state_changed = true;
}

// The epoch has granted access: opens the fast paths, if the module allows them.
WEFT_INLINE void weft_target_grant(weft_target *target) {
    if (target->module->mapped && !target->stale && !target->refused)
        target->reach = (uint64_t)target->bytes;
}

// Distances from the start of a window: of an access's base, and of the ends of what it touches.
typedef struct {
    int64_t base, first, end;
} weft_span;

// False if they overflow. The target's unit must be known.
bool weft_target_span(const weft_target *target, int64_t displacement, const weft_type *type,
                      size_t bytes, weft_span *span);

// Checks an access against the target's bounds, which are known or this process's own, and gives
// the distance of its base from the start of the window.
int weft_target_locate(const weft_target *target, int64_t displacement, const weft_type *type,
                       size_t bytes, int64_t *offset);

// The error for an access that the target has refused.
int weft_target_fail_range(const weft_target *target);

// Asks the chooser again. It never waits: each target changes module at its next use, in or out of
// an epoch, once what the old module carries has arrived.
void weft_window_choose(weft_window *window);

// The same, and it lets go of all that this process has mapped of its targets.
void weft_window_unmap(weft_window *window);

// An access out of range fails here if the target's bounds are known, and otherwise in the call
// that completes it. Either way it changes nothing.
int weft_window_access(weft_window *window, int rank, weft_access *access);
