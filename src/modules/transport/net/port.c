// A name reads weft:ID:KEY:TCP-PORT:ADDRESS,... and the ID names a local socket. A caller tries
// every address at once (handshake.h), and is answered only during an accept.
#include "modules/transport/net/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/list.h"
#include "base/local_socket.h"
#include "base/siphash.h"
#include "engine/core/progress.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/handshake.h"
#include "modules/transport/net/net.h"

enum { MOST_STRANGERS = 256 };

// A port, or one attempt to reach a port.
typedef struct {
    weft_list node;
    weft_handshakes attempts;
    int local, wide; // listeners
    int connection;  // that has just been proved, or -1
    uint64_t id, key[2];
    char name[WEFT_PORT_NAME];
} port;

static weft_list ports = WEFT_LIST_EMPTY(ports);

// False if the deadline, unless zero, came first.
static bool await(struct pollfd *wanted, int count, uint64_t deadline) {
    for (int i = 0; i < count; i++)
        if (wanted[i].fd >= 0)
            weft_progress_watch(wanted[i].fd, (uint32_t)wanted[i].events);
    bool ready;
    WEFT_WAIT_UNTIL((ready = poll(wanted, count, 0) > 0) || (deadline && weft_now() > deadline));
    for (int i = 0; i < count; i++)
        weft_progress_unwatch(wanted[i].fd);
    return ready;
}

static const uint8_t *find_key(const weft_handshakes *group, const weft_handshake_message *message,
                               uint8_t room[WEFT_SIPHASH_BYTES]) {
    (void)message;
    return memcpy(room, WEFT_CONTAINER(group, port, attempts)->key, WEFT_SIPHASH_BYTES);
}

static void on_proved(weft_handshake *handshake) {
    port *owner = WEFT_CONTAINER(handshake->group, port, attempts);
    int socket = weft_handshake_take(handshake);
    ssize_t waiting = recv(socket, &(char){0}, 1, MSG_PEEK);
    if (waiting > 0 || (waiting < 0 && errno == EAGAIN))
        owner->connection = socket;
    else // the other end has tired of waiting
        close(socket);
}

// Takes one step, and gives the connection if that has proved one.
static int advance(port *owner) {
    owner->connection = -1;
    weft_watches_serve(owner->attempts.set);
    return owner->connection;
}

// End it even if this fails.
static int begin(port *made) {
    *made = (port){.local = -1, .wide = -1};
    weft_handshakes_open(&made->attempts, epoll_create1(EPOLL_CLOEXEC), find_key, on_proved);
    return made->attempts.set < 0 ? weft_fail(WEFT_ERR_PORT, "cannot make an epoll set: %m")
                                  : WEFT_OK;
}

static void end(port *ended) {
    weft_handshakes_clear(&ended->attempts);
    close(ended->attempts.set);
    close(ended->local);
    close(ended->wide);
}

static weft_local_address local_name(const port *named) {
    return weft_local_name("weft/port/%" PRIx64, named->id);
}

static void write_name(port *named, const weft_addresses *address) {
    size_t used =
        (size_t)sprintf(named->name, "weft:%" PRIx64 ":%016" PRIx64 "%016" PRIx64 ":%d:", named->id,
                        named->key[0], named->key[1], ntohs(address->port));
    for (int i = 0; i < address->count; i++) {
        char text[INET6_ADDRSTRLEN];
        inet_ntop(AF_INET6, &address->ips[i], text, sizeof text);
        if (used + strlen(text) + 1 < sizeof named->name)
            used += (size_t)sprintf(named->name + used, "%s%s", i ? "," : "", text);
    }
}

static int read_name(const char *name, port *named, weft_addresses *address) {
    int used = 0;
    // NOLINTNEXTLINE(cert-err34-c): the widths rule out overflow
    sscanf(name, " weft:%16" SCNx64 ":%16" SCNx64 "%16" SCNx64 ":%5" SCNu16 ":%n", &named->id,
           &named->key[0], &named->key[1], &address->port, &used);
    bool sound = used && strlen(name + used) < sizeof named->name;
    char *rest = named->name;
    snprintf(rest, sizeof named->name, "%s", name + used);
    address->port = htons(address->port);
    for (char *text; sound && (text = strsep(&rest, ", \r\n"));)
        sound = !*text || (address->count < WEFT_ADDRESS_CHOICES &&
                           inet_pton(AF_INET6, text, &address->ips[address->count++]));
    if (!sound)
        return weft_fail(WEFT_ERR_PORT, "'%.24s' is not a name that MPI_Open_port gave", name);
    return WEFT_OK;
}

static int listen_on(port *made) {
    if (getentropy(&made->id, sizeof made->id) || getentropy(made->key, sizeof made->key))
        return weft_fail(WEFT_ERR_PORT, "cannot draw a port's key: %m");
    weft_addresses address;
    WEFT_TRY(weft_address_bind_wide(&made->wide, &address));
    write_name(made, &address);
    weft_local_address name = local_name(made);
    made->local = weft_local_listen(&name, SOCK_NONBLOCK, SOMAXCONN);
    return made->local < 0 ? weft_fail(WEFT_ERR_PORT, "cannot open a port: %m") : WEFT_OK;
}

static void close_port(port *closed) {
    weft_list_remove(&closed->node);
    end(closed);
    free(closed);
}

int weft_port_open(char name[WEFT_PORT_NAME]) {
    port *made = weft_alloc(sizeof *made);
    int failure = begin(made) ?: listen_on(made);
    weft_list_append(&ports, &made->node);
    if (failure)
        close_port(made);
    else
        memcpy(name, made->name, strlen(made->name) + 1);
    return failure;
}

