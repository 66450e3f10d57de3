#include "modules/transport/net/net.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "base/setting.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/pulse.h"
#include "modules/transport/net/reassembly.h"
#include "modules/transport/net/wire.h"

enum { LIVELY = 200 * WEFT_MICROSECOND, BETWEEN_LOOKS = 4 * WEFT_MICROSECOND };
enum { DEFAULT_TIMEOUT = 30 };

// The kernel probes an idle connection at most once a second, and one probe may be lost.
static const double shortest_timeout = 3, longest_timeout = 100000;

weft_watch weft_net_service = {.descriptor = -1};
pthread_mutex_t weft_net_mutex = PTHREAD_MUTEX_INITIALIZER;

static double timeout = DEFAULT_TIMEOUT;
static weft_list networks = WEFT_LIST_EMPTY(networks); // those that listen
static _Thread_local bool polling;

void weft_watches_add(int set, weft_watch *watch) {
    struct epoll_event event = {.events = watch->events, .data.ptr = watch};
    if (epoll_ctl(set, EPOLL_CTL_ADD, watch->descriptor, &event) &&
        (errno != EEXIST || epoll_ctl(set, EPOLL_CTL_MOD, watch->descriptor, &event)))
        weft_panic("cannot watch a socket: %m");
}

bool weft_watches_serve(int set) {
    struct epoll_event event;
    if (epoll_wait(set, &event, 1, 0) != 1)
        return false;
    weft_watch *watch = event.data.ptr;
    watch->ready(watch);
    return true;
}

bool weft_net_serve(void) {
    WEFT_HOLD(&weft_net_mutex);
    return weft_watches_serve(weft_net_service.descriptor);
}

static void on_service(weft_watch *watch) {
    (void)watch;
    weft_net_serve();
}

void weft_net_wake(void) {
    if (!polling)
        weft_progress_interrupt();
}

static bool look_if_due(weft_network *network) {
    if (!atomic_load_explicit(&network->wanted, memory_order_relaxed))
        return false;
    uint64_t now = weft_now();
    bool lively = now < WEFT_MAX(network->traffic, weft_burst_latest) + LIVELY;
    if (!lively && now < network->looked + BETWEEN_LOOKS)
        return false;
    network->looked = now;
    if (!network->look(lively))
        return false;
    network->traffic = now;
    return true;
}

static bool poll_networks(void) {
    polling = true;
    bool wrote = weft_burst_flush(), heard = false;
    weft_list_each_of (weft_network, network, &networks, member)
        heard |= look_if_due(network);
    heard |= weft_reassemblies_deliver();
    if (heard)
        weft_burst_flush(); // of the frames that were sent in answer
    return wrote || heard;
}

static void beat(weft_list *member) {
    weft_contact *contact = WEFT_CONTAINER(member, weft_contact, member);
    if (!weft_parked)
        contact->network->beat(contact);
}

static weft_timers heartbeat = {.on_tick = beat};

uint64_t weft_net_beat(void) {
    return heartbeat.period;
}

double weft_net_timeout(void) {
    return timeout != 0 ? timeout : DEFAULT_TIMEOUT;
}

