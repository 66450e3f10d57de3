// A rank tries one more of a peer's addresses on each tick, until a handshake (net/handshake.h)
// proves one. If two ranks' proofs cross, the lower rank declines and the higher accepts.
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/list.h"
#include "base/siphash.h"
#include "engine/channel/remote_link.h"
#include "engine/core/helper.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/peer/key.h"
#include "engine/peer/remote_job.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/handshake.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/pulse.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/tcp/tcp.h"

enum {
    TICK = 50 * WEFT_MILLISECOND,
    // A peer whose every address refuses has ended. The launcher usually knows why, and is given
    // this many ticks to say so first.
    GRACE = 20,
    PULSE_TICKS = 4,
    MOST_STRANGERS = 64, // a true caller that is pushed out will dial again
};

weft_addresses weft_tcp_address;

static weft_handshakes callers;
static weft_list unreachable = WEFT_LIST_EMPTY(unreachable);
static weft_watch listener, remote_job_listener;

// Between jobs the key is the one in the listener's address.
static const uint8_t *find_key(const weft_handshakes *group, const weft_handshake_message *message,
                               uint8_t room[WEFT_SIPHASH_BYTES]) {
    int from = weft_peer_named(message->from), to = weft_peer_named(message->to);
    bool is_listener = group == &callers;
    if (from < 0 || to < 0 || (is_listener && to != weft_self.boot.rank))
        return NULL;
    if (message->from.job == message->to.job)
        return weft_key_find(message->key, is_listener ? from : to);
    weft_peer_remote_job_key(to, room);
    return room;
}

// The soft limit on open files is raised only once it is reached, since select() relies on it.
static void find_descriptors(void) {
    if (weft_handshakes_evict(&callers, 1) || weft_allow_descriptors())
        return;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    weft_panic("tcp needs a socket for each peer, and all %ju files that this rank may open are in "
               "use; raise `ulimit -n`",
               (uintmax_t)limit.rlim_max);
}

static bool is_lower(weft_process_name first, weft_process_name second) {
    return first.job != second.job ? first.job < second.job : first.rank < second.rank;
}

static void on_proof(weft_handshake *handshake) {
    const weft_handshake_message *heard = &handshake->heard;
    int peer = weft_peer_named(heard->from);
    if (peer < 0) { // it has just been closed
        weft_handshake_drop(handshake);
        return;
    }
    weft_route *route = weft_net_contact(&weft_tcp, peer, &heard->address);
    uint32_t generation = heard->generation;
    bool stale = route->socket >= 0 && generation < route->generation;
    if (stale || (route->attempts.committed && is_lower(heard->to, heard->from))) {
        weft_handshake_drop(handshake);
        return;
    }
    weft_socket_tune(handshake->watch.descriptor,
                     weft_address_is_loopback(&route->contact.address));
    weft_tcp_connected(route, weft_handshake_take(handshake), generation);
}

static void on_caller(weft_watch *watch) {
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
        weft_handshakes_evict(&callers, MOST_STRANGERS);
        weft_handshakes_answer(&callers, socket);
    } else if (errno == EMFILE) {
        find_descriptors();
    }
}

static void try_next(weft_route *route) {
    const weft_addresses *address = &route->contact.address;
    int choice = (int)(route->tries++ % address->count), made;
    weft_list_each_of (weft_handshake, handshake, &route->attempts.handshakes, node)
        if (handshake->choice == choice)
            return;
    weft_endpoint endpoint = weft_address_endpoint(address, choice, AF_UNSPEC);
    while ((made = weft_endpoint_dial(&endpoint)) < 0 && errno == EMFILE)
        find_descriptors();
    if (made < 0) {
        route->attempts.failed(&route->attempts, choice, errno);
        return;
    }
    weft_socket_keep_alive(made);
    weft_handshake_message hello = {.from = weft_peer_name(weft_self.boot.rank),
                                    .to = weft_peer_name(route->contact.peer),
                                    .generation = route->generation,
                                    .key = weft_key_current(),
                                    .address = weft_tcp_address};
    weft_handshakes_call(&route->attempts, made, choice, &hello);
}

static void on_failure(weft_handshakes *attempts, int choice, int error) {
    weft_route *route = WEFT_CONTAINER(attempts, weft_route, attempts);
    route->errors[choice] = error;
    if (route->tries < route->contact.address.count)
        try_next(route);
}

static void on_welcome(weft_handshake *handshake) {
    weft_route *route = WEFT_CONTAINER(handshake->group, weft_route, attempts);
    weft_address_worked(&route->contact.address.ips[handshake->choice]);
    weft_tcp_connected(route, weft_handshake_take(handshake), route->generation);
}

static _Noreturn void give_up(const weft_route *route) {
    char *detail = weft_copy_text("tried");
    for (int i = 0; i < route->contact.address.count; i++) {
        WEFT_SCOPED char *place = weft_address_text(&route->contact.address, i);
        WEFT_SCOPED char *before = detail;
        detail = weft_format("%s%s %s (%s)", before, i ? "," : "", place,
                             route->errors[i] ? strerror(route->errors[i]) : "no answer");
    }
    weft_net_silent(&route->contact, detail);
}

static bool is_refused(const weft_route *route) {
    for (int i = 0; i < route->contact.address.count; i++)
        if (route->errors[i] != ECONNREFUSED)
            return false;
    return true;
}

