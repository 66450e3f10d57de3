#include "engine/rma/exposure.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/memcheck.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/core/progress.h"
#include "engine/host/doorbell.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"

// A rank's exposures lie in one sparse region that its mailbox names, so that creating a window
// need not tell anybody. Those beyond LISTED are private, and served by messages.
enum { LISTED = 16383 };

typedef struct {
    _Atomic uint32_t count; // ever in use; a window's creation orders it before any search
    weft_exposure entries[LISTED];
} directory;

typedef struct {
    uint64_t offset;
    directory *mapped;
} known_directory;

static directory *own;
static uint32_t first_free;               // no entry before it is free
static WEFT_ARRAY(known_directory) known; // other ranks'

static directory *map_directory(uint64_t offset) {
    for (size_t i = 0; i < known.count; i++)
        if (known.items[i].offset == offset)
            return known.items[i].mapped;
    char *mapped;
    if (weft_memory_map(offset, sizeof(directory), 0, &mapped))
        return NULL;
    WEFT_PUSH(known, (known_directory){offset, (directory *)mapped});
    return (directory *)mapped;
}

void weft_exposures_move(void) {
    while (known.count)
        weft_memory_unmap((char *)known.items[--known.count].mapped, sizeof(directory));
    if (own && weft_host.mailbox)
        atomic_store(&weft_host.mailbox->windows, weft_memory_offset(own, sizeof *own));
}

void weft_exposures_forget(const weft_mailbox *mailbox) {
    for (size_t i = 0; i < known.count; i++) {
        if (known.items[i].offset != mailbox->windows)
            continue;
        weft_memory_unmap((char *)known.items[i].mapped, sizeof(directory));
        known.items[i] = known.items[--known.count];
        return;
    }
}

static weft_exposure *take_entry(void) {
    if (!own && !weft_memory_alloc(sizeof *own, 0, (void **)&own)) {
        own->count = 0;
        atomic_store(&weft_host.mailbox->windows, weft_memory_offset(own, sizeof *own));
    }
    while (own && first_free < own->count && own->entries[first_free].context)
        first_free++;
    return own && first_free < LISTED ? &own->entries[first_free] : NULL;
}

// LISTED for a private one.
static uint32_t position_of(const weft_exposure *exposure) {
    uintptr_t distance = own ? (uintptr_t)exposure - (uintptr_t)own->entries : UINTPTR_MAX;
    return (uint32_t)WEFT_MIN(distance / sizeof *exposure, LISTED);
}

void weft_exposure_place(const weft_window *window) {
    const struct weft_shares *shares = window->shares;
    window->exposure->offset = shares ? shares->offset + (uint64_t)shares->of[window->rank].start
                                      : weft_memory_offset(window->base, (size_t)window->bytes);
}

void weft_exposure_create(weft_window *window) {
    weft_exposure *exposure = take_entry();
    if (!exposure && !(exposure = aligned_alloc(WEFT_LINE, sizeof *exposure)))
        weft_panic("out of memory");
    *exposure = (weft_exposure){.bytes = window->bytes, .unit = window->unit};
    exposure->base = weft_under_memcheck ? 0 : (uintptr_t)window->base;
    window->exposure = exposure;
    weft_exposure_place(window);
    atomic_store_explicit(&exposure->context, window->comm->context, memory_order_release);
    if (position_of(exposure) < LISTED)
        own->count = WEFT_MAX(own->count, first_free + 1);
}

void weft_exposure_destroy(weft_window *window) {
    uint32_t position = position_of(window->exposure);
    atomic_store_explicit(&window->exposure->context, 0, memory_order_relaxed);
    first_free = WEFT_MIN(first_free, position);
    if (position == LISTED)
        free(window->exposure);
}

weft_exposure *weft_exposure_find(const weft_window *window, int rank) {
    if (rank == window->rank)
        return window->exposure;
    weft_mailbox *mailbox = weft_peers[weft_group_peer(window->comm->group, rank)].mailbox;
    uint64_t offset = mailbox ? atomic_load(&mailbox->windows) : 0;
    directory *theirs = offset ? map_directory(offset) : NULL;
    if (!theirs)
        return NULL;
    // Ranks that made the same windows have them in the same places.
    uint32_t count = theirs->count, likely = position_of(window->exposure);
    for (uint32_t i = 0; i < count; i++) {
        weft_exposure *entry = &theirs->entries[(likely + i) % count];
        if (atomic_load_explicit(&entry->context, memory_order_acquire) == window->comm->context)
            return entry;
    }
    return NULL;
}

// A carry out of the writers' half happens in `asked` and `served` alike, so it does no harm.
static const uint64_t WRITER = 1, READER = (uint64_t)1 << 32, WRITING = (uint64_t)1 << 63;
static const uint64_t LOCK_ALL_PATIENCE_NS = 10000000;

