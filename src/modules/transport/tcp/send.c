// Small frames are copied, so that a burst of them can share a write (net/burst.h). Large ones go
// to the kernel from where they lie.

#include "engine/progress.h"
#include "modules/transport/tcp/tcp.h"

enum {
    GATHER_BYTES = 32 * 1024,
    KEEP_BYTES = 128 * 1024, // what may be copied, for a socket that is full or not yet made
    LAST_DELAY = 8 * WEFT_MILLISECOND,
};

static bool gathered; // since the last turn; the engine's thread alone uses it
static weft_list unwritten = WEFT_LIST_EMPTY(unwritten); // connected routes with bytes in `out`
static weft_timer prompt, retry;
static uint64_t retry_delay;

static size_t kept(const weft_route *route) {
    return route->out_end - route->out_begin;
}

static void keep(weft_route *route, const void *bytes, size_t count) {
    if (route->out_end + count > route->out_room && route->out_begin) {
        memmove(route->out, route->out + route->out_begin, kept(route));
        route->out_end = kept(route);
        route->out_begin = 0;
    }
    if (route->out_end + count > route->out_room) {
        route->out_room = WEFT_MAX(route->out_end + count, 2 * route->out_room);
        route->out = weft_resize(route->out, route->out_room, 1);
    }
    weft_copy(route->out + route->out_end, bytes, count);
    route->out_end += count;
}

enum { FRAME_PARTS = 3 };

// Describes a frame's bytes, less the first `skip`.
static void lay_out(struct iovec parts[FRAME_PARTS], const weft_frame *frame, const void *payload,
                    size_t skip) {
    static const char padding[8];
    const void *bases[] = {frame, payload, padding};
    size_t sizes[] = {sizeof *frame, frame->bytes, weft_stream_padding(frame->bytes)};
    for (int i = 0; i < FRAME_PARTS; i++) {
        size_t skipped = WEFT_MIN(skip, sizes[i]);
        parts[i] = (struct iovec){sizes[i] ? (char *)bases[i] + skipped : NULL, sizes[i] - skipped};
        skip -= skipped;
    }
}

static void keep_frame(weft_route *route, const weft_frame *frame, const void *payload,
                       size_t skip) {
    struct iovec parts[FRAME_PARTS];
    lay_out(parts, frame, payload, skip);
    for (int i = 0; i < FRAME_PARTS; i++)
        if (parts[i].iov_len)
            keep(route, parts[i].iov_base, parts[i].iov_len);
}

// Makes sure that the helper thread will write what is left in `out`, if nobody else does.
static void settle(weft_route *route) {
    bool listed = !weft_list_empty(&route->unwritten);
    if (!kept(route))
        route->out_begin = route->out_end = 0;
    if (!kept(route) || route->socket < 0) {
        weft_list_move(&route->unwritten, NULL);
    } else if (!listed) {
        (weft_list_empty(&unwritten) ? weft_timer_renew : weft_timer_arm)(&prompt,
                                                                          WEFT_BURST_DELAY);
        weft_list_append(&unwritten, &route->unwritten);
    }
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
    settle(route);
}

// Writes `out` and then the frame, from where they lie. A short remainder is copied.
static bool write_through(weft_route *route, const weft_frame *frame, const void *payload) {
    size_t whole = weft_stream_bytes(frame);
    if (route->socket >= 0 && !route->blocked) {
        struct iovec parts[1 + FRAME_PARTS] = {0};
        size_t before = route->partial ? 0 : kept(route);
        if (before)
            parts[0] = (struct iovec){route->out + route->out_begin, before};
        lay_out(parts + 1, frame, payload, route->partial);
        size_t written = transmit(route, parts, 1 + FRAME_PARTS, before + whole - route->partial);
        route->out_begin += WEFT_MIN(written, before);
        route->partial += written - WEFT_MIN(written, before);
    }
    size_t left = whole - route->partial;
    // Bytes that were kept while this frame was part written must not come before its rest.
    if (left && (kept(route) + left > KEEP_BYTES || (route->partial && kept(route))))
        return false;
    keep_frame(route, frame, payload, route->partial);
    route->partial = 0;
    return true;
}

bool weft_tcp_send(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_route *route = WEFT_CONTAINER(link, weft_route, carrier.link);
    bool accepted = true, gather = false;
    weft_net_lock();
    if (weft_unlikely(frame->kind == WEFT_FRAME_TAKEOVER) &&
        !weft_retransmit_is_drained(&route->carrier)) {
        // The peer would hold it, and with it the packets behind it that it is waiting for.
        accepted = false;
    } else if (frame->bytes <= WEFT_BURST_PAYLOAD && !route->partial &&
               kept(route) < GATHER_BYTES) {
        keep_frame(route, frame, payload, 0);
        route->frames++;
        gather = weft_burst_gathers(&route->burst) && kept(route) < GATHER_BYTES;
        if (!gather && !route->blocked)
            weft_tcp_write(route);
    } else {
        accepted = write_through(route, frame, payload);
        route->frames += accepted;
    }
    settle(route);
    weft_net_unlock();
    if (!gather || !gathered)
        weft_burst_resume();
    gathered |= gather;
    return accepted;
}

bool weft_tcp_post(weft_carrier *carrier, const weft_frame *frame, const void *payload) {
    weft_route *route = WEFT_CONTAINER(carrier, weft_route, carrier);
    if (route->socket < 0 || kept(route) + weft_stream_bytes(frame) > KEEP_BYTES)
        return false;
    if (route->partial)
        keep_frame(route, frame, payload, 0);
    else
        write_through(route, frame, payload);
    settle(route);
    return true;
}

bool weft_tcp_end_burst(void) {
    weft_burst_end();
    if (!gathered)
        return false;
    gathered = false;
    weft_net_lock();
    weft_list_each (node, &unwritten) {
        weft_route *route = WEFT_CONTAINER(node, weft_route, unwritten);
        if (!route->blocked)
            weft_tcp_write(route);
    }
    weft_net_unlock();
    return true;
}

void weft_tcp_restart(weft_route *route) {
    route->out_begin = route->out_end = route->partial = 0;
    route->blocked = false;
    weft_tcp_rewatch(route);
    weft_frame count = {
        .kind = WEFT_FRAME_ASIDE, .detail = weft_stream_check(0), .word = {route->frames}};
    keep_frame(route, &count, NULL, 0);
    settle(route);
}

// Full sockets are tried less and less often.
static void on_retry(void) {
    weft_list_each (node, &unwritten) {
        weft_route *route = WEFT_CONTAINER(node, weft_route, unwritten);
        bool was_blocked = route->blocked;
        weft_tcp_write(route);
        // The engine may be asleep until there is room, and no event will now tell it.
        if (was_blocked && !route->blocked)
            weft_progress_interrupt();
    }
    retry_delay = WEFT_MIN(2 * retry_delay, LAST_DELAY);
    if (!weft_list_empty(&unwritten))
        weft_timer_arm(&retry, retry_delay);
}

static void on_prompt(void) {
    retry_delay = WEFT_BURST_DELAY;
    on_retry();
}

int weft_tcp_send_start(void) {
    WEFT_TRY(weft_timer_open(&prompt, on_prompt));
    return weft_timer_open(&retry, on_retry);
}

void weft_tcp_send_stop(void) {
    weft_timer_close(&prompt);
    weft_timer_close(&retry);
}
