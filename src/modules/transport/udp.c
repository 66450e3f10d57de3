// The udp transport: one socket for all peers, carrying the packets of `retransmit`.
//
// A rank asks each of a peer's addresses in turn until one answers, and only then sends it data.
// The same question, put to a peer that has been silent, is the test of life; the helper thread
// answers it. Every datagram's header is signed with the job's secret, and includes its payload's
// checksum.
#include <sys/epoll.h>

#include "base/checksum.h"
#include "engine/progress.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/stream.h"

enum { QUESTION = 1, ANSWER, PACKET };

enum {
    SAFE_BYTES = 1232, // fit in a datagram on any IPv6 path
    IP_HEADERS = 48,
    SOCKET_BUFFER = 4 * 1024 * 1024,
    BATCH = 64, // datagrams read in one turn
    SEEK_TICK = 20 * WEFT_MILLISECOND,
    READ_TICK = WEFT_MILLISECOND,
};

typedef struct {
    int32_t from, to;
    uint64_t purpose;
    weft_frame frame; // a question's payload is the asker's address
    uint8_t tag[WEFT_SIPHASH_BYTES];
} header;

typedef struct {
    weft_carrier carrier;
    weft_addresses address;
    weft_endpoint endpoint; // AF_UNSPEC until the peer has been heard from it
    weft_list seeking;      // a node, or a list by itself
    unsigned questions;
    unsigned silence; // in beats
} path;

// All of these are under weft_net_lock.
static weft_watch port = {.descriptor = -1};
static int family;
static weft_addresses own;
static weft_network network;
static weft_list seeking = WEFT_LIST_EMPTY(seeking);
static weft_timer seeker, reader;
static bool heard; // anything, since the reader last rang

static _Atomic bool in_use; // only a hint, so relaxed
static weft_looks looks;

static bool transmit(const weft_endpoint *to, int peer, int purpose, const weft_frame *frame,
                     const void *payload) {
    header head = {weft_self.boot.rank, peer, (uint64_t)purpose, *frame, {0}};
    weft_net_sign(&head, offsetof(header, tag), head.tag);
    struct iovec parts[] = {{&head, sizeof head}, {(void *)payload, frame->bytes}};
    struct msghdr message = {.msg_name = (void *)to,
                             .msg_namelen = weft_endpoint_bytes(to),
                             .msg_iov = parts,
                             .msg_iovlen = WEFT_COUNT(parts)};
    // Any other failure is as good as a loss on the way.
    return sendmsg(port.descriptor, &message, 0) >= 0 || errno != EAGAIN;
}

static bool is_found(const path *way) {
    return way->endpoint.any.sa_family != AF_UNSPEC;
}

static bool post(weft_carrier *carrier, const weft_frame *frame, const void *payload) {
    path *way = WEFT_CONTAINER(carrier, path, carrier);
    return is_found(way) && transmit(&way->endpoint, carrier->peer, PACKET, frame, payload);
}

static void ask(path *way) {
    if (!is_found(way) && !way->address.count)
        weft_net_unaddressed(way->carrier.peer, way->address.host);
    weft_endpoint to = way->endpoint;
    if (!is_found(way))
        to = weft_address_endpoint(&way->address, (int)(way->questions++ % way->address.count),
                                   family);
    weft_frame frame = {.bytes = sizeof own, .word = {weft_checksum(&own, sizeof own, 0)}};
    transmit(&to, way->carrier.peer, QUESTION, &frame, &own);
}

static void on_seek(void) {
    weft_list_each (node, &seeking)
        ask(WEFT_CONTAINER(node, path, seeking));
    if (!weft_list_empty(&seeking))
        weft_timer_arm(&seeker, SEEK_TICK);
}

static void seek(path *way) {
    if (is_found(way) || !weft_list_empty(&way->seeking))
        return;
    weft_list_append(&seeking, &way->seeking);
    weft_timer_arm(&seeker, SEEK_TICK);
    ask(way);
}

// The kernel tells a path's MTU only to a connected socket.
static size_t datagram_bytes(const weft_endpoint *to) {
    int mtu = 0, probe = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!connect(probe, &to->any, weft_endpoint_bytes(to)))
        getsockopt(probe, family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
                   family == AF_INET ? IP_MTU : IPV6_MTU, &mtu, &(socklen_t){sizeof mtu});
    close(probe);
    return (size_t)WEFT_MIN(WEFT_MAX(mtu - IP_HEADERS, SAFE_BYTES), WEFT_PACKET_BYTES);
}

static void found(path *way, const weft_endpoint *endpoint) {
    way->endpoint = *endpoint;
    way->carrier.packet_bytes = datagram_bytes(endpoint) - sizeof(header);
    weft_list_move(&way->seeking, NULL);
    weft_retransmit_resume(&way->carrier);
}

static path *path_to(int peer, const weft_addresses *address) {
    path *way = weft_net_peer(&network, peer);
    if (way)
        return way;
    way = weft_net_add_peer(&network, peer, sizeof *way);
    way->carrier = (weft_carrier){
        .peer = peer, .lossy = true, .packet_bytes = SAFE_BYTES - sizeof(header), .post = post};
    way->address = *address;
    weft_address_rank(&way->address, peer);
    weft_list_init(&way->seeking);
    atomic_store_explicit(&in_use, true, memory_order_relaxed);
    return way;
}

