// Four greetings open a connection. Each repeats the one before, a step further and signed anew.
//
//   HELLO      the dialler: which rank it is, which it wants, and its nonce
//   CHALLENGE  the listener adds its nonce, and so proves itself
//   PROOF      the dialler does likewise, on the first address to have got this far
//   WELCOME    the listener takes the connection; to decline, it closes it
//
// If two ranks' proofs cross, the lower rank declines and the higher accepts.
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/file.h"
#include "engine/guest.h"
#include "modules/transport/tcp/tcp.h"

enum { HELLO = 1, CHALLENGE, PROOF, WELCOME };
enum { PROTOCOL = 0x77544301 }; // differs with the version of the wire format, and the byte order

enum {
    TICK = 50 * WEFT_MILLISECOND, // each starts an attempt on one more address
    // A peer whose every address refuses has ended. The launcher usually knows why, and is given
    // this many ticks to say so first.
    GRACE = 20,
    MOST_STRANGERS = 64,
};

typedef struct {
    uint32_t protocol, step;
    weft_process_name from, to;
    uint64_t generation; // of the dialler's route
    uint8_t nonces[2][16];
    weft_addresses address; // the dialler's, so that the listener can dial it in turn
    uint8_t tag[WEFT_SIPHASH_BYTES];
} greeting;

typedef struct {
    weft_watch watch;
    weft_list node;    // in its route's handshakes, or `strangers`, or `callers`
    weft_route *route; // NULL at the listener
    int choice;        // of the route's addresses
    greeting said, heard;
    size_t heard_bytes;
} handshake;

_Atomic int weft_tcp_dials;

static weft_watch listener = {.descriptor = -1}, guest_listener = {.descriptor = -1};
static const weft_addresses *own;
static weft_timer ticker;
static weft_list dialling = WEFT_LIST_EMPTY(dialling);

// Accepted connections, oldest first: those that have not yet said a true HELLO, and the rest.
static weft_list strangers = WEFT_LIST_EMPTY(strangers), callers = WEFT_LIST_EMPTY(callers);

static bool try_next(weft_route *route);

static handshake *handshake_at(weft_list *node) {
    return WEFT_CONTAINER(node, handshake, node);
}

// Returns the socket, still open.
static int finish(handshake *shake) {
    int socket = shake->watch.descriptor;
    weft_net_unwatch(&shake->watch);
    weft_list_remove(&shake->node);
    free(shake);
    return socket;
}

static void drop_all_but(weft_list *list, const handshake *kept) {
    weft_list_each (node, list)
        if (handshake_at(node) != kept)
            close(finish(handshake_at(node)));
}

static void try_untried(weft_route *route) {
    while (route->tries < route->address.count && !try_next(route))
        continue;
}

static void fail(handshake *shake, int error) {
    weft_route *route = shake->route;
    int choice = shake->choice;
    close(finish(shake));
    if (!route)
        return;
    route->errors[choice] = error;
    route->committed = false;
    try_untried(route);
}

// Between jobs the key is the one on the listener's card.
static void sign(greeting *words) {
    uint8_t key[WEFT_SIPHASH_BYTES];
    if (words->from.job == words->to.job) {
        weft_net_sign(words, offsetof(greeting, tag), words->tag);
    } else {
        weft_peer_guest_key(weft_peer_named(words->to), key);
        weft_siphash(key, words, offsetof(greeting, tag), words->tag);
    }
}

// A new socket always has room for a greeting. If the write fails, so will the next read.
static void say(handshake *shake, const greeting *words, uint32_t step) {
    shake->said = *words;
    shake->said.step = step;
    if (step <= CHALLENGE &&
        getrandom(shake->said.nonces[step - HELLO], sizeof words->nonces[0], 0) < 0)
        weft_panic("cannot get random bytes: %m");
    sign(&shake->said);
    send(shake->watch.descriptor, &shake->said, sizeof shake->said, MSG_NOSIGNAL);
}

static bool heard_truly(const handshake *shake) {
    const greeting *heard = &shake->heard;
    greeting expected = shake->said.step ? shake->said : *heard;
    expected.protocol = PROTOCOL;
    expected.step = shake->said.step + 1;
    if (expected.step == HELLO)
        expected.to = weft_peer_name(weft_self.boot.rank);
    if (expected.step == CHALLENGE)
        memcpy(expected.nonces[1], heard->nonces[1], sizeof expected.nonces[1]);
    sign(&expected);
    return weft_secrets_equal(&expected, heard, sizeof expected) &&
           weft_peer_named(heard->from) >= 0;
}

static bool is_lower(weft_process_name first, weft_process_name second) {
    return first.job != second.job ? first.job < second.job : first.rank < second.rank;
}