weft_claim weft_claim_make(weft_exposure *exposure, weft_lock_kind kind) {
    if (kind == WEFT_SHARED_FOR_ALL)
        return (weft_claim){.kind = kind, .ticket = atomic_load(&exposure->asked)};
    uint64_t ticket = atomic_fetch_add(&exposure->asked, kind == WEFT_SHARED ? READER : WRITER);
    return (weft_claim){.kind = kind, .ticket = ticket};
}

static bool out_of_patience(weft_claim *claim) {
    if (!claim->deadline)
        claim->deadline = weft_now() + LOCK_ALL_PATIENCE_NS;
    return weft_now() >= claim->deadline;
}

static bool try_claim(weft_exposure *exposure, weft_claim *claim) {
    uint64_t served = atomic_load(&exposure->served), nobody = 0;
    bool writers_ahead = (int32_t)((uint32_t)claim->ticket - (uint32_t)served) > 0;
    if (claim->kind == WEFT_SHARED)
        return !writers_ahead;
    if (claim->kind == WEFT_EXCLUSIVE)
        return served == claim->ticket &&
               atomic_compare_exchange_strong(&exposure->lock_all_holders, &nobody, WRITING);
    if (!claim->entered) {
        if (writers_ahead && !out_of_patience(claim))
            return false;
        atomic_fetch_add(&exposure->lock_all_holders, 1);
        claim->entered = true;
    }
    return !(atomic_load(&exposure->lock_all_holders) & WRITING);
}

bool weft_claim_granted(const weft_window *window, weft_exposure *exposure, weft_claim *claim) {
    if (weft_likely(try_claim(exposure, claim)))
        return true;
    uint64_t bit = (uint64_t)1 << window->rank % 64;
    if (atomic_load(&exposure->waiters) & bit)
        return false;
    // Either a release sees the bit, or the second try sees the release.
    atomic_fetch_or(&exposure->waiters, bit);
    return try_claim(exposure, claim);
}

static void wake_ranks(const weft_window *window, uint64_t waiters) {
    weft_state_changed = true;
    for (uint64_t bits = waiters; bits; bits &= bits - 1) {
        for (int rank = __builtin_ctzll(bits); rank < window->size; rank += 64) {
            weft_mailbox *mailbox = weft_peers[weft_group_peer(window->comm->group, rank)].mailbox;
            if (mailbox)
                weft_doorbell_wake(mailbox);
        }
    }
}

void weft_claim_release(const weft_window *window, weft_exposure *exposure, weft_lock_kind kind) {
    if (kind != WEFT_SHARED)
        atomic_fetch_sub(&exposure->lock_all_holders, kind == WEFT_SHARED_FOR_ALL ? 1 : WRITING);
    if (kind != WEFT_SHARED_FOR_ALL)
        atomic_fetch_add(&exposure->served, kind == WEFT_SHARED ? READER : WRITER);
    if (weft_unlikely(atomic_load(&exposure->waiters)))
        wake_ranks(window, atomic_exchange(&exposure->waiters, 0));
}

void weft_gate_open(const weft_window *window) {
    atomic_store(&window->exposure->gate, window->gate);
    wake_ranks(window, atomic_load(&window->exposure->gate_waiters));
}

// A rank that has once waited keeps its bit, so that later waits need not write to the line.
bool weft_gate_reached(const weft_window *window, weft_exposure *exposure) {
    uint64_t bit = (uint64_t)1 << window->rank % 64;
    if (atomic_load(&exposure->gate) >= window->gate)
        return true;
    if (!(atomic_load(&exposure->gate_waiters) & bit))
        atomic_fetch_or(&exposure->gate_waiters, bit);
    return atomic_load(&exposure->gate) >= window->gate;
}

void weft_guard_contend(weft_exposure *exposure) {
    // A holder that takes long has probably lost its core.
    unsigned spins = weft_crowded ? 64 : 4096;
    do {
        while (atomic_load_explicit(&exposure->guard, memory_order_relaxed)) {
            if (spins) {
                spins--;
                weft_relax();
            } else {
                sched_yield();
            }
        }
    } while (atomic_exchange_explicit(&exposure->guard, true, memory_order_acquire));
}

void weft_update_apply(weft_exposure *exposure, const weft_update *update) {
    weft_guard_enter(exposure);
    bool differs = update->compare && memcmp(update->base, update->compare, update->bytes) != 0;
    if (update->before)
        weft_pack(update->before, update->base, update->type, update->offset, update->bytes);
    if (!differs && update->op->index != WEFT_OP_NO_OP)
        weft_accumulate(update->op, update->base, update->type, update->offset, update->operand,
                        update->bytes);
    weft_guard_leave(exposure);
}