// A stopped rank's kernel takes the connection and keeps it alive, though no answer comes back.
// What an attempt hears while it is young does not count, or a peer that keeps hanging up would.
static bool is_stopped(weft_route *route) {
    bool stopped = false;
    weft_list_each_of (weft_handshake, handshake, &route->attempts.handshakes, node) {
        if (++handshake->age % PULSE_TICKS)
            continue;
        bool heard = weft_socket_has_pulse(handshake->watch.descriptor, &handshake->segments);
        stopped |= heard && handshake->age > PULSE_TICKS;
    }
    return stopped;
}

static _Noreturn void end_job_without(const weft_route *route) {
    if (!route->contact.address.count)
        weft_net_unaddressed(&route->contact);
    weft_panic("rank %d on host %s refuses connections: it has died, or a firewall is in the way",
               route->contact.peer, route->contact.address.host);
}

static weft_route *take_unreachable(void) {
    WEFT_HOLD(&weft_net_mutex);
    if (weft_list_empty(&unreachable))
        return NULL;
    weft_route *route = WEFT_CONTAINER(unreachable.next, weft_route, unreachable);
    weft_list_move(&route->unreachable, NULL);
    return route;
}

static bool report_unreachable(void) {
    for (weft_route *route; (route = take_unreachable());)
        if (!weft_remote_process_unreachable(route->contact.peer))
            end_job_without(route);
    return true;
}

// The engine judges whether a process of another job was free to end.
static void on_unreachable(weft_route *route) {
    if (!weft_tcp_connects_once(route))
        end_job_without(route);
    weft_tcp_hang_up(route);
    weft_list_move(&route->unreachable, &unreachable);
    weft_progress_summon(report_unreachable);
}

static void tick(weft_list *member) {
    weft_route *route = WEFT_CONTAINER(member, weft_route, dialling);
    if (weft_parked) // its peers are closing their ends
        return;
    uint64_t beat = weft_net_beat();
    route->ticks = is_stopped(route) ? 0 : route->ticks + 1;
    if (is_refused(route) && weft_leaving) {
        // Had the peer left in good order, this rank would have been let go by now as well.
        if (route->contact.watched && beat && ++route->refusals == WEFT_NET_PATIENCE - 1)
            give_up(route);
        weft_tcp_hang_up(route);
        return;
    }
    if (is_refused(route) && route->ticks >= GRACE) {
        on_unreachable(route);
        return;
    }
    if (beat && (uint64_t)route->ticks * TICK >= (WEFT_NET_PATIENCE - 1) * beat)
        give_up(route);
    if (!route->attempts.committed)
        try_next(route);
}

weft_timers weft_tcp_dialling = {.on_tick = tick, .period = TICK};

// A socket that is connected to its own address reads what it writes.
static void dial_self(weft_route *route) {
    weft_endpoint own_end = weft_address_endpoint(&route->contact.address, 0, AF_UNSPEC);
    socklen_t bytes = weft_endpoint_bytes(&own_end);
    own_end.v4.sin_port = 0;
    int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    weft_socket_tune(made, true);
    if (bind(made, &own_end.any, bytes) || getsockname(made, &own_end.any, &bytes) ||
        connect(made, &own_end.any, bytes) || fcntl(made, F_SETFL, O_NONBLOCK))
        weft_panic("this rank cannot reach itself over tcp: %m");
    weft_tcp_connected(route, made, route->generation);
}

void weft_tcp_dial(weft_route *route) {
    const weft_contact *contact = &route->contact;
    if (route->socket >= 0 || weft_timers_has(&route->dialling))
        return;
    if (contact->peer == weft_self.boot.rank) {
        dial_self(route);
        return;
    }
    // A process of another job on this machine that has already left has no address.
    bool has_left = weft_leaving && !contact->address.count;
    if (weft_tcp_connects_once(route) && (route->generation || has_left))
        return;
    if (!contact->address.count) {
        on_unreachable(route);
        return;
    }
    route->tries = route->ticks = 0;
    memset(route->errors, 0, sizeof route->errors);
    weft_timers_add(&weft_tcp_dialling, &route->dialling);
    weft_tcp.wanted++;
    // At the end of a job, a connection that closes is probably that of a peer which has left.
    if (!weft_leaving || !route->generation)
        try_next(route);
}

void weft_tcp_hang_up(weft_route *route) {
    weft_list_move(&route->unreachable, NULL);
    weft_handshakes_clear(&route->attempts);
    weft_tcp.wanted -= weft_timers_has(&route->dialling);
    weft_timers_remove(&weft_tcp_dialling, &route->dialling);
}

void weft_tcp_dial_prepare(weft_route *route) {
    weft_list_init(&route->unreachable);
    weft_handshakes_open(&route->attempts, callers.set, find_key, on_welcome);
    route->attempts.failed = on_failure;
}

int weft_tcp_dial_start(void) {
    weft_handshakes_open(&callers, weft_net_service.descriptor, find_key, on_proof);
    listener = remote_job_listener = (weft_watch){-1, EPOLLIN, on_caller};
    WEFT_TRY(weft_address_bind(SOCK_STREAM, &listener.descriptor, &weft_tcp_address));
    weft_watches_add(callers.set, &listener);
    return WEFT_OK;
}

int weft_tcp_dial_invite(weft_addresses *wide) {
    if (remote_job_listener.descriptor >= 0)
        return WEFT_OK;
    WEFT_TRY(weft_address_bind_wide(&remote_job_listener.descriptor, wide));
    WEFT_HOLD(&weft_net_mutex);
    weft_watches_add(callers.set, &remote_job_listener);
    return WEFT_OK;
}

void weft_tcp_dial_stop(void) {
    weft_handshakes_clear(&callers);
    close(listener.descriptor);
    close(remote_job_listener.descriptor);
}