static void answer_proof(handshake *shake) {
    const greeting *heard = &shake->heard;
    weft_route *route = weft_tcp_route(weft_peer_named(heard->from), &heard->address);
    uint32_t generation = (uint32_t)heard->generation;
    bool stale = route->socket >= 0 && generation < route->generation;
    if (stale || (route->committed && is_lower(heard->to, heard->from))) {
        close(finish(shake));
        return;
    }
    say(shake, heard, WELCOME);
    weft_tcp_tune(shake->watch.descriptor, weft_address_is_loopback(&route->address));
    weft_tcp_connected(route, finish(shake), generation);
}

static void answer(handshake *shake) {
    weft_route *route = shake->route;
    uint32_t generation = (uint32_t)shake->heard.generation;
    switch (shake->heard.step) {
    case HELLO:
        weft_list_move(&shake->node, &callers);
        say(shake, &shake->heard, CHALLENGE);
        break;
    case CHALLENGE:
        drop_all_but(&route->handshakes, shake);
        route->committed = true;
        weft_address_worked(&route->address.ips[shake->choice]);
        say(shake, &shake->heard, PROOF);
        break;
    case PROOF:
        answer_proof(shake);
        break;
    default:
        weft_tcp_connected(route, finish(shake), generation);
    }
}

static void on_greeting(weft_watch *watch) {
    handshake *shake = WEFT_CONTAINER(watch, handshake, watch);
    ssize_t got = recv(watch->descriptor, (char *)&shake->heard + shake->heard_bytes,
                       sizeof shake->heard - shake->heard_bytes, 0);
    if (got <= 0) {
        if (!got || errno != EAGAIN)
            fail(shake, got ? errno : ECONNRESET);
        return;
    }
    shake->heard_bytes = (shake->heard_bytes + (size_t)got) % sizeof shake->heard;
    if (shake->heard_bytes)
        return;
    if (heard_truly(shake))
        answer(shake);
    else
        fail(shake, EPROTO);
}

static void on_connect(weft_watch *watch) {
    handshake *shake = WEFT_CONTAINER(watch, handshake, watch);
    int error = 0;
    getsockopt(watch->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        fail(shake, error);
        return;
    }
    greeting hello = {.protocol = PROTOCOL,
                      .from = weft_peer_name(weft_self.boot.rank),
                      .to = weft_peer_name(shake->route->carrier.peer),
                      .generation = shake->route->generation,
                      .address = *own};
    say(shake, &hello, HELLO);
    watch->events = EPOLLIN;
    watch->ready = on_greeting;
    weft_net_watch(watch);
}

static handshake *begin(weft_list *list, weft_watch watch) {
    handshake *shake = weft_alloc_zero(1, sizeof *shake);
    shake->watch = watch;
    weft_list_append(list, &shake->node);
    weft_net_watch(&shake->watch);
    return shake;
}

// The soft limit on open files is raised only once it is reached, since select() relies on it.
static void find_descriptors(void) {
    if (!weft_list_empty(&strangers)) {
        close(finish(handshake_at(strangers.next)));
    } else if (!weft_allow_descriptors()) {
        struct rlimit limit;
        getrlimit(RLIMIT_NOFILE, &limit);
        weft_panic("tcp needs a socket for each peer, and all %ju files that this rank may open "
                   "are in use; raise `ulimit -n`",
                   (uintmax_t)limit.rlim_max);
    }
}

static void on_caller(weft_watch *watch) {
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0) {
        if (errno == EMFILE)
            find_descriptors();
        return;
    }
    // A true caller that is pushed out will dial again.
    int waiting = 0;
    weft_list_each (node, &strangers)
        waiting++;
    if (waiting == MOST_STRANGERS)
        close(finish(handshake_at(strangers.next)));
    on_greeting(&begin(&strangers, (weft_watch){socket, EPOLLIN, on_greeting})->watch);
}

// False if the attempt failed at once.
static bool try_next(weft_route *route) {
    int choice = (int)(route->tries++ % route->address.count);
    weft_list_each (node, &route->handshakes)
        if (handshake_at(node)->choice == choice)
            return true;
    weft_endpoint endpoint = weft_address_endpoint(&route->address, choice, AF_UNSPEC);
    int made, type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    while ((made = socket(endpoint.any.sa_family, type, 0)) < 0 && errno == EMFILE)
        find_descriptors();
    if (made >= 0)
        weft_tcp_tune(made, weft_address_is_loopback(&route->address));
    if (made < 0 ||
        (connect(made, &endpoint.any, weft_endpoint_bytes(&endpoint)) && errno != EINPROGRESS)) {
        route->errors[choice] = errno;
        close(made);
        return false;
    }
    handshake *shake = begin(&route->handshakes, (weft_watch){made, EPOLLOUT, on_connect});
    shake->route = route;
    shake->choice = choice;
    return true;
}

static _Noreturn void give_up(const weft_route *route) {
    char *detail = weft_copy_text("tried");
    for (int i = 0; i < route->address.count; i++) {
        char *place = weft_address_text(&route->address, i), *before = detail;
        detail = weft_format("%s%s %s (%s)", before, i ? "," : "", place,
                             route->errors[i] ? strerror(route->errors[i]) : "no answer");
        free(place);
        free(before);
    }
    weft_net_silent(route->carrier.peer, route->address.host, detail);
}

