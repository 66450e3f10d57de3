// Long puts and gets as writes and reads of the target's memory, by libfabric's RMA. The target's
// program takes no part in them. Everything else is left to `messages`: synchronisation,
// accumulates, short or scattered accesses, and those that must wait behind a lock.
//
// An origin asks for the window's key at its first long access, and does not wait for the answer.
// Only then does the target register its memory, once for all origins.

#include <stdlib.h>

#include "base/base.h"
#include "datatype/type.h"
#include "engine/channel/filter.h"
#include "engine/channel/frame.h"
#include "engine/channel/switch.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/p2p/transfer.h"
#include "engine/rma/epoch.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "modules/rma/bundle.h"
#include "modules/rma/wire.h"
#include "modules/transport/ofi/ofi.h"

enum { REMINDER_NS = 1000000 };

// The answer. The question has no payload.
typedef struct {
    uint64_t address, key;
    int64_t bytes, unit;
} grant;

typedef struct weft_keys {
    bool asking;
    uint64_t asked_at;
    grant granted;       // no bytes until the first answer
    int copies;          // under way
    weft_region *region; // of this process's own memory
} keys;

extern const weft_rma weft_rma_rdma;

static keys *keys_of(weft_target *target) {
    return target->keys ? target->keys : (target->keys = weft_alloc_zero(1, sizeof(keys)));
}

static void tell(weft_target *target, const grant *granted) {
    int position = weft_module_position(&weft_rma_slot, &weft_rma_rdma.module);
    weft_rma_post(target, (weft_rma_detail){{WEFT_RMA_ASIDE, position, 0}}, 0, granted,
                  granted ? sizeof *granted : 0, NULL);
    weft_bundle_send(target);
}

// The asker's channel was on ofi, so this process has listened on it. If the provider refuses the
// memory, there is no answer.
static void grant_access(weft_target *origin) {
    weft_window *window = origin->window;
    if (!weft_ofi)
        weft_rma_malformed(origin, "it asks for a key, and this rank does not use ofi");
    keys *own = keys_of(weft_target_of(window, window->rank));
    if (!own->region && window->bytes)
        own->region = weft_ofi->expose(window->base, (size_t)window->bytes, true);
    if (own->region)
        tell(origin, &(grant){own->region->address, own->region->key, window->bytes, window->unit});
}

static void hear(weft_target *other, const weft_frame *frame, const void *payload) {
    if (!frame->bytes) {
        grant_access(other);
        return;
    }
    const grant *granted = payload;
    if (frame->bytes != sizeof *granted || !other->keys || !other->keys->asking)
        weft_rma_malformed(other, "no key is due");
    // Bounds that are known may be those of memory that this process has mapped.
    if (other->unit && (granted->bytes != other->bytes || granted->unit != other->unit))
        weft_rma_malformed(other, "a key is for other memory than the window's");
    other->keys->asking = false;
    other->keys->granted = *granted;
    other->bytes = granted->bytes;
    other->unit = granted->unit;
}

static bool on_ofi(weft_channel *channel) {
    if (!channel->links)
        weft_channel_connect(channel);
    return channel->stack.transport == &weft_transport_ofi;
}

static bool open_target(weft_target *target) {
    return target->window->flavour != WEFT_WINDOW_DYNAMIC && on_ofi(target->channel) &&
           keys_of(target) && weft_rma_open(target);
}

// A provider without hardware copies only when the target polls, and a target that waits sees no
// sign of that, and would fall asleep. So while copies go on, the question is repeated.
static void ask(weft_target *target) {
    keys *own = target->keys;
    if (own->asking || (own->granted.bytes && weft_now() - own->asked_at < REMINDER_NS))
        return;
    own->asking = true;
    own->asked_at = weft_now();
    tell(target, NULL);
}

static void copied(weft_request *moving) {
    ((keys *)moving->state)->copies--;
    weft_request_step(moving);
}

static bool copy(weft_target *target, const weft_access *access) {
    keys *own = target->keys;
    bool put = access->origin.bytes;
    const weft_data *here = put ? &access->origin : &access->result;
    if (access->op || access->bytes <= WEFT_RMA_PIECE || here->type ||
        access->type != &weft_types[WEFT_BYTE] || !on_ofi(target->channel) ||
        weft_channel_filters(target->channel, access->bytes))
        return false;
    ask(target);
    if (!own->granted.bytes || !access->checked)
        return false;
    // Outside a lock only a gate can be in the way, and that soon opens.
    if (!weft_rma_admitted(target) && !weft_epoch_is_passive(target->window->epoch)) {
        weft_rma_end(target, WEFT_DRAIN);
        weft_rma_wait(target);
    }
    if (!weft_rma_admitted(target))
        return false;
    weft_request *moving = weft_request_create(&weft_plain_class, NULL);
    moving->state = own;
    moving->bytes = access->bytes;
    own->copies++;
    weft_ofi_copy order = {.peer = target->channel->peer,
                           .write = put,
                           .local = here->base,
                           .bytes = access->bytes,
                           .address = own->granted.address + access->offset,
                           .key = own->granted.key,
                           .request = moving,
                           .done = copied};
    if (!weft_ofi->copy(&order)) {
        copied(moving);
        weft_request_release(moving);
        return false;
    }
    put ? weft_target_count_write(target, access->bytes)
        : weft_target_count_read(target, access->bytes);
    weft_rma_track(target, access, moving);
    return true;
}

static void access_target(weft_target *target, const weft_access *access) {
    if (!copy(target, access))
        weft_rma_access(target, access);
}

// The target cannot see copies, so what lets others at its memory must wait for them here.
static void end_accesses(weft_target *target, weft_ending ending) {
    if (ending == WEFT_UNLOCK || ending == WEFT_COMPLETE)
        WEFT_WAIT_UNTIL(!target->keys->copies);
    weft_rma_end(target, ending);
}

static void forget_target(weft_target *target) {
    if (target->keys && target->keys->region)
        target->keys->region->close(target->keys->region);
    free(target->keys);
}

const weft_rma weft_rma_rdma = {
    .module = {.name = "rdma",
               .summary = "Has the network write and read the target's memory, over ofi",
               .needs = WEFT_STATIONARY},
    .open = open_target,
    .access = access_target,
    .lock = weft_rma_lock,
    .end = end_accesses,
    .wait = weft_rma_wait,
    .hear = hear,
    .forget = forget_target,
    .hold = weft_rma_hold};