// NULL, with a message, if there is none.
static port *find(const char *name) {
    weft_list_each_of (port, each, &ports, node)
        if (!strcmp(each->name, name))
            return each;
    weft_fail(WEFT_ERR_PORT, "this process has no open port '%.24s...'", name);
    return NULL;
}

int weft_port_close(const char *name) {
    port *found = find(name);
    if (!found)
        return WEFT_ERR_PORT;
    close_port(found);
    return WEFT_OK;
}

int weft_ports_close(void) {
    weft_list_each_of (port, each, &ports, node)
        close_port(each);
    return WEFT_OK;
}

// TCP does not say who a caller is, so it is not for callers on this machine.
static int take_caller(port *owner, int listener) {
    weft_endpoint source;
    int socket =
        accept4(listener, &source.any, &(socklen_t){sizeof source}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return errno == EMFILE ? weft_fail(WEFT_ERR_PORT, "cannot take a call: %m") : WEFT_OK;
    bool is_welcome =
        listener == owner->wide ? !weft_endpoint_is_own(&source) : weft_local_is_owner(socket);
    if (!is_welcome) {
        close(socket);
        return WEFT_OK;
    }
    weft_handshakes_evict(&owner->attempts, MOST_STRANGERS);
    weft_handshakes_answer(&owner->attempts, socket);
    return WEFT_OK;
}

int weft_port_accept(const char *name, int alarm, int *connection) {
    *connection = -1;
    // Another thread may close the port during a wait.
    for (port *open = find(name); open; open = find(name)) {
        WEFT_TRY(take_caller(open, open->local));
        WEFT_TRY(take_caller(open, open->wide));
        *connection = advance(open);
        struct pollfd wanted[] = {{alarm, POLLIN, 0},
                                  {open->attempts.set, POLLIN, 0},
                                  {open->local, POLLIN, 0},
                                  {open->wide, POLLIN, 0}};
        if (*connection >= 0)
            return WEFT_OK;
        await(wanted, WEFT_COUNT(wanted), 0);
        bool alarmed = wanted[0].revents;
        if (alarmed)
            return WEFT_OK;
    }
    return WEFT_ERR_PORT;
}

static int dial(port *wanted, const weft_addresses *address) {
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    weft_local_address name = local_name(wanted);
    if (made < 0)
        return weft_fail(WEFT_ERR_PORT, "cannot make a socket: %m");
    if (!weft_local_connect(made, &name)) {
        weft_handshakes_call(&wanted->attempts, made, 0, &(weft_handshake_message){0});
        return weft_local_is_owner(made) ? WEFT_OK
                                         : weft_fail(WEFT_ERR_PORT, "the port is another user's");
    }
    close(made);
    for (int i = 0; i < address->count; i++) {
        weft_endpoint there = weft_address_endpoint(address, i, AF_UNSPEC);
        made = weft_endpoint_is_own(&there) ? -1 : weft_endpoint_dial(&there);
        if (made >= 0)
            weft_handshakes_call(&wanted->attempts, made, i, &(weft_handshake_message){0});
    }
    return WEFT_OK;
}

static int call(port *wanted, const char *name, double seconds, int *connection) {
    uint64_t deadline = seconds > 0 ? weft_deadline(seconds) : 0;
    weft_addresses address = {0};
    WEFT_TRY(read_name(name, wanted, &address));
    WEFT_TRY(dial(wanted, &address));
    while (*connection < 0) {
        if (weft_list_empty(&wanted->attempts.handshakes))
            return weft_fail(WEFT_ERR_PORT,
                             "the port is closed or cannot be reached, or its name is wrong");
        if (!await(&(struct pollfd){wanted->attempts.set, POLLIN, 0}, 1, deadline))
            return weft_fail(WEFT_ERR_PORT,
                             "nobody accepted within %g s; the hint 'timeout' or "
                             "WEFT_CONNECT_TIMEOUT allows more",
                             seconds);
        *connection = advance(wanted);
    }
    return WEFT_OK;
}

int weft_port_connect(const char *name, double seconds, int *connection) {
    port wanted;
    *connection = -1;
    int failure = begin(&wanted) ?: call(&wanted, name, seconds, connection);
    end(&wanted);
    return failure;
}

int weft_socket_exchange(int socket, const void *out, size_t out_bytes, void *in, size_t in_bytes) {
    for (size_t written = 0, heard = 0; written < out_bytes || heard < in_bytes;) {
        short events =
            (short)((written < out_bytes ? POLLOUT : 0) | (heard < in_bytes ? POLLIN : 0));
        struct pollfd wanted = {socket, events, 0};
        await(&wanted, 1, 0);
        bool reads = heard < in_bytes && wanted.revents & ~POLLOUT;
        ssize_t moved = reads ? recv(socket, (char *)in + heard, in_bytes - heard, MSG_DONTWAIT)
                              : send(socket, (const char *)out + written, out_bytes - written,
                                     MSG_DONTWAIT | MSG_NOSIGNAL);
        if (!moved)
            return weft_fail(WEFT_ERR_PORT, "the other side hung up");
        if (moved < 0 && errno != EAGAIN && errno != EINTR)
            return weft_fail(WEFT_ERR_PORT, "cannot talk to the other side: %m");
        if (moved > 0 && reads)
            heard += (size_t)moved;
        else if (moved > 0)
            written += (size_t)moved;
    }
    return WEFT_OK;
}
