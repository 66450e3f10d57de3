// Small frames are copied, so that a burst of them can share a write (net/burst.h). Large ones go
// to the kernel from where they lie.

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/progress.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/net/wire.h"
#include "modules/transport/tcp/tcp.h"

enum {
    GATHER_BYTES = 60 * 1024, // within one segment on loopback
    KEEP_BYTES = 128 * 1024,  // what may be copied, for a socket that is full or not yet made
};

static size_t kept(const weft_route *route) {
    return route->out_end - route->out_begin;
}

// Adds a frame to `out`, less its first `skip` bytes.
static void keep(weft_route *route, const weft_frame *frame, const void *payload, size_t skip) {
    size_t bytes = weft_wire_bytes(frame) - skip;
    if (route->out_end + bytes > route->out_room && route->out_begin) {
        weft_copy(route->out, route->out + route->out_begin, kept(route));
        route->out_end = kept(route);
        route->out_begin = 0;
    }
    if (route->out_end + bytes > route->out_room) {
        route->out_room = WEFT_MAX(route->out_end + bytes, 2 * route->out_room);
        route->out = weft_resize(route->out, route->out_room, 1);
    }
    route->out_end += weft_wire_copy(frame, payload, skip, route->out + route->out_end, bytes);
}

static void retry(weft_list *member) {
    weft_route *route = WEFT_CONTAINER(member, weft_route, unwritten);
    bool was_blocked = route->blocked;
    weft_tcp_write(route);
    // The engine may be asleep until there is room, and no event will now tell it.
    if (was_blocked && !route->blocked)
        weft_progress_interrupt();
}

// Full sockets are tried less and less often.
static weft_timers unwritten = {retry, .period = WEFT_BURST_DELAY, .longest = 8 * WEFT_MILLISECOND};

// Makes sure that the helper thread will write what is left in `out`, if nobody else does.
static void schedule_rest(weft_route *route) {
    if (!kept(route))
        route->out_begin = route->out_end = 0;
    if (kept(route) && route->socket >= 0)
        weft_timers_add(&unwritten, &route->unwritten);
    else
        weft_timers_remove(&unwritten, &route->unwritten);
}

// Returns how much was written. If the connection has ended, the route starts afresh.
static size_t transmit(weft_route *route, struct iovec *parts, size_t count, size_t bytes) {
    int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
    ssize_t written = count == 1
                          ? send(route->socket, parts->iov_base, bytes, flags)
                          : sendmsg(route->socket,
                                    &(struct msghdr){.msg_iov = parts, .msg_iovlen = count}, flags);
    if (written < 0 && errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM) {
        weft_tcp_disconnected(route);
        return 0;
    }
    if (route->blocked != (written != (ssize_t)bytes)) {
        route->blocked = !route->blocked;
        weft_tcp_rewatch(route);
    }
    return (size_t)WEFT_MAX(written, 0);
}

void weft_tcp_write(weft_route *route) {
    if (route->socket >= 0 && kept(route) && !route->partial) {
        struct iovec part = {route->out + route->out_begin, kept(route)};
        size_t written = transmit(route, &part, 1, part.iov_len);
        route->out_begin += written;
    }
    schedule_rest(route);
}

// Writes `out` and then the frame, from where they lie. A short remainder is copied.
static bool write_through(weft_route *route, const weft_frame *frame, const void *payload) {
    size_t whole = weft_wire_bytes(frame);
    if (route->socket >= 0 && !route->blocked) {
        struct iovec parts[1 + WEFT_WIRE_PARTS] = {0};
        size_t before = route->partial ? 0 : kept(route);
        if (before)
            parts[0] = (struct iovec){route->out + route->out_begin, before};
        weft_wire_parts(frame, payload, route->partial, parts + 1);
        size_t written =
            transmit(route, parts, 1 + WEFT_WIRE_PARTS, before + whole - route->partial);
        route->out_begin += WEFT_MIN(written, before);
        route->partial += written - WEFT_MIN(written, before);
    }
    size_t left = whole - route->partial;
    // Bytes that were kept while this frame was part written must not come before its rest.
    if (left && (kept(route) + left > KEEP_BYTES || (route->partial && kept(route))))
        return false;
    if (left)
        keep(route, frame, payload, route->partial);
    route->partial = 0;
    return true;
}

void weft_tcp_write_burst(weft_burst *part) {
    weft_route *route = WEFT_CONTAINER(part, weft_route, burst);
    if (route->blocked)
        schedule_rest(route);
    else
        weft_tcp_write(route);
}

static bool gathers(weft_route *route, const weft_frame *frame, bool can_keep) {
    if (frame->kind == WEFT_FRAME_HEAD && frame->detail & WEFT_HEAD_AT_ONCE)
        return can_keep;
    return weft_burst_gathers(&route->burst, frame, can_keep);
}

bool weft_tcp_send(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_route *route = WEFT_CONTAINER(link, weft_route, contact.link);
    bool accepted = true, gather = false;
    pthread_mutex_lock(&weft_net_mutex);
    if (weft_unlikely(frame->kind == WEFT_FRAME_TAKEOVER) &&
        !weft_retransmit_is_drained(&route->contact)) {
        // The peer would hold it, and with it the packets behind it that it is waiting for.
        accepted = false;
    } else {
        bool can_keep = !route->partial && frame->bytes <= GATHER_BYTES / 2 &&
                        kept(route) + frame->bytes <= GATHER_BYTES;
        gather = gathers(route, frame, can_keep);
        if (gather || (can_keep && frame->bytes <= WEFT_BURST_PAYLOAD)) {
            keep(route, frame, payload, 0);
            if (!gather)
                weft_tcp_write_burst(&route->burst);
        } else {
            accepted = write_through(route, frame, payload);
            schedule_rest(route);
        }
        route->frames += accepted;
    }
    pthread_mutex_unlock(&weft_net_mutex);
    if (!gather)
        weft_burst_resume();
    return accepted;
}

bool weft_tcp_post(void *contact, const weft_frame *frame, const void *payload) {
    weft_route *route = contact;
    if (route->socket < 0 || kept(route) + weft_wire_bytes(frame) > KEEP_BYTES)
        return false;
    if (route->partial)
        keep(route, frame, payload, 0);
    else
        write_through(route, frame, payload);
    schedule_rest(route);
    return true;
}

void weft_tcp_restart(weft_route *route) {
    route->out_begin = route->out_end = route->partial = 0;
    route->blocked = false;
    weft_tcp_rewatch(route);
    weft_frame count = {
        .kind = WEFT_FRAME_ASIDE, .detail = weft_wire_check(0), .word = {route->frames}};
    keep(route, &count, NULL, 0);
    schedule_rest(route);
}

void weft_tcp_send_release(weft_route *route) {
    weft_timers_remove(&unwritten, &route->unwritten);
    weft_burst_cancel(&route->burst);
    free(route->out);
}
