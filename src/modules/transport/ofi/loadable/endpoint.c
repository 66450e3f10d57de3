#include "modules/transport/ofi/loadable/endpoint.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/stack.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/timers.h"

enum {
    WINDOW = 32, // operations posted for one peer, which bounds what its provider must buffer
    COMPLETIONS = 16,
    HELPER_ROUNDS = 64,
};

static void on_stalled(weft_list *member) {
    weft_ofi_flush(WEFT_CONTAINER(member, weft_ofi_peer, stalled));
}

// At the end of a job, a peer that fails has probably left.
static void on_failed(weft_list *member) {
    const weft_ofi_peer *peer = WEFT_CONTAINER(member, weft_ofi_peer, failed);
    if (!weft_leaving && !weft_parked && !weft_provider.on_trial)
        weft_panic("rank %d on host %s has died, or the network to it has failed (ofi: %s)",
                   peer->contact.peer, peer->contact.address.host, fi_strerror(peer->error));
}

static weft_timers stalled = {.on_tick = on_stalled};

// The launcher has a second in which to say why a peer has gone.
static weft_timers failed = {.on_tick = on_failed, .period = WEFT_SECOND};

int weft_ofi_learn(weft_ofi_peer *peer, const void *published, size_t bytes) {
    if (peer->address != FI_ADDR_NOTAVAIL)
        return WEFT_OK;
    weft_ofi_address address = {0};
    memcpy(&address, published, WEFT_MIN(bytes, sizeof address));
    weft_addresses *witness = &peer->contact.address;
    witness->witness = address.witness;
    witness->count = WEFT_MIN(address.ip_count, (uint16_t)WEFT_OFI_IPS);
    memcpy(witness->ips, address.ips, sizeof address.ips);
    weft_address_rank(witness, peer->contact.peer);
    char *host = memcpy(witness->host, address.host, sizeof address.host - 1);
    const char *provider = weft_provider.address.provider;
    if (memcmp(address.provider, provider, sizeof address.provider) != 0)
        return weft_fail(WEFT_ERR_OTHER,
                         "ofi: host %s uses the provider %.*s, and host %s uses %s; name one that "
                         "all hosts have in FI_PROVIDER",
                         host, (int)sizeof address.provider, address.provider, weft_self.host,
                         provider);
    if (fi_av_insert(weft_provider.vector, address.name, 1, &peer->address, 0, NULL) != 1)
        return weft_fail(WEFT_ERR_OTHER, "ofi: the provider %s refuses an address on host %s",
                         provider, host);
    return WEFT_OK;
}

static void note_failure(weft_ofi_peer *peer, int error) {
    peer->error = peer->error ? peer->error : error;
    weft_timers_add(&failed, &peer->failed);
}

void weft_ofi_flush(weft_ofi_peer *peer) {
    weft_list_each (node, &peer->unposted) {
        weft_ofi_operation *operation = WEFT_CONTAINER(node, weft_ofi_operation, node);
        if (peer->error || peer->posted == WINDOW ||
            weft_provider.posted == weft_provider.info->tx_attr->size)
            break;
        ssize_t result = operation->post(operation);
        if (result && result != -FI_EAGAIN)
            note_failure(peer, (int)-result);
        if (result)
            break;
        weft_list_move(node, NULL);
        peer->posted++;
        weft_provider.posted++;
    }
    if (weft_list_empty(&peer->unposted))
        weft_timers_remove(&stalled, &peer->stalled);
    else
        weft_timers_add(&stalled, &peer->stalled);
}

static weft_list retired = WEFT_LIST_EMPTY(retired); // closed peers, with operations still posted

static void free_if_idle(weft_ofi_peer *peer) {
    if (peer->posted)
        return;
    if (peer->address != FI_ADDR_NOTAVAIL)
        fi_av_remove(weft_provider.vector, &peer->address, 1, 0);
    weft_list_remove(&peer->retired);
    free(peer);
}

// A receive that fails has met a stranger's message, or one whose sender will hear of it.
static void complete(weft_ofi_operation *operation, size_t bytes, int error) {
    weft_ofi_peer *peer = operation->peer;
    if (peer) {
        peer->posted--;
        weft_provider.posted--;
    }
    if (peer && peer->retired.next) {
        weft_packets_drop(operation);
        free_if_idle(peer);
    } else if (peer && error) {
        note_failure(peer, error);
    } else {
        operation->complete(operation, bytes);
    }
}

static bool take_completions(void) {
    struct fi_cq_msg_entry entries[COMPLETIONS];
    ssize_t count = fi_cq_read(weft_provider.queue, entries, COMPLETIONS);
    for (ssize_t i = 0; i < count; i++)
        complete(entries[i].op_context, entries[i].len, 0);
    if (count == -FI_EAVAIL) {
        struct fi_cq_err_entry entry = {0};
        if (fi_cq_readerr(weft_provider.queue, &entry, 0) == 1 && entry.op_context)
            complete(entry.op_context, 0, entry.err ? abs(entry.err) : FI_EOTHER);
        return true;
    }
    if (count < 0 && count != -FI_EAGAIN && count != -FI_EINTR)
        weft_panic("ofi cannot read its queue: %s", fi_strerror((int)-count));
    return count > 0;
}

bool weft_ofi_advance(void) {
    bool any = take_completions();
    weft_packets_repost();
    weft_timers_fire(&stalled);
    return any;
}