static void take(const header *head, size_t bytes, const weft_endpoint *source) {
    uint8_t tag[WEFT_SIPHASH_BYTES];
    weft_net_sign(head, offsetof(header, tag), tag);
    if (!weft_secrets_equal(tag, head->tag, sizeof tag) || head->to != weft_self.boot.rank ||
        head->frame.bytes != bytes)
        return;
    if (head->purpose == QUESTION) {
        if (head->frame.word[0] != weft_checksum(head + 1, bytes, 0))
            return;
        path_to(head->from, (const weft_addresses *)(head + 1))->silence = 0;
        transmit(source, head->from, ANSWER, &(weft_frame){0}, NULL);
        return;
    }
    path *way = weft_net_peer(&network, head->from);
    if (!way)
        return;
    way->silence = 0;
    if (!is_found(way))
        found(way, source);
    if (head->purpose == PACKET)
        weft_retransmit_take(&way->carrier, &head->frame, head + 1);
}

static bool read_datagrams(void) {
    static struct {
        header head;
        char payload[WEFT_PACKET_BYTES];
    } datagram;
    int count = 0;
    for (; count < BATCH; count++) {
        weft_endpoint source;
        ssize_t bytes = recvfrom(port.descriptor, &datagram, sizeof datagram, 0, &source.any,
                                 &(socklen_t){sizeof source});
        if (bytes < 0)
            break;
        if ((size_t)bytes >= sizeof(header))
            take(&datagram.head, (size_t)bytes - sizeof(header), &source);
    }
    heard |= count;
    return count;
}

// While datagrams keep coming, the helper thread looks once a tick rather than waking for each,
// since the engine is probably reading them already.
static void on_read_tick(void) {
    read_datagrams();
    if (heard)
        weft_timer_arm(&reader, READ_TICK);
    else
        weft_net_watch(&port);
    heard = false;
}

static void on_datagram(weft_watch *watch) {
    (void)watch;
    heard = true;
    on_read_tick();
}

static bool poll_socket(void) {
    if (!atomic_load_explicit(&in_use, memory_order_relaxed))
        return false;
    weft_retransmit_serve();
    uint64_t now = weft_now();
    bool moved = false;
    if (weft_looks_due(&looks, now)) {
        weft_net_lock();
        moved = read_datagrams();
        weft_net_unlock();
    }
    if (moved)
        looks.traffic = now;
    return weft_retransmit_deliver() || moved;
}

static void beat(void *peer) {
    path *way = peer;
    if (++way->silence > WEFT_NET_PATIENCE)
        weft_net_silent(way->carrier.peer, way->address.host,
                        "it has died or been stopped, or the network to it has failed");
    if (way->silence > 1 && is_found(way))
        ask(way);
    else if (way->silence > 1)
        seek(way);
}

static void release(void *peer) {
    weft_retransmit_release(&((path *)peer)->carrier);
}

static void finish(void) {
    weft_list_init(&seeking);
    weft_timer_close(&seeker);
    weft_timer_close(&reader);
    weft_net_unwatch(&port);
    weft_progress_unwatch(port.descriptor);
    close(port.descriptor);
    port.descriptor = -1;
    weft_poller_remove(poll_socket);
    in_use = false;
}

static int start(void) {
    WEFT_TRY(weft_timer_open(&seeker, on_seek));
    WEFT_TRY(weft_timer_open(&reader, on_read_tick));
    WEFT_TRY(weft_address_bind(SOCK_DGRAM, &port.descriptor, &own));
    getsockopt(port.descriptor, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    setsockopt(port.descriptor, SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    port.events = EPOLLIN | EPOLLONESHOT;
    port.ready = on_datagram;
    weft_net_watch(&port);
    weft_poller_add(poll_socket);
    return weft_progress_watch(port.descriptor, EPOLLIN);
}

static weft_network network = {.start = start, .stop = finish, .beat = beat, .release = release};

static void stop(void) {
    weft_net_stop(&network);
}

static int listen_once(void *address, size_t *bytes) {
    WEFT_TRY(weft_net_listen(&network));
    weft_address_write(&own, address, bytes);
    return WEFT_OK;
}

// Without `link`, it only watches the peer.
static int open_link(int peer, const void *published, size_t bytes, weft_link **link) {
    weft_addresses address;
    WEFT_TRY(weft_address_read(&address, published, bytes));
    weft_net_lock();
    path *way = path_to(peer, &address);
    if (link) {
        seek(way);
        *link = &way->carrier.link;
    }
    weft_net_unlock();
    return WEFT_OK;
}

const weft_transport weft_transport_udp = {
    .module = {.name = "udp",
               .summary = "Datagrams through one socket for all peers; needs retransmit",
               .provides = WEFT_PACKETS},
    .listen = listen_once,
    .open = open_link,
    .watches = true,
    .stop = stop,
};