static bool is_refused(const weft_route *route) {
    for (int i = 0; i < route->address.count; i++)
        if (route->errors[i] != ECONNREFUSED)
            return false;
    return true;
}

static void tick(weft_route *route) {
    route->ticks++;
    if (is_refused(route) && weft_leaving) {
        // Had the peer left in good order, this rank would have been let go by now as well.
        if (route->sentinel && weft_net_beat && ++route->refusals == WEFT_NET_PATIENCE - 1)
            give_up(route);
        weft_tcp_hang_up(route);
        return;
    }
    if (is_refused(route) && route->ticks >= GRACE)
        weft_panic("rank %d on host %s refuses connections: it has died, or a firewall is in the "
                   "way",
                   route->carrier.peer, route->address.host);
    if (weft_net_beat && (uint64_t)route->ticks * TICK >= (WEFT_NET_PATIENCE - 1) * weft_net_beat)
        give_up(route);
    if (!route->committed)
        try_next(route);
}

static void on_tick(void) {
    weft_list_each (node, &dialling)
        tick(WEFT_CONTAINER(node, weft_route, dialling));
    if (!weft_list_empty(&dialling))
        weft_timer_arm(&ticker, TICK);
}

// A socket that is connected to its own address reads what it writes.
static void dial_self(weft_route *route) {
    weft_endpoint own_end = weft_address_endpoint(&route->address, 0, AF_UNSPEC);
    socklen_t bytes = weft_endpoint_bytes(&own_end);
    own_end.v4.sin_port = 0;
    int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    weft_tcp_tune(made, true);
    if (bind(made, &own_end.any, bytes) || getsockname(made, &own_end.any, &bytes) ||
        connect(made, &own_end.any, bytes) || fcntl(made, F_SETFL, O_NONBLOCK))
        weft_panic("this rank cannot reach itself over tcp: %m");
    weft_tcp_connected(route, made, route->generation);
}

void weft_tcp_dial(weft_route *route) {
    if (route->socket >= 0 || !weft_list_empty(&route->dialling))
        return;
    if (route->carrier.peer == weft_self.boot.rank) {
        dial_self(route);
        return;
    }
    // A guest of this machine that has already left has no address.
    if (weft_is_guest(route->carrier.peer) &&
        (route->generation || (weft_leaving && !route->address.count)))
        return;
    if (!route->address.count)
        weft_net_unaddressed(route->carrier.peer, route->address.host);
    route->tries = route->ticks = 0;
    memset(route->errors, 0, sizeof route->errors);
    weft_list_append(&dialling, &route->dialling);
    atomic_fetch_add_explicit(&weft_tcp_dials, 1, memory_order_relaxed);
    weft_timer_arm(&ticker, TICK);
    // At the end of a job, a connection that closes is probably that of a peer which has left.
    if (!weft_leaving || !route->generation)
        try_untried(route);
}

void weft_tcp_hang_up(weft_route *route) {
    if (weft_list_empty(&route->dialling))
        return;
    drop_all_but(&route->handshakes, NULL);
    route->committed = false;
    weft_list_move(&route->dialling, NULL);
    atomic_fetch_sub_explicit(&weft_tcp_dials, 1, memory_order_relaxed);
}

int weft_tcp_dial_start(weft_addresses *address) {
    own = address;
    WEFT_TRY(weft_timer_open(&ticker, on_tick));
    WEFT_TRY(weft_address_bind(SOCK_STREAM, &listener.descriptor, address));
    weft_tcp_tune(listener.descriptor, !address->count);
    if (listen(listener.descriptor, SOMAXCONN))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot listen on the network: %m");
    listener.events = EPOLLIN;
    listener.ready = on_caller;
    weft_net_watch(&listener);
    return WEFT_OK;
}

int weft_tcp_dial_invite(weft_addresses *wide) {
    if (guest_listener.descriptor >= 0)
        return WEFT_OK;
    int socket;
    WEFT_TRY(weft_address_bind_wide(&socket, wide));
    if (listen(socket, SOMAXCONN)) {
        int failure = weft_fail(WEFT_ERR_SYSTEM, "cannot listen on the network: %m");
        close(socket);
        return failure;
    }
    weft_net_lock();
    guest_listener = (weft_watch){socket, EPOLLIN, on_caller};
    weft_net_watch(&guest_listener);
    weft_net_unlock();
    return WEFT_OK;
}

void weft_tcp_dial_stop(void) {
    drop_all_but(&strangers, NULL);
    drop_all_but(&callers, NULL);
    weft_timer_close(&ticker);
    weft_net_unwatch(&listener);
    weft_net_unwatch(&guest_listener);
    close(listener.descriptor);
    close(guest_listener.descriptor);
    listener.descriptor = guest_listener.descriptor = -1;
}
