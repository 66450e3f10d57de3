// Memory is registered for one transfer, or window, at a time. Providers for which that is slow
// keep a cache of registrations, and watch for the memory's being unmapped.
#include <rdma/fi_rma.h>

#include "modules/transport/ofi/loadable/endpoint.h"

// Each piece that completes is a sign of the peer's life.
enum { LONGEST_PIECE = 4 << 20, PIECES_AT_ONCE = 4 };

typedef struct {
    weft_region region;
    weft_list node;
    struct fid_mr *registration;
} exposure;

typedef struct {
    weft_ofi_operation operation;
    struct transfer *whole;
    size_t offset, bytes;
} piece;

typedef struct transfer {
    weft_list node;
    weft_ofi_copy copy;
    struct fid_mr *registration;
    size_t asked, missing;
    piece pieces[PIECES_AT_ONCE];
} transfer;

static weft_list exposures = WEFT_LIST_EMPTY(exposures);
static weft_list moving = WEFT_LIST_EMPTY(moving), finished = WEFT_LIST_EMPTY(finished);

static void drop_exposure(exposure *exposed) {
    weft_provider_deregister(exposed->registration);
    weft_list_remove(&exposed->node);
    free(exposed);
}

static void close_region(weft_region *region) {
    weft_net_lock();
    drop_exposure(WEFT_CONTAINER(region, exposure, region));
    weft_net_unlock();
}

weft_region *weft_reads_expose(const void *base, size_t bytes, bool writable) {
    uint64_t access = FI_REMOTE_READ | (writable ? FI_REMOTE_WRITE : 0);
    struct fid_mr *registration;
    exposure *exposed = NULL;
    weft_net_lock();
    if (!weft_provider_register(base, bytes, access, &registration)) {
        bool virtual = weft_provider.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
        exposed = weft_alloc(sizeof *exposed);
        *exposed = (exposure){
            .region = {virtual ? (uintptr_t)base : 0, fi_mr_key(registration), close_region},
            .registration = registration};
        weft_list_append(&exposures, &exposed->node);
    }
    weft_net_unlock();
    return exposed ? &exposed->region : NULL;
}

bool weft_reads_are_invited(void) {
    return !weft_list_empty(&exposures);
}

// Unless asked, a provider may report a write before the target can see it.
static ssize_t post_piece(weft_ofi_operation *operation) {
    const piece *part = WEFT_CONTAINER(operation, piece, operation);
    const weft_ofi_copy *copy = &part->whole->copy;
    void *descriptor = weft_provider_descriptor(part->whole->registration);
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
    operation->peer->silence = 0;
    part->whole->missing -= part->bytes;
    if (part->whole->missing)
        ask_for_more(part);
    else
        weft_list_move(&part->whole->node, &finished);
}

bool weft_reads_begin(const weft_ofi_copy *copy) {
    struct fid_mr *registration;
    weft_net_lock();
    bool registered = !weft_provider_register(copy->local, copy->bytes,
                                              copy->write ? FI_WRITE : FI_READ, &registration);
    if (registered) {
        transfer *whole = weft_alloc(sizeof *whole);
        *whole = (transfer){.copy = *copy, .registration = registration, .missing = copy->bytes};
        weft_list_append(&moving, &whole->node);
        for (piece *part = whole->pieces; part < whole->pieces + PIECES_AT_ONCE; part++) {
            part->operation.peer = weft_ofi_find(copy->peer);
            part->operation.post = post_piece;
            part->operation.complete = on_moved;
            part->whole = whole;
            ask_for_more(part);
        }
        weft_ofi_attend();
    }
    weft_net_unlock();
    return registered;
}

static void drop_transfer(transfer *whole) {
    weft_provider_deregister(whole->registration);
    weft_list_remove(&whole->node);
    free(whole);
}

bool weft_reads_deliver(void) {
    bool any = !weft_list_empty(&finished);
    while (!weft_list_empty(&finished)) {
        transfer *whole = WEFT_CONTAINER(finished.next, transfer, node);
        weft_ofi_copy copy = whole->copy;
        drop_transfer(whole);
        weft_net_unlock();
        copy.done(copy.request);
        weft_net_lock();
    }
    return any;
}

void weft_reads_stop(void) {
    weft_list_each (node, &exposures)
        drop_exposure(WEFT_CONTAINER(node, exposure, node));
    weft_list_each (node, &moving)
        drop_transfer(WEFT_CONTAINER(node, transfer, node));
    weft_list_each (node, &finished)
        drop_transfer(WEFT_CONTAINER(node, transfer, node));
}
