// All connections are in one epoll set, so a turn costs the same however many there are. But a peer
// that has spoken twice running is mostly read directly, which saves a system call on each message.
#include <sys/epoll.h>

#include "engine/guest.h"
#include "engine/progress.h"
#include "modules/transport/tcp/tcp.h"

enum {
    SURVEY_TURNS = 8, // one turn in this many looks beyond the favourite
    EVENTS = 64,
};

typedef struct {
    weft_list node;
    int descriptor;
} connection;

static weft_looks looks;
static int set = -1;
static _Atomic int connections; // only a hint, so relaxed: the set itself wakes a sleeper
static weft_list held = WEFT_LIST_EMPTY(held);
static weft_route *latest, *favourite;
static unsigned turns;

static connection *oldest(weft_route *route) {
    return WEFT_CONTAINER(route->sockets.next, connection, node);
}

static int watch(weft_route *route, int operation) {
    bool wants_room = route->blocked && route->reading == route->socket;
    struct epoll_event event = {.events = EPOLLIN | (wants_room ? EPOLLOUT : 0), .data.ptr = route};
    return epoll_ctl(set, operation, route->reading, &event);
}

void weft_tcp_rewatch(weft_route *route) {
    if (route->reading >= 0)
        watch(route, EPOLL_CTL_MOD);
}

static void read_oldest(weft_route *route) {
    route->reading = weft_list_empty(&route->sockets) ? -1 : oldest(route)->descriptor;
    if (route->reading >= 0 && watch(route, EPOLL_CTL_ADD))
        weft_panic("cannot watch a socket: %m");
}

static void close_oldest(weft_route *route) {
    connection *closed = oldest(route);
    epoll_ctl(set, EPOLL_CTL_DEL, closed->descriptor, NULL);
    close(closed->descriptor);
    weft_list_remove(&closed->node);
    free(closed);
    atomic_fetch_sub_explicit(&connections, 1, memory_order_relaxed);
}

void weft_tcp_receive_from(weft_route *route, int socket) {
    connection *added = weft_alloc(sizeof *added);
    added->descriptor = socket;
    weft_list_append(&route->sockets, &added->node);
    atomic_fetch_add_explicit(&connections, 1, memory_order_relaxed);
    if (route->reading < 0)
        read_oldest(route);
}

static ssize_t read_socket(weft_stream *stream, struct iovec *parts, int count) {
    int socket = WEFT_CONTAINER(stream, weft_route, stream)->reading;
    if (socket < 0)
        return 0;
    ssize_t got =
        count == 1 ? recv(socket, parts->iov_base, parts->iov_len, 0) : readv(socket, parts, count);
    if (got < 0 && errno == EAGAIN)
        return 0;
    return got ? got : -1;
}

static bool take_aside(weft_stream *stream, const weft_frame *frame, const void *payload) {
    weft_route *route = WEFT_CONTAINER(stream, weft_route, stream);
    if (frame->kind == WEFT_FRAME_RETRANSMIT) {
        weft_net_lock();
        bool sound = weft_retransmit_take(&route->carrier, frame, payload);
        weft_net_unlock();
        return sound;
    }
    if (frame->word[0] != stream->frames)
        weft_panic("the connection from rank %d on host %s broke, and messages were lost; with "
                   "WEFT_RELIABILITY=retransmit a job outlives that",
                   stream->peer, route->address.host);
    return true;
}

// Bytes that are not frames end a connection just as a reset does.
static void end_connection(weft_route *route) {
    weft_stream_reset(&route->stream);
    weft_net_lock();
    if (route->reading == route->socket)
        weft_tcp_disconnected(route);
    close_oldest(route);
    read_oldest(route);
    weft_net_unlock();
    if (weft_is_guest(route->carrier.peer))
        weft_guest_lost(route->carrier.peer);
}

static bool receive(weft_route *route) {
    bool was_held = route->stream.held;
    uint64_t frames = route->stream.frames;
    weft_stream_state state = weft_stream_advance(&route->stream);
    if (weft_unlikely(was_held != route->stream.held)) {
        if (was_held)
            weft_list_remove(&route->held);
        else
            weft_list_append(&held, &route->held);
    }
    if (state == WEFT_STREAM_IDLE || (state == WEFT_STREAM_HELD && route->stream.frames == frames))
        return false;
    if (weft_unlikely(state == WEFT_STREAM_ENDED || state == WEFT_STREAM_INVALID))
        end_connection(route);
    favourite = route == latest ? route : NULL;
    latest = route;
    return true;
}

static void unblock(weft_route *route) {
    weft_net_lock();
    route->blocked = false;
    weft_tcp_rewatch(route);
    weft_tcp_write(route);
    weft_net_unlock();
}

static bool survey(void) {
    struct epoll_event events[EVENTS];
    int count = epoll_wait(set, events, EVENTS, 0);
    bool moved = false;
    for (int i = 0; i < count; i++) {
        weft_route *route = events[i].data.ptr;
        if (events[i].events & EPOLLOUT) {
            unblock(route);
            moved = true;
        }
        if (events[i].events & ~(uint32_t)EPOLLOUT)
            moved |= receive(route);
    }
    return moved;
}

static bool look(void) {
    uint64_t now = weft_now();
    bool moved = false;
    if (favourite && weft_looks_lively(&looks, now) && ++turns % SURVEY_TURNS)
        moved = receive(favourite);
    else if (weft_looks_due(&looks, now))
        moved = survey();
    if (moved)
        looks.traffic = now;
    return moved;
}

static bool poll_sockets(void) {
    // The helper thread may have to wait for this very core.
    bool moved = atomic_load_explicit(&weft_tcp_dials, memory_order_relaxed) && weft_net_serve();
    if (!atomic_load_explicit(&connections, memory_order_relaxed))
        return moved;
    moved |= weft_tcp_end_burst();
    weft_list_each (node, &held)
        moved |= receive(WEFT_CONTAINER(node, weft_route, held));
    weft_retransmit_serve();
    bool heard = look();
    if (!weft_retransmit_deliver() && !heard)
        return moved;
    weft_tcp_end_burst(); // of the frames that were sent in answer
    return true;
}

void weft_tcp_receive_prepare(weft_route *route) {
    route->stream =
        (weft_stream){.source = read_socket, .aside = take_aside, .peer = route->carrier.peer};
    route->reading = -1;
    weft_list_init(&route->sockets);
}

void weft_tcp_receive_release(weft_route *route) {
    while (!weft_list_empty(&route->sockets))
        close_oldest(route);
    weft_stream_reset(&route->stream);
}

int weft_tcp_receive_start(void) {
    set = epoll_create1(EPOLL_CLOEXEC);
    if (set < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make an epoll set: %m");
    weft_poller_add(poll_sockets);
    return weft_progress_watch(set, EPOLLIN);
}

void weft_tcp_receive_stop(void) {
    weft_poller_remove(poll_sockets);
    weft_progress_unwatch(set);
    close(set);
    set = -1;
    weft_list_init(&held);
    latest = favourite = NULL;
}
