#include "engine/rma/fence.h"

#include "base/error.h"
#include "base/list.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/core/progress.h"
#include "engine/peer/comm.h"
#include "engine/rma/epoch.h"
#include "engine/rma/exposure.h"
#include "engine/rma/target.h"

// With more ranks, a mark for each costs more than the acknowledgements and the barrier.
enum { MOST_MARKING = 4 };

void weft_target_await_gate(weft_target *target) {
    weft_window *window = target->window;
    if (target->gate_seen == window->gate)
        return;
    window->comm->pins++;
    WEFT_WAIT_UNTIL(weft_gate_reached(window, target->exposure));
    window->comm->pins--;
    target->gate_seen = window->gate;
}

// For a module that cannot hold accesses back: a round trip by one that can.
static void await_gate_remotely(weft_target *target) {
    for (int i = 0; i < weft_rma_slot.count; i++) {
        const weft_rma *module = (const weft_rma *)weft_rma_slot.modules[i];
        if (!module->hold || !module->open(target))
            continue;
        module->hold(target);
        module->end(target, WEFT_DRAIN);
        module->wait(target);
        return;
    }
    weft_panic("no rma module can wait for rank %d's fence", target->rank);
}

void weft_target_hold(weft_target *target) {
    if (target->rank != target->window->rank) {
        const weft_rma *module = weft_target_enter(target);
        if (module->mapped)
            weft_target_await_gate(target);
        else if (module->hold)
            module->hold(target);
        else
            await_gate_remotely(target);
        weft_target_leave(target);
    }
    target->gate = target->window->gate;
}

// The program's own loads and stores are not held back, so it waits here for their targets.
static void open_gate(weft_window *window) {
    window->gate++;
    weft_gate_open(window);
    if (!window->queried)
        return;
    weft_list_each_of (weft_target, target, &window->used, in_used)
        if (target->memory)
            weft_target_await_gate(target);
}

// A rank that this one has not accessed may still be in MPI_Win_wait, which would take a mark for
// an origin's MPI_Win_complete. So a first gate holds the mark back until that rank is here too.
static int exchange_marks(weft_window *window) {
    open_gate(window);
    for (int i = 1; i < window->size; i++)
        weft_target_admit(weft_target_of(window, (window->rank + i) % window->size));
    bool marks_itself = weft_target_of(window, window->rank)->engaged;
    window->completions += (uint64_t)(window->size - 1 + marks_itself);
    int error = weft_window_end_epoch(window, WEFT_COMPLETE);
    WEFT_WAIT_UNTIL(weft_window_completed(window));
    open_gate(window);
    return error;
}

// The ranks go over to marks once any of them has needed messages.
static int meet(weft_window *window) {
    if (window->size > MOST_MARKING || window->flavour == WEFT_WINDOW_SHARED)
        return weft_barrier(window->comm);
    int32_t unmapped = window->unmapped;
    WEFT_TRY(weft_allreduce(window->comm, WEFT_IN_PLACE, &unmapped, 1, &weft_types[WEFT_INT32_T],
                            &weft_ops[WEFT_OP_MAX]));
    window->marking = unmapped;
    return WEFT_OK;
}

int weft_window_fence(weft_window *window, bool first, bool last, bool trusted) {
    first &= trusted || last || window->fenced_off;
    WEFT_TRY(weft_window_check_fence(window, first));
    window->epoch = WEFT_FENCED;
    int error = WEFT_OK;
    if (first && !last && window->flavour != WEFT_WINDOW_SHARED) {
        open_gate(window);
    } else if (!first && window->marking) {
        error = exchange_marks(window);
    } else if (!first || !last) {
        error = weft_window_end_epoch(window, WEFT_FLUSH);
        WEFT_TRY(meet(window));
    }
    window->epoch = last ? WEFT_NO_EPOCH : WEFT_FENCED;
    window->fenced_off = last;
    return error;
}
