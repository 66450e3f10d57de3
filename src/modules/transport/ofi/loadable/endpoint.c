#include "modules/transport/ofi/loadable/endpoint.h"

#include <rdma/fi_errno.h>

#include "modules/transport/net/burst.h"

enum {
    WINDOW = 32, // operations posted for one peer, which bounds what its provider must buffer
    COMPLETIONS = 16,
    HELPER_ROUNDS = 64,
    BUSY_TICK = WEFT_MILLISECOND,
    IDLE_TICK = 50 * WEFT_MILLISECOND,
    GRACE = 20, // idle ticks after an error, in which the launcher may say why a peer has gone
};

static weft_network network;
static weft_list stalled = WEFT_LIST_EMPTY(stalled);
static unsigned posted;
static weft_ofi_peer *failed; // the first to have
static weft_timer prompt, ticker;

static weft_looks looks;

weft_ofi_peer *weft_ofi_find(int peer) {
    return weft_net_peer(&network, peer);
}

weft_ofi_peer *weft_ofi_add(int number) {
    weft_ofi_peer *peer = weft_net_add_peer(&network, number, sizeof *peer);
    peer->address = FI_ADDR_NOTAVAIL;
    weft_list_init(&peer->unposted);
    weft_list_init(&peer->stalled);
    weft_packets_prepare(peer, number);
    return peer;
}

int weft_ofi_learn(weft_ofi_peer *peer, const void *published, size_t bytes) {
    if (peer->address != FI_ADDR_NOTAVAIL)
        return WEFT_OK;
    weft_ofi_address address = {0};
    memcpy(&address, published, WEFT_MIN(bytes, sizeof address));
    memcpy(peer->host, address.host, sizeof peer->host - 1);
    const char *provider = weft_provider.address.provider;
    if (memcmp(address.provider, provider, sizeof address.provider) != 0)
        return weft_fail(WEFT_ERR_OTHER,
                         "ofi: host %s uses the provider %.*s, and host %s uses %s; name one that "
                         "all hosts have in FI_PROVIDER",
                         peer->host, (int)sizeof address.provider, address.provider, weft_self.host,
                         provider);
    if (fi_av_insert(weft_provider.vector, address.name, 1, &peer->address, 0, NULL) != 1)
        return weft_fail(WEFT_ERR_OTHER, "ofi: the provider %s refuses an address on host %s",
                         provider, peer->host);
    return WEFT_OK;
}

static void note_failure(weft_ofi_peer *peer, int error) {
    peer->error = peer->error ? peer->error : error;
    failed = failed ? failed : peer;
}

void weft_ofi_flush(weft_ofi_peer *peer) {
    weft_list_each (node, &peer->unposted) {
        weft_ofi_operation *operation = WEFT_CONTAINER(node, weft_ofi_operation, node);
        if (peer->error || peer->posted == WINDOW || posted == weft_provider.info->tx_attr->size)
            break;
        ssize_t result = operation->post(operation);
        if (result && result != -FI_EAGAIN)
            note_failure(peer, (int)-result);
        if (result)
            break;
        weft_list_move(node, NULL);
        peer->posted++;
        posted++;
    }
    if (weft_list_empty(&peer->unposted) != weft_list_empty(&peer->stalled))
        weft_list_move(&peer->stalled, weft_list_empty(&peer->unposted) ? NULL : &stalled);
}

// A receive that fails has met a stranger's message, or one whose sender will hear of it.
static void complete(weft_ofi_operation *operation, size_t bytes, int error) {
    weft_ofi_peer *peer = operation->peer;
    if (peer) {
        peer->posted--;
        posted--;
    }
    if (peer && error)
        note_failure(peer, error);
    else
        operation->complete(operation, bytes);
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
    weft_list_each (node, &stalled)
        weft_ofi_flush(WEFT_CONTAINER(node, weft_ofi_peer, stalled));
    return any;
}

void weft_ofi_attend(void) {
    weft_timer_renew(&prompt, BUSY_TICK);
}

static bool poll_endpoint(void) {
    uint64_t now = weft_now();
    if (!weft_looks_due(&looks, now))
        return false;
    weft_net_lock();
    bool moved = weft_ofi_advance();
    moved |= weft_packets_deliver();
    moved |= weft_reads_deliver();
    weft_net_unlock();
    if (moved)
        looks.traffic = now;
    return moved;
}

static void help(void) {
    int rounds = 0;
    while (rounds < HELPER_ROUNDS && weft_ofi_advance())
        rounds++;
    if (rounds)
        weft_progress_interrupt();
    if (rounds || posted || !weft_list_empty(&stalled) || weft_reads_are_invited())
        weft_ofi_attend();
}

// At the end of a job, a peer that fails has probably left.
static void on_tick(void) {
    help();
    if (failed && !weft_leaving && ++failed->grace == GRACE)
        weft_panic("rank %d on host %s has died, or the network to it has failed (ofi: %s)",
                   failed->stream.peer, failed->host, fi_strerror(failed->error));
    weft_timer_arm(&ticker, IDLE_TICK);
}

// A peer whose first packet is still on its way has no address yet.
static void beat(void *state) {
    weft_ofi_peer *peer = state;
    if (peer->address == FI_ADDR_NOTAVAIL)
        return;
    if (++peer->silence > WEFT_NET_PATIENCE)
        weft_net_silent(peer->stream.peer, peer->host,
                        "it has died or been stopped, or the network to it has failed");
    if (peer->silence > 1) {
        weft_packets_ask(peer);
        weft_ofi_attend();
    }
}

static void release(void *peer) {
    weft_packets_release(peer);
}

static void finish(void) {
    weft_timer_close(&prompt);
    weft_timer_close(&ticker);
    weft_provider_close_endpoint();
    weft_reads_stop();
    weft_packets_stop();
    weft_provider_close();
    weft_poller_remove(poll_endpoint);
}

static int start(void) {
    WEFT_TRY(weft_provider_open());
    WEFT_TRY(weft_packets_start());
    WEFT_TRY(weft_timer_open(&prompt, help));
    WEFT_TRY(weft_timer_open(&ticker, on_tick));
    weft_timer_arm(&ticker, IDLE_TICK);
    weft_poller_add(poll_endpoint);
    weft_progress_sleep_lightly();
    return WEFT_OK;
}

static weft_network network = {.start = start, .stop = finish, .beat = beat, .release = release};

static void stop(void) {
    weft_net_stop(&network);
}

static int listen_once(void *address, size_t *bytes) {
    WEFT_TRY(weft_net_listen(&network));
    *bytes = weft_provider.address_bytes;
    memcpy(address, &weft_provider.address, *bytes);
    return WEFT_OK;
}

static int open_link(int number, const void *address, size_t bytes, weft_link **link) {
    weft_net_lock();
    weft_ofi_peer *peer = weft_ofi_find(number);
    peer = peer ? peer : weft_ofi_add(number);
    int failure = weft_ofi_learn(peer, address, bytes);
    weft_net_unlock();
    if (link)
        *link = &peer->link;
    return failure;
}

const weft_ofi_calls weft_ofi_loaded = {.transport = {.listen = listen_once,
                                                      .open = open_link,

                                                      .stop = stop,
                                                      .adapters = weft_provider_adapters},
                                        .expose = weft_reads_expose,
                                        .copy = weft_reads_begin};
