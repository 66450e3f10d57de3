#include "modules/transport/net/net.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/setting.h"
#include "engine/engine.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/stream.h"

enum { SECOND = 1000 * WEFT_MILLISECOND };

// The kernel probes an idle connection at most once a second, and one probe may be lost.
static const double shortest_timeout = 3, longest_timeout = 100000;

uint64_t weft_net_beat;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static double timeout = 30;
static weft_list networks = WEFT_LIST_EMPTY(networks); // those that listen
static weft_timer heartbeat;

// An epoll set of its own, so that watches can be removed by other callbacks and other threads.
static weft_watch service = {.descriptor = -1};

void weft_net_lock(void) {
    pthread_mutex_lock(&lock);
}

void weft_net_unlock(void) {
    pthread_mutex_unlock(&lock);
}

// Takes one event at a time, because its callback may free the watch of the next.
bool weft_net_serve(void) {
    struct epoll_event event;
    weft_net_lock();
    bool due = epoll_wait(service.descriptor, &event, 1, 0) == 1;
    if (due) {
        weft_watch *watch = event.data.ptr;
        watch->ready(watch);
    }
    weft_net_unlock();
    return due;
}

static void on_service(weft_watch *watch) {
    (void)watch;
    weft_net_serve();
}

static int read_timeout(void) {
    WEFT_TRY(weft_setting_number("WEFT_TIMEOUT", &timeout));
    if (timeout != 0 && (timeout < shortest_timeout || timeout > longest_timeout))
        return weft_fail(WEFT_ERR_INPUT,
                         "WEFT_TIMEOUT: give from %g to %g seconds, or 0 to wait for ever",
                         shortest_timeout, longest_timeout);
    weft_net_beat = (uint64_t)(timeout * SECOND / (WEFT_NET_PATIENCE + 1));
    return WEFT_OK;
}

static void on_beat(void) {
    weft_list_each (node, &networks) {
        const weft_network *network = WEFT_CONTAINER(node, weft_network, member);
        for (size_t peer = 0; peer < network->peers.count; peer++) {
            if (network->peers.items[peer])
                network->beat(network->peers.items[peer]);
        }
    }
    weft_timer_arm(&heartbeat, weft_net_beat);
}

static int start_service(void) {
    WEFT_TRY(read_timeout());
    service = (weft_watch){epoll_create1(EPOLL_CLOEXEC), EPOLLIN, on_service};
    if (service.descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make an epoll set: %m");
    WEFT_TRY(weft_helper_watch(&service));
    return weft_timer_open(&heartbeat, on_beat);
}

static void stop_service(void) {
    weft_timer_close(&heartbeat);
    weft_helper_unwatch(&service);
    close(service.descriptor);
    service.descriptor = -1;
    weft_address_forget();
}

int weft_net_listen(weft_network *network) {
    if (network->listening)
        return WEFT_OK;
    weft_net_lock();
    int failure = weft_list_empty(&networks) ? start_service() : WEFT_OK;
    if (failure) {
        stop_service();
    } else {
        network->listening = true;
        weft_list_append(&networks, &network->member);
        failure = network->start();
    }
    weft_net_unlock();
    if (failure)
        weft_net_stop(network);
    return failure;
}

void weft_net_stop(weft_network *network) {
    if (!network->listening)
        return;
    weft_net_lock();
    network->stop();
    for (size_t peer = 0; peer < network->peers.count; peer++) {
        if (network->peers.items[peer])
            network->release(network->peers.items[peer]);
        free(network->peers.items[peer]);
    }
    free(network->peers.items);
    memset(&network->peers, 0, sizeof network->peers);
    network->listening = false;
    weft_list_remove(&network->member);
    if (weft_list_empty(&networks))
        stop_service();
    weft_net_unlock();
    weft_streams_trim();
}

void *weft_net_add_peer(weft_network *network, int peer, size_t bytes) {
    while (network->peers.count <= (size_t)peer)
        WEFT_PUSH(network->peers, NULL);
    weft_timer_arm(&heartbeat, weft_net_beat);
    return network->peers.items[peer] = weft_alloc_zero(1, bytes);
}

void weft_net_watch(weft_watch *watch) {
    struct epoll_event event = {.events = watch->events, .data.ptr = watch};
    if (epoll_ctl(service.descriptor, EPOLL_CTL_ADD, watch->descriptor, &event) &&
        (errno != EEXIST ||
         epoll_ctl(service.descriptor, EPOLL_CTL_MOD, watch->descriptor, &event)))
        weft_panic("cannot watch a socket: %m");
}

void weft_net_unwatch(weft_watch *watch) {
    epoll_ctl(service.descriptor, EPOLL_CTL_DEL, watch->descriptor, NULL);
}

static void on_timer(weft_watch *watch) {
    weft_timer *timer = WEFT_CONTAINER(watch, weft_timer, watch);
    uint64_t expiries;
    if (read(watch->descriptor, &expiries, sizeof expiries) < 0)
        return;
    timer->due = 0;
    timer->ring();
}

int weft_timer_open(weft_timer *timer, void (*ring)(void)) {
    int descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (descriptor < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a timer: %m");
    *timer = (weft_timer){.watch = {descriptor, EPOLLIN, on_timer}, .ring = ring};
    weft_net_watch(&timer->watch);
    return WEFT_OK;
}

void weft_timer_close(weft_timer *timer) {
    if (!timer->ring)
        return;
    weft_net_unwatch(&timer->watch);
    close(timer->watch.descriptor);
    timer->ring = NULL;
}

void weft_timer_arm(weft_timer *timer, uint64_t nanoseconds) {
    if (timer->due || !nanoseconds)
        return;
    struct itimerspec when = {
        .it_value = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)}};
    timerfd_settime(timer->watch.descriptor, 0, &when, NULL);
    timer->due = weft_now() + nanoseconds;
}

void weft_timer_renew(weft_timer *timer, uint64_t nanoseconds) {
    if (timer->due < weft_now() + nanoseconds / 2)
        timer->due = 0;
    weft_timer_arm(timer, nanoseconds);
}

void weft_net_silent(int peer, const char *host, const char *detail) {
    weft_panic("rank %d on host %s has not answered within %g s (WEFT_TIMEOUT): %s", peer, host,
               timeout, detail);
}

void weft_net_unaddressed(int peer, const char *host) {
    weft_panic("rank %d on host %s has no address that can be reached from host %s; check its "
               "interfaces, and WEFT_INTERFACE",
               peer, host, weft_self.host);
}

void weft_net_sign(const void *message, size_t bytes, uint8_t tag[WEFT_SIPHASH_BYTES]) {
    weft_siphash(weft_self.secret, message, bytes, tag);
}

uint64_t weft_net_short_tag(const void *message, size_t bytes) {
    uint64_t tag[WEFT_SIPHASH_BYTES / sizeof(uint64_t)];
    weft_net_sign(message, bytes, (uint8_t *)tag);
    return tag[0];
}