static void help(weft_list *member) {
    (void)member;
    int rounds = 0;
    while (rounds < HELPER_ROUNDS && weft_ofi_advance())
        rounds++;
    if (rounds)
        weft_progress_interrupt();
    if (rounds || weft_provider.posted || weft_provider.exposures || weft_timers_count(&stalled))
        weft_ofi_attend();
}

void weft_ofi_attend(void) {
    static weft_timers helping = {help, .period = WEFT_MILLISECOND,
                                  .longest = 50 * WEFT_MILLISECOND};
    static weft_list member;
    weft_timers_remove(&helping, &member);
    weft_timers_add(&helping, &member);
}

static bool look(bool lively) {
    (void)lively;
    WEFT_HOLD(&weft_net_mutex);
    bool moved = weft_ofi_advance();
    moved |= weft_reads_deliver();
    return moved;
}

// A peer whose first packet is still on its way has no address yet.
static void beat(void *contact) {
    weft_ofi_peer *peer = contact;
    if (weft_provider.on_trial || peer->address == FI_ADDR_NOTAVAIL || !weft_net_doubts(contact))
        return;
    if (!peer->packets) // questions need not pile up for a peer that is stopped
        weft_packets_ask(peer);
    weft_ofi_attend();
}

static void release(void *contact) {
    weft_reassembly_close(&((weft_ofi_peer *)contact)->reassembly);
}

// Only a move closes a peer of this transport, and a job that can move makes no RMA reads. So all
// of the peer's operations are packets.
static void retire(void *contact) {
    weft_ofi_peer *peer = contact;
    release(peer);
    weft_timers_remove(&stalled, &peer->stalled);
    weft_timers_remove(&failed, &peer->failed);
    weft_list_each_of (weft_ofi_operation, operation, &peer->unposted, node)
        weft_packets_drop(operation);
    weft_list_append(&retired, &peer->retired);
    free_if_idle(peer);
}

static _Atomic bool is_open;

static void stop(void) {
    weft_provider_close();
    is_open = false;
    weft_list_each_of (weft_ofi_peer, peer, &retired, retired)
        free(peer);
    weft_list_init(&retired);
}

static int start(void) {
    weft_addresses witness;
    WEFT_TRY(weft_witness_listen(&witness));
    weft_provider.address.witness = witness.witness;
    weft_ofi_network.wanted = 1;
    weft_ofi_attend();
    return WEFT_OK;
}

weft_network weft_ofi_network = {
    .start = start,
    .stop = stop,
    .look = look,
    .contact_bytes = sizeof(weft_ofi_peer),
    .prepare = weft_packets_prepare,
    .beat = beat,
    .release = release,
    .retire = retire,
};

// Opening. Its mutex comes before weft_net_mutex.

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static char *preload_failure; // what the latest preload has left for `listen` to say

static void forget_preload_failure(void) {
    free(preload_failure);
    preload_failure = NULL;
}

static int open_once(bool on_trial, const char *wanted) {
    if (!is_open)
        WEFT_TRY(weft_provider_open(on_trial, wanted));
    is_open = true;
    return WEFT_OK;
}

// A job that can move might be frozen meanwhile.
static void preload(void) {
    WEFT_HOLD(&opening);
    forget_preload_failure();
    if (!weft_leaving && !weft_job_can_move() && open_once(false, NULL))
        preload_failure = weft_copy_text(weft_error_text());
}

int weft_ofi_open(bool on_trial, const char *wanted) {
    WEFT_HOLD(&opening);
    if (preload_failure)
        return weft_fail(WEFT_ERR_SYSTEM, "%s", preload_failure);
    return open_once(on_trial, wanted);
}

static int count_adapters(void) {
    WEFT_HOLD(&opening);
    return weft_provider_adapters();
}

// The network has stopped, or never started.
static void close_unstarted(void) {
    WEFT_HOLD(&opening);
    forget_preload_failure();
    if (is_open)
        stop();
}

int weft_ofi_publish(void *address, size_t *bytes) {
    WEFT_TRY(weft_net_listen(&weft_ofi_network));
    *bytes = weft_provider.address_bytes;
    memcpy(address, &weft_provider.address, *bytes);
    return WEFT_OK;
}

static int listen_once(void *address, size_t *bytes) {
    WEFT_TRY(weft_ofi_open(false, NULL));
    weft_progress_sleep_lightly();
    return weft_ofi_publish(address, bytes);
}

static int open_link(int number, const void *address, size_t bytes, weft_link **link) {
    pthread_mutex_lock(&weft_net_mutex);
    weft_ofi_peer *peer = weft_net_contact(&weft_ofi_network, number, NULL);
    int failure = weft_ofi_learn(peer, address, bytes);
    pthread_mutex_unlock(&weft_net_mutex);
    if (link)
        *link = &peer->contact.link;
    return failure;
}

static void close_peer(int peer) {
    weft_net_close_peer(&weft_ofi_network, peer);
}

const weft_ofi_calls weft_ofi_loaded = {.transport = {.listen = listen_once,
                                                      .open = open_link,
                                                      .stop = close_unstarted,
                                                      .adapters = count_adapters,
                                                      .close_peer = close_peer,
                                                      .preload = preload,
                                                      .trial = &weft_ofi_trial},
                                        .expose = weft_reads_expose,
                                        .copy = weft_reads_begin};
