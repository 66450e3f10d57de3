// The `rma` slot: how this process reaches one target of one window.
//
// A module carries accesses and synchronisation, and may wait. The engine has checked the epoch,
// and calls it only between an `open` and the next WEFT_DRAIN. Locks and atomicity live in the
// target's exposure, so nothing passes from a module to its successor.
#pragma once

#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/core/slot.h"
#include "engine/rma/exposure.h"
#include "engine/rma/window.h"

// The ways to complete what has been started. Each does what WEFT_FLUSH_LOCAL does.
typedef enum {
    WEFT_FLUSH_LOCAL, // the origin's buffers are free
    WEFT_FLUSH,       // the accesses have happened, and any lock has been granted
    WEFT_DRAIN,       // also, nothing at all is left on the way
    WEFT_UNLOCK,      // WEFT_FLUSH, and then target->lock is released
    WEFT_COMPLETE,    // after the accesses, the target's `completions` goes up
} weft_ending;

typedef struct {
    weft_module module;
    // Its accesses are loads and stores at target->memory, which the engine may make by itself.
    bool mapped;
    // False if it cannot serve this target.
    bool (*open)(weft_target *target);
    void (*access)(weft_target *target, const weft_access *access);
    // Takes target->lock. It may return sooner, if it holds later accesses back.
    void (*lock)(weft_target *target);
    // The two halves of an ending, so that many targets can take one round trip. The second is
    // optional, and sets target->refused if the target has refused an access.
    void (*end)(weft_target *target, weft_ending ending);
    void (*wait)(weft_target *target);
    // Optional. Takes a frame from the same module at that rank, even if it is not in use here.
    void (*hear)(weft_target *other, const weft_frame *frame, const void *payload);
    // Optional. The window is going: frees what the module keeps for a target, if anything.
    void (*forget)(weft_target *target);
    // Optional. Without waiting, holds all later accesses, locks and endings back until the target
    // has reached the window's gate (engine/rma/fence.h). Otherwise the engine waits for that.
    void (*hold)(weft_target *target);
} weft_rma;

extern weft_slot weft_rma_slot;

struct weft_target {
    // How many bytes at `memory` may be accessed with no further thought. Zero unless the module
    // is a mapped one and the epoch has granted access.
    uint64_t reach;
    char *memory;
    int64_t unit, bytes;     // `unit` is zero while the two are unknown
    weft_exposure *exposure; // NULL until found
    weft_channel *channel;

    uint64_t offset; // of `memory` in the host's file, if it was mapped for this target
    weft_window *window;
    int rank;
    const weft_rma *module; // NULL until first used
    bool stale;             // it must be chosen again
    bool busy;              // a thread is changing the module
    bool locking;           // a thread is taking the lock, or waiting at the gate
    bool refused;           // an access was out of range, and nobody has been told yet
    int users;              // threads inside the module
    bool engaged;           // it is in the present epoch
    int posts_due;          // that have yet to come from it
    weft_lock_kind lock;    // held, or at least asked for
    uint64_t gate;          // the latest that accesses have been held back for,
    uint64_t gate_seen;     // and the latest that it has been seen to reach
    weft_list in_used, in_engaged;
    // The modules' own: what this process has asked of that rank, and what it does for it.
    struct weft_pending_operations *pending;
    struct weft_target_state *served;
    struct weft_keys *keys;
    struct weft_bundle *bundle;
};

// Tags on the window's communicator. Modules may use those from WEFT_TAG_RMA up.
enum { WEFT_TAG_POST, WEFT_TAG_RMA };
