// A name reads weft:ID:KEY:TCP-PORT:ADDRESS,... and the ID names a local socket. Three greetings
// open a connection, each repeating the one before with a new signature:
//
//   HELLO      the caller's nonce, to every address at once
//   CHALLENGE  the port adds its own, and so proves itself
//   PROOF      the caller does likewise, on the first address to have got this far
#include "modules/transport/net/port.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "base/list.h"
#include "base/local_socket.h"
#include "base/siphash.h"
#include "engine/progress.h"
#include "modules/transport/net/address.h"

enum { HELLO = 1, CHALLENGE, PROOF };
enum { MOST_STRANGERS = 256 };

typedef struct {
    uint64_t step;
    uint8_t nonces[2][16];
    uint8_t tag[WEFT_SIPHASH_BYTES];
} greeting;

typedef struct {
    weft_list node;
    int socket;
    enum { LOCAL_LISTENER, LISTENER, DIALLING, GREETING } state;
    greeting said, heard;
    size_t heard_bytes;
} line;

// The sockets of a port, or of one attempt to reach a port.
typedef struct {
    weft_list node, lines;
    int set; // for epoll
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

static void watch(const port *owner, line *watched, int operation) {
    struct epoll_event event = {watched->state == DIALLING ? EPOLLOUT : EPOLLIN, {.ptr = watched}};
    if (epoll_ctl(owner->set, operation, watched->socket, &event))
        weft_panic("cannot watch a socket: %m");
}

static void add_line(port *owner, int socket, int state) {
    line *added = weft_alloc(sizeof *added);
    *added = (line){.socket = socket, .state = state};
    weft_list_append(&owner->lines, &added->node);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    watch(owner, added, EPOLL_CTL_ADD);
}

// Returns the socket, still open.
static int take_line(const port *owner, line *taken) {
    int socket = taken->socket;
    epoll_ctl(owner->set, EPOLL_CTL_DEL, socket, NULL);
    weft_list_remove(&taken->node);
    free(taken);
    return socket;
}

static line *ready_line(const port *owner) {
    struct epoll_event event;
    return epoll_wait(owner->set, &event, 1, 0) == 1 ? event.data.ptr : NULL;
}

static int begin(port *made) {
    weft_list_init(&made->lines);
    made->set = epoll_create1(EPOLL_CLOEXEC);
    return made->set < 0 ? weft_fail(WEFT_ERR_PORT, "cannot make an epoll set: %m") : WEFT_OK;
}

static void end(port *ended) {
    weft_list_each (node, &ended->lines)
        close(take_line(ended, WEFT_CONTAINER(node, line, node)));
    close(ended->set);
}

static void sign(const port *owner, greeting *words) {
    weft_siphash((const uint8_t *)owner->key, words, offsetof(greeting, tag), words->tag);
}

// A new socket always has room for a greeting. If the write fails, so will the next read.
static void say(const port *owner, line *to, uint64_t step) {
    to->said = to->heard;
    to->said.step = step;
    if (step < PROOF && getentropy(to->said.nonces[step - HELLO], sizeof to->said.nonces[0]))
        weft_panic("cannot get random bytes: %m");
    sign(owner, &to->said);
    send(to->socket, &to->said, sizeof to->said, MSG_NOSIGNAL);
}

// Returns the step of the next greeting once all of it has come, and otherwise zero. A line that
// ends, or says anything else, is dropped.
static uint64_t hear(const port *owner, line *from) {
    ssize_t got = recv(from->socket, (char *)&from->heard + from->heard_bytes,
                       sizeof from->heard - from->heard_bytes, 0);
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (got > 0 && (from->heard_bytes = (from->heard_bytes + (size_t)got) % sizeof from->heard))
        return 0;
    greeting expected = from->said;
    if (++expected.step < PROOF)
        memcpy(expected.nonces[expected.step - HELLO], from->heard.nonces[expected.step - HELLO],
               sizeof expected.nonces[0]);
    sign(owner, &expected);
    if (got > 0 && weft_secrets_equal(&expected, &from->heard, sizeof expected))
        return expected.step;
    close(take_line(owner, from));
    return 0;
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
    int wide;
    WEFT_TRY(weft_address_bind_wide(&wide, &address));
    add_line(made, wide, LISTENER);
    write_name(made, &address);

    weft_local_address name = local_name(made);
    int local = weft_local_listen(&name, SOCK_NONBLOCK, SOMAXCONN);
    if (local >= 0)
        add_line(made, local, LOCAL_LISTENER);
    if (local < 0 || listen(wide, SOMAXCONN))
        return weft_fail(WEFT_ERR_PORT, "cannot open a port: %m");
    return WEFT_OK;
}

int weft_port_open(char name[WEFT_PORT_NAME]) {
    port *made = weft_alloc_zero(1, sizeof *made);
    int failure = begin(made) ?: listen_on(made);
    if (failure) {
        end(made);
        free(made);
        return failure;
    }
    weft_list_append(&ports, &made->node);
    memcpy(name, made->name, strlen(made->name) + 1);
    return WEFT_OK;
}

static int find(const char *name, port **found) {
    weft_list_each (node, &ports) {
        *found = WEFT_CONTAINER(node, port, node);
        if (!strcmp((*found)->name, name))
            return WEFT_OK;
    }
    *found = NULL;
    return weft_fail(WEFT_ERR_PORT, "this process has no open port '%.24s...'", name);
}

static void close_port(port *closed) {
    weft_list_remove(&closed->node);
    end(closed);
    free(closed);
}

int weft_port_close(const char *name) {
    port *found;
    int failure = find(name, &found);
    if (found)
        close_port(found);
    return failure;
}

int weft_ports_close(void) {
    weft_list_each (node, &ports)
        close_port(WEFT_CONTAINER(node, port, node));
    return WEFT_OK;
}

static void limit_strangers(const port *owner) {
    int count = 0;
    line *oldest = NULL;
    weft_list_each (node, &owner->lines) {
        line *each = WEFT_CONTAINER(node, line, node);
        if (each->state == GREETING && !each->said.step && !count++)
            oldest = each;
    }
    if (count > MOST_STRANGERS)
        close(take_line(owner, oldest));
}

// TCP does not say who a caller is, so it is not for callers on this machine.
static int take_caller(port *owner, const line *listener) {
    weft_endpoint source;
    int socket = accept4(listener->socket, &source.any, &(socklen_t){sizeof source},
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return errno == EMFILE ? weft_fail(WEFT_ERR_PORT, "cannot take a call: %m") : WEFT_OK;
    if (listener->state == LISTENER ? weft_endpoint_is_own(&source) : !weft_local_is_owner(socket))
        close(socket);
    else
        add_line(owner, socket, GREETING);
    limit_strangers(owner);
    return WEFT_OK;
}

static void answer(port *owner, line *caller, int *connection) {
    uint64_t step = hear(owner, caller);
    if (step == HELLO)
        say(owner, caller, CHALLENGE);
    if (step != PROOF)
        return;
    int socket = take_line(owner, caller);
    if (recv(socket, &(char){0}, 1, MSG_PEEK) < 0 && errno == EAGAIN)
        *connection = socket;
    else // it has tired of waiting
        close(socket);
}

int weft_port_accept(const char *name, int alarm, int *connection) {
    for (*connection = -1; *connection < 0;) {
        port *open; // another thread may close it during a wait
        int failure = find(name, &open);
        if (!open)
            return failure;
        line *ready = ready_line(open);
        struct pollfd wanted[] = {{open->set, POLLIN, 0}, {alarm, POLLIN, 0}};
        if (ready && ready->state == GREETING)
            answer(open, ready, connection);
        else if (ready)
            WEFT_TRY(take_caller(open, ready));
        else if (await(wanted, WEFT_COUNT(wanted), 0) && wanted[1].revents)
            break;
    }
    return WEFT_OK;
}

static int dial(port *wanted, const weft_addresses *address) {
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    weft_local_address name = local_name(wanted);
    if (made < 0)
        return weft_fail(WEFT_ERR_PORT, "cannot make a socket: %m");
    if (!weft_local_connect(made, &name)) {
        add_line(wanted, made, DIALLING);
        return weft_local_is_owner(made) ? WEFT_OK
                                         : weft_fail(WEFT_ERR_PORT, "the port is another user's");
    }
    close(made);
    for (int i = 0; i < address->count; i++) {
        weft_endpoint there = weft_address_endpoint(address, i, AF_UNSPEC);
        if (!weft_endpoint_is_own(&there) && (made = weft_endpoint_dial(&there)) >= 0)
            add_line(wanted, made, DIALLING);
    }
    return WEFT_OK;
}

// Leaves `*connection` alone if the time runs out.
static int call(port *wanted, uint64_t deadline, int *connection) {
    while (!weft_list_empty(&wanted->lines)) {
        if (!await(&(struct pollfd){wanted->set, POLLIN, 0}, 1, deadline))
            return WEFT_OK;
        line *ready = ready_line(wanted);
        if (ready && ready->state == DIALLING) {
            ready->state = GREETING;
            watch(wanted, ready, EPOLL_CTL_MOD);
            say(wanted, ready, HELLO);
        } else if (ready && hear(wanted, ready) == CHALLENGE) {
            say(wanted, ready, PROOF);
            // The port speaks next, once an accept has picked this caller.
            if (await(&(struct pollfd){ready->socket, POLLIN, 0}, 1, deadline))
                *connection = take_line(wanted, ready);
            return WEFT_OK;
        }
    }
    return weft_fail(WEFT_ERR_PORT,
                     "the port is closed or cannot be reached, or its name is wrong");
}

int weft_port_connect(const char *name, double seconds, int *connection) {
    port wanted;
    weft_addresses address = {0};
    uint64_t deadline = seconds > 0 ? weft_deadline(seconds) : 0;
    *connection = -1;
    WEFT_TRY(read_name(name, &wanted, &address));
    WEFT_TRY(begin(&wanted));
    int failure = dial(&wanted, &address) ?: call(&wanted, deadline, connection);
    end(&wanted);
    if (!failure && *connection < 0)
        return weft_fail(WEFT_ERR_PORT,
                         "nobody accepted within %g s; the hint 'timeout' or WEFT_CONNECT_TIMEOUT "
                         "allows more",
                         seconds);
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
        *(reads ? &heard : &written) += (size_t)WEFT_MAX(moved, 0);
    }
    return WEFT_OK;
}
