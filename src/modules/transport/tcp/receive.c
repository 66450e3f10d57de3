// All connections are in one epoll set, so a turn costs the same however many there are. But a peer
// that has spoken twice running is mostly read directly, which saves a system call on each message.
// Not so on a crowded host, where each turn that overlooks the other peers costs a yield.

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/remote_link.h"
#include "engine/core/progress.h"
#include "engine/peer/remote_job.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/net/wire.h"
#include "modules/transport/tcp/tcp.h"

enum {
    POLL_ALL_TURNS = 8, // one turn in this many looks beyond the favourite
    EVENTS = 64,
};

static int set = -1;
static weft_list held = WEFT_LIST_EMPTY(held);
static weft_route *latest, *favourite;
static unsigned turns;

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
    route->reading = route->sockets.count ? route->sockets.items[0] : -1;
    if (route->reading >= 0 && watch(route, EPOLL_CTL_ADD))
        weft_panic("cannot watch a socket: %m");
}

void weft_tcp_receive_from(weft_route *route, int socket) {
    WEFT_PUSH(route->sockets, socket);
    weft_tcp.wanted++;
    if (route->reading < 0)
        read_oldest(route);
}

static ssize_t read_socket(weft_parser *parser, struct iovec *parts, int count) {
    int socket = WEFT_CONTAINER(parser, weft_route, parser)->reading;
    if (socket < 0)
        return 0;
    ssize_t got =
        count == 1 ? recv(socket, parts->iov_base, parts->iov_len, 0) : readv(socket, parts, count);
    if (got < 0 && errno == EAGAIN)
        return 0;
    return got ? got : -1;
}

static bool take_aside(weft_parser *parser, const weft_frame *frame, const void *payload) {
    weft_route *route = WEFT_CONTAINER(parser, weft_route, parser);
    if (frame->kind == WEFT_FRAME_RETRANSMIT) {
        pthread_mutex_lock(&weft_net_mutex);
        bool sound = weft_retransmit_take(&route->contact, frame, payload);
        pthread_mutex_unlock(&weft_net_mutex);
        return sound;
    }
    if (frame->word[0] != parser->frames)
        weft_panic("the connection from rank %d on host %s broke, and messages were lost; with "
                   "WEFT_RELIABILITY=retransmit a job outlives that",
                   parser->peer, route->contact.address.host);
    return true;
}

// Bytes that are not frames end a connection just as a reset does.
static void end_connection(weft_route *route) {
    weft_parser_reset(&route->parser);
    pthread_mutex_lock(&weft_net_mutex);
    if (route->reading == route->socket)
        weft_tcp_disconnected(route);
    epoll_ctl(set, EPOLL_CTL_DEL, route->reading, NULL);
    close(route->reading);
    memmove(route->sockets.items, route->sockets.items + 1, --route->sockets.count * sizeof(int));
    weft_tcp.wanted--;
    read_oldest(route);
    pthread_mutex_unlock(&weft_net_mutex);
    if (weft_tcp_connects_once(route))
        weft_remote_process_lost(route->contact.peer);
}

static bool receive(weft_route *route) {
    weft_parser_state state = weft_parser_advance(&route->parser);
    if (weft_unlikely(route->parser.held == weft_list_empty(&route->held)))
        weft_list_move(&route->held, route->parser.held ? &held : NULL);
    if (state == WEFT_PARSER_IDLE)
        return false;
    if (weft_unlikely(state == WEFT_PARSER_ENDED || state == WEFT_PARSER_INVALID))
        end_connection(route);
    favourite = route == latest ? route : NULL;
    latest = route;
    return true;
}

static void unblock(weft_route *route) {
    WEFT_HOLD(&weft_net_mutex);
    route->blocked = false;
    weft_tcp_rewatch(route);
    weft_tcp_write(route);
}

static bool poll_all_routes(void) {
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

bool weft_tcp_look(bool lively) {
    // The helper thread may have to wait for this very core.
    bool moved = weft_timers_count(&weft_tcp_dialling) && weft_net_serve();
    weft_list_each_of (weft_route, route, &held, held)
        moved |= receive(route);
    weft_retransmit_serve();
    bool reads_directly = favourite && lively && !weft_crowded && ++turns % POLL_ALL_TURNS;
    moved |= reads_directly ? receive(favourite) : poll_all_routes();
    // No event says when a held frame can go on, so it is offered on every turn.
    if (!weft_list_empty(&held))
        weft_tcp.traffic = weft_now();
    return moved;
}

void weft_tcp_receive_prepare(weft_route *route) {
    route->parser =
        (weft_parser){.source = read_socket, .aside = take_aside, .peer = route->contact.peer};
    route->reading = -1;
    weft_list_init(&route->held);
}

// A child process may hold copies of the sockets, so closing them would not be enough.
void weft_tcp_receive_release(weft_route *route) {
    if (route->reading >= 0)
        epoll_ctl(set, EPOLL_CTL_DEL, route->reading, NULL);
    for (size_t i = 0; i < route->sockets.count; i++) {
        shutdown(route->sockets.items[i], SHUT_WR);
        close(route->sockets.items[i]);
        weft_tcp.wanted--;
    }
    free(route->sockets.items);
    weft_parser_reset(&route->parser);
    weft_list_move(&route->held, NULL);
    if (latest == route)
        latest = favourite = NULL;
}

int weft_tcp_receive_start(void) {
    set = epoll_create1(EPOLL_CLOEXEC);
    if (set < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make an epoll set: %m");
    return weft_progress_watch(set, EPOLLIN);
}

void weft_tcp_receive_stop(void) {
    weft_progress_unwatch(set);
    close(set);
    set = -1;
}