static int start_service(void) {
    WEFT_TRY(weft_setting_number("WEFT_TIMEOUT", &timeout));
    if (timeout != 0 && (timeout < shortest_timeout || timeout > longest_timeout))
        return weft_fail(WEFT_ERR_INPUT,
                         "WEFT_TIMEOUT: give from %g to %g seconds, or 0 to wait for ever",
                         shortest_timeout, longest_timeout);
    heartbeat.period = (uint64_t)(timeout * WEFT_SECOND / (WEFT_NET_PATIENCE + 1));
    weft_net_service = (weft_watch){epoll_create1(EPOLL_CLOEXEC), EPOLLIN, on_service};
    if (weft_net_service.descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make an epoll set: %m");
    weft_poller_add(poll_networks);
    WEFT_TRY(weft_helper_watch(&weft_net_service));
    return weft_timers_start();
}

static int start_network(weft_network *network) {
    if (weft_list_empty(&networks))
        WEFT_TRY(start_service());
    int failure = network->start();
    if (failure)
        network->stop();
    else
        weft_list_append(&networks, &network->member);
    return failure;
}

int weft_net_listen(weft_network *network) {
    pthread_mutex_lock(&weft_net_mutex);
    int failure = network->member.next ? WEFT_OK : start_network(network);
    pthread_mutex_unlock(&weft_net_mutex);
    if (weft_list_empty(&networks))
        weft_net_stop();
    return failure;
}

void weft_net_close_peer(weft_network *network, int peer) {
    WEFT_HOLD(&weft_net_mutex);
    weft_contact *contact = weft_net_find(network, peer);
    if (!contact)
        return;
    network->contacts.items[peer] = NULL;
    weft_timers_remove(&heartbeat, &contact->member);
    weft_witness_hang_up(contact);
    if (network->retire) {
        network->retire(contact);
        return;
    }
    network->release(contact);
    free(contact);
}

static void stop_network(weft_network *network) {
    network->stop();
    for (size_t peer = 0; peer < network->contacts.count; peer++) {
        weft_contact *contact = network->contacts.items[peer];
        if (!contact)
            continue;
        weft_witness_hang_up(contact);
        network->release(contact);
        free(contact);
    }
    free(network->contacts.items);
    memset(&network->contacts, 0, sizeof network->contacts);
    network->member.next = NULL;
    network->wanted = 0;
}

void weft_net_stop(void) {
    WEFT_HOLD(&weft_net_mutex);
    weft_address_forget();
    if (weft_net_service.descriptor < 0)
        return;
    weft_timers_stop();
    weft_list_each_of (weft_network, network, &networks, member)
        stop_network(network);
    weft_list_init(&networks);
    weft_witness_stop();
    weft_helper_unwatch(&weft_net_service);
    close(weft_net_service.descriptor);
    weft_net_service.descriptor = -1;
    weft_poller_remove(poll_networks);
    weft_blocks_trim();
    weft_parsers_trim();
}

void *weft_net_contact(weft_network *network, int peer, const weft_addresses *address) {
    while (network->contacts.count <= (size_t)peer)
        WEFT_PUSH(network->contacts, NULL);
    if (network->contacts.items[peer])
        return network->contacts.items[peer];
    weft_contact *contact = weft_alloc_zero(1, network->contact_bytes);
    contact->network = network;
    contact->peer = peer;
    if (address) {
        contact->address = *address;
        weft_address_rank(&contact->address, peer);
    }
    network->prepare(contact);
    weft_timers_add(&heartbeat, &contact->member);
    return network->contacts.items[peer] = contact;
}

int weft_net_open(weft_network *network, int peer, const void *published, size_t bytes,
                  weft_link **link) {
    weft_addresses address;
    WEFT_TRY(weft_address_read(&address, published, bytes));
    WEFT_HOLD(&weft_net_mutex);
    weft_contact *contact = weft_net_contact(network, peer, &address);
    contact->watched |= !link;
    if (link) {
        network->connect(contact);
        *link = &contact->link;
    }
    return WEFT_OK;
}

bool weft_net_doubts(weft_contact *contact) {
    enum { IDLE = 2 }; // beats after which a peer that is merely idle gets asked, and answers
    if (++contact->silence <= IDLE)
        weft_witness_hang_up(contact);
    else if (weft_witness_ask(contact))
        contact->silence = IDLE;
    if (contact->silence > WEFT_NET_PATIENCE)
        weft_net_silent(contact, "it has died, or the network to it has failed");
    return contact->silence >= IDLE;
}

void weft_net_silent(const weft_contact *contact, const char *detail) {
    weft_panic("rank %d on host %s has not answered within %g s (WEFT_TIMEOUT): %s", contact->peer,
               contact->address.host, timeout, detail);
}

void weft_net_unaddressed(const weft_contact *contact) {
    weft_panic("rank %d on host %s has no address that can be reached from host %s; check its "
               "interfaces, and WEFT_INTERFACE",
               contact->peer, contact->address.host, weft_self.host);
}

uint64_t weft_net_short_tag(const uint8_t *key, const void *message, size_t bytes) {
    uint64_t tag[WEFT_SIPHASH_BYTES / sizeof(uint64_t)];
    weft_siphash(key, message, bytes, (uint8_t *)tag);
    return tag[0];
}
