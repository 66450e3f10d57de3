// Memory is registered for one transfer, or window, at a time. Providers for which that is slow
// keep a cache of registrations, and watch for the memory's being unmapped.
#include <fcntl.h>
#include <pthread.h>
#include <rdma/fi_rma.h>

#include "base/base.h"
#include "base/list.h"
#include "engine/p2p/transfer.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/ofi/loadable/endpoint.h"
#include "modules/transport/ofi/ofi.h"

// Each piece that completes is a sign of the peer's life.
enum { LONGEST_PIECE = 4 << 20, PIECES_AT_ONCE = 4 };

typedef struct {
    weft_registration registration;
    weft_region region;
} exposure;

typedef struct {
    weft_ofi_operation operation;
    struct transfer *whole;
    size_t offset, bytes;
} piece;

typedef struct transfer {
    weft_registration registration;
    weft_list member; // of `finished`
    weft_ofi_copy copy;
    size_t asked, missing;
    piece pieces[PIECES_AT_ONCE];
} transfer;

static weft_timers finished;

static void close_region(weft_region *region) {
    WEFT_HOLD(&weft_net_mutex);
    weft_provider_release(&WEFT_CONTAINER(region, exposure, region)->registration);
    weft_provider.exposures--;
}

weft_region *weft_reads_expose(const void *base, size_t bytes, bool writable) {
    uint64_t access = FI_REMOTE_READ | (writable ? FI_REMOTE_WRITE : 0);
    exposure *exposed = weft_alloc(sizeof *exposed);
    WEFT_HOLD(&weft_net_mutex);
    int failure = weft_provider_register(&exposed->registration, base, bytes, access);
    if (!failure) {
        bool virtual = weft_provider.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
        uint64_t key = fi_mr_key(exposed->registration.region);
        exposed->region = (weft_region){virtual ? (uintptr_t)base : 0, key, close_region};
        weft_provider.exposures++;
    }
    return failure ? NULL : &exposed->region;
}

// Unless asked, a provider may report a write before the target can see it.
static ssize_t post_piece(weft_ofi_operation *operation) {
    const piece *part = WEFT_CONTAINER(operation, piece, operation);
    const weft_ofi_copy *copy = &part->whole->copy;
    void *descriptor = part->whole->registration.descriptor;
    struct iovec local = {copy->local + part->offset, part->bytes};
    struct fi_rma_iov remote = {copy->address + part->offset, part->bytes, copy->key};
    if (!copy->write)
        return fi_read(weft_provider.endpoint, local.iov_base, local.iov_len, descriptor,
                       operation->peer->address, remote.addr, remote.key, &operation->context);
    struct fi_msg_rma write = {.msg_iov = &local,
                               .desc = &descriptor,
                               .iov_count = 1,
                               .addr = operation->peer->address,
                               .rma_iov = &remote,
                               .rma_iov_count = 1,
                               .context = &operation->context};
    return fi_writemsg(weft_provider.endpoint, &write, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static void ask_for_more(piece *part) {
    transfer *whole = part->whole;
    size_t most = WEFT_MIN((size_t)LONGEST_PIECE, weft_provider.info->ep_attr->max_msg_size);
    part->offset = whole->asked;
    part->bytes = WEFT_MIN(most, whole->copy.bytes - whole->asked);
    whole->asked += part->bytes;
    if (!part->bytes)
        return;
    weft_list_append(&part->operation.peer->unposted, &part->operation.node);
    weft_ofi_flush(part->operation.peer);
}

static void on_moved(weft_ofi_operation *operation, size_t bytes) {
    (void)bytes;
    piece *part = WEFT_CONTAINER(operation, piece, operation);
    operation->peer->contact.silence = 0;
    part->whole->missing -= part->bytes;
    if (part->whole->missing)
        ask_for_more(part);
    else
        weft_timers_add(&finished, &part->whole->member);
}

bool weft_reads_begin(const weft_ofi_copy *copy) {
    transfer *whole = weft_alloc(sizeof *whole);
    *whole = (transfer){.copy = *copy, .missing = copy->bytes};
    WEFT_HOLD(&weft_net_mutex);
    int failure = weft_provider_register(&whole->registration, copy->local, copy->bytes,
                                         copy->write ? FI_WRITE : FI_READ);
    for (int i = 0; !failure && i < PIECES_AT_ONCE; i++) {
        whole->pieces[i] =
            (piece){.operation = {.peer = weft_net_find(&weft_ofi_network, copy->peer),
                                  .post = post_piece,
                                  .complete = on_moved},
                    .whole = whole};
        ask_for_more(&whole->pieces[i]);
    }
    weft_ofi_attend();
    return !failure;
}

bool weft_reads_deliver(void) {
    bool any = weft_timers_count(&finished);
    while (weft_timers_count(&finished)) {
        transfer *whole = WEFT_CONTAINER(finished.members.next, transfer, member);
        weft_ofi_copy copy = whole->copy;
        weft_timers_remove(&finished, &whole->member);
        weft_provider_release(&whole->registration);
        pthread_mutex_unlock(&weft_net_mutex);
        copy.done(copy.request);
        pthread_mutex_lock(&weft_net_mutex);
    }
    return any;
}
