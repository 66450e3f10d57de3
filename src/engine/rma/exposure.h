// What a rank keeps in shared memory for each of its windows: where the memory is, the lock, and
// the guard that makes accumulates atomic.
//
// An origin on the same host works on it directly, and the owner works on it for all the others.
// So there is one format whichever modules are in use, and a lock that was taken through one can
// be released through another.
#pragma once

#include <stdatomic.h>

#include "base/base.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/host/host.h"
#include "engine/host/memory.h"
#include "engine/rma/window.h"

typedef struct weft_exposure {
    // The window's, or zero. Stored with release after the rest of this line, which then stays put.
    _Alignas(WEFT_LINE) _Atomic uint64_t context;
    uint64_t offset; // of the memory in the host's file; zero if it is private
    int64_t bytes, unit;
    uint64_t base; // its address in its owner; zero if memcheck must see every write
    // The offset of a dynamic window's list of attachments, or zero. It is set at the first.
    _Atomic uint64_t attachments;

    // A ticket lock that readers share. Both words count writers in their low half and readers in
    // their high half. Releases pair with the loads that grant the next claims.
    _Alignas(WEFT_LINE) _Atomic uint64_t asked;
    _Atomic uint64_t served;
    _Atomic uint64_t lock_all_holders; // or that are entering; a writer sets the top bit
    _Atomic uint64_t waiters;          // ranks that may be asleep on this lock, as bit `rank % 64`

    _Alignas(WEFT_LINE) _Atomic bool guard; // a spin lock, never held across a wait

    // Access epochs that origins have completed. They add with release; the owner acquires.
    _Alignas(WEFT_LINE) _Atomic uint64_t completions;

    _Alignas(WEFT_LINE) _Atomic uint64_t gate; // see engine/rma/fence.h
    _Atomic uint64_t gate_waiters;             // like `waiters`
} weft_exposure;

// Makes the window's exposure, and lets the host's other ranks find it.
void weft_exposure_create(weft_window *window);
void weft_exposure_destroy(weft_window *window);

// Says in the exposure where the window's memory now lies in the host's file.
void weft_exposure_place(const weft_window *window);

// That of another rank of the window, or NULL if it is out of reach.
weft_exposure *weft_exposure_find(const weft_window *window, int rank);

// For a rank that moves: forgets other ranks' exposures, and tells them where its own now are.
void weft_exposures_move(void);

// Unmaps the list of windows of a rank that is leaving this host. No target may still point there.
void weft_exposures_forget(const weft_mailbox *mailbox);

// Shared and exclusive claims are granted in the order in which they were made.
//
// weft_window_lock_all locks targets as it comes to use them, each with a claim of the kind
// WEFT_SHARED_FOR_ALL. Taken in that order, fair locks could deadlock. So such a claim waits its
// turn only for a while, and then goes ahead of writers that are still waiting.
typedef enum { WEFT_UNLOCKED, WEFT_SHARED, WEFT_EXCLUSIVE, WEFT_SHARED_FOR_ALL } weft_lock_kind;

typedef struct {
    weft_lock_kind kind;
    bool entered; // it is counted in `lock_all_holders`
    uint64_t ticket, deadline;
} weft_claim;

weft_claim weft_claim_make(weft_exposure *exposure, weft_lock_kind kind);

// Ask until it says yes, and no more. The caller is woken when it is worth asking again.
bool weft_claim_granted(const weft_window *window, weft_exposure *exposure, weft_claim *claim);
void weft_claim_release(const weft_window *window, weft_exposure *exposure, weft_lock_kind kind);

// Makes the window's gate that of its exposure.
void weft_gate_open(const weft_window *window);

// Whether another rank's gate has reached it. If not, the caller is woken when it moves.
bool weft_gate_reached(const weft_window *window, weft_exposure *exposure);

void weft_guard_contend(weft_exposure *exposure);

// Never sleeps or makes progress, so a frame's handler may call it.
WEFT_INLINE void weft_guard_enter(weft_exposure *exposure) {
    if (weft_unlikely(atomic_exchange_explicit(&exposure->guard, true, memory_order_acquire)))
        weft_guard_contend(exposure);
}

WEFT_INLINE void weft_guard_leave(weft_exposure *exposure) {
    atomic_store_explicit(&exposure->guard, false, memory_order_release);
}

// One atomic change to a range of the stream of `type`. The operands are packed.
typedef struct {
    char *base;
    const weft_type *type;
    const weft_op *op;
    size_t offset, bytes;
    const void *operand;
    const void *compare; // if not NULL, nothing changes unless the range equals it
    void *before;        // if not NULL, gets what the range held
} weft_update;

// Takes the guard of the window in which `base` lies.
void weft_update_apply(weft_exposure *exposure, const weft_update *update);

// The most that one update of this type may take of `room` bytes: whole elements, at least one.
static inline size_t weft_update_piece(const weft_type *type, size_t room) {
    size_t element = type->basic ? (size_t)type->basic->size : 1;
    return room - room % element;
}
