// The udp transport: one socket for all peers, carrying the packets of `retransmit`.
//
// A rank asks each of a peer's addresses in turn until one answers, and only then sends it data.
// The same question, put to a peer that has been silent, is the test of life; the helper thread
// answers it. Every datagram's header is signed with the job's secret, and includes its payload's
// checksum.

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/list.h"
#include "base/siphash.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/helper.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/peer/key.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/pulse.h"
#include "modules/transport/net/reassembly.h"
#include "modules/transport/net/timers.h"

enum { QUESTION = 1, ANSWER, PACKET };

enum {
    SAFE_BYTES = 1232, // fit in a datagram on any IPv6 path
    IP_HEADERS = 48,
    SOCKET_BUFFER = 4 * 1024 * 1024,
    BATCH = 64, // datagrams read in one turn
};

typedef struct {
    int32_t from, to;
    uint32_t purpose;
    uint32_t key;     // the number of the one that signs it
    weft_frame frame; // a question's payload is the asker's address
    uint8_t tag[WEFT_SIPHASH_BYTES];
} header;

typedef struct {
    weft_contact contact;
    weft_endpoint endpoint; // AF_UNSPEC until the peer has been heard from it
    weft_list seeking;
    unsigned questions;
} path;

// All of these are under weft_net_mutex.
static weft_watch port;
static int family;
static weft_addresses own;
static weft_network network;
static bool heard; // anything, since the last tick of `reader`

static bool transmit(const weft_endpoint *to, int peer, int purpose, const weft_frame *frame,
                     const void *payload) {
    header head = {weft_self.boot.rank, peer, (uint32_t)purpose, weft_key_current(), *frame, {0}};
    const uint8_t *key = weft_key_find(head.key, peer);
    if (!key) // a move has just replaced it
        return false;
    weft_siphash(key, &head, offsetof(header, tag), head.tag);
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

static bool post(void *contact, const weft_frame *frame, const void *payload) {
    path *way = contact;
    return is_found(way) && transmit(&way->endpoint, way->contact.peer, PACKET, frame, payload);
}

static void ask(weft_list *member) {
    path *way = WEFT_CONTAINER(member, path, seeking);
    const weft_addresses *address = &way->contact.address;
    if (!is_found(way) && !address->count)
        weft_net_unaddressed(&way->contact);
    weft_endpoint to = way->endpoint;
    if (!is_found(way))
        to = weft_address_endpoint(address, (int)(way->questions++ % address->count), family);
    weft_frame frame = {.bytes = sizeof own, .word = {weft_checksum(&own, sizeof own, 0)}};
    transmit(&to, way->contact.peer, QUESTION, &frame, &own);
}

static weft_timers seeking = {.on_tick = ask, .period = 20 * WEFT_MILLISECOND};

static void seek(void *contact) {
    path *way = contact;
    if (is_found(way) || weft_timers_has(&way->seeking))
        return;
    weft_timers_add(&seeking, &way->seeking);
    ask(&way->seeking);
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
    way->contact.packet_bytes = datagram_bytes(endpoint) - sizeof(header);
    weft_timers_remove(&seeking, &way->seeking);
    weft_retransmit_resume(&way->contact);
}

static void take(const header *head, size_t bytes, const weft_endpoint *source) {
    uint8_t tag[WEFT_SIPHASH_BYTES];
    const uint8_t *key = weft_key_find(head->key, head->from);
    if (!key)
        return;
    weft_siphash(key, head, offsetof(header, tag), tag);
    if (!weft_secrets_equal(tag, head->tag, sizeof tag) || head->to != weft_self.boot.rank ||
        head->frame.bytes != bytes)
        return;
    if (head->purpose == QUESTION) {
        if (head->frame.word[0] != weft_checksum(head + 1, bytes, 0))
            return;
        weft_contact *asker = weft_net_contact(&network, head->from, (const void *)(head + 1));
        asker->silence = 0;
        transmit(source, head->from, ANSWER, &(weft_frame){0}, NULL);
        return;
    }
    path *way = weft_net_find(&network, head->from);
    if (!way)
        return;
    way->contact.silence = 0;
    if (!is_found(way))
        found(way, source);
    if (head->purpose == PACKET)
        weft_retransmit_take(&way->contact, &head->frame, head + 1);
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
static void on_read_tick(weft_list *member);
static weft_timers reader = {.on_tick = on_read_tick, .period = WEFT_MILLISECOND};

static void on_read_tick(weft_list *member) {
    read_datagrams();
    if (!heard) {
        weft_timers_remove(&reader, member);
        weft_watches_add(weft_net_service.descriptor, &port);
    }
    heard = false;
}

static void on_datagram(weft_watch *watch) {
    static weft_list member;
    (void)watch;
    read_datagrams();
    weft_timers_add(&reader, &member);
}

static bool look(bool lively) {
    (void)lively;
    weft_retransmit_serve();
    WEFT_HOLD(&weft_net_mutex);
    return read_datagrams();
}

static void prepare(void *contact) {
    ((weft_contact *)contact)->packet_bytes = SAFE_BYTES - sizeof(header);
    network.wanted = 1;
}

static void beat(void *contact) {
    path *way = contact;
    if (!weft_net_doubts(contact))
        return;
    if (is_found(way))
        ask(&way->seeking);
    else
        seek(way);
}

static void release(void *contact) {
    path *way = contact;
    weft_timers_remove(&seeking, &way->seeking);
    weft_retransmit_release(contact);
}

static int start(void) {
    port = (weft_watch){-1, EPOLLIN | EPOLLONESHOT, on_datagram};
    WEFT_TRY(weft_address_bind(SOCK_DGRAM, &port.descriptor, &own));
    WEFT_TRY(weft_witness_listen(&own));
    getsockopt(port.descriptor, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    setsockopt(port.descriptor, SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_BUFFER}, sizeof(int));
    WEFT_TRY(weft_progress_watch(port.descriptor, EPOLLIN));
    weft_watches_add(weft_net_service.descriptor, &port);
    return WEFT_OK;
}

static void stop(void) {
    weft_progress_unwatch(port.descriptor);
    close(port.descriptor);
}

static weft_network network = {
    .start = start,
    .stop = stop,
    .look = look,
    .contact_bytes = sizeof(path),
    .prepare = prepare,
    .connect = seek,
    .beat = beat,
    .release = release,
    .post = post,
    .lossy = true,
};

static int listen_once(void *address, size_t *bytes) {
    WEFT_TRY(weft_net_listen(&network));
    weft_address_write(&own, address, bytes);
    return WEFT_OK;
}

static int open_link(int peer, const void *address, size_t bytes, weft_link **link) {
    return weft_net_open(&network, peer, address, bytes, link);
}

static void close_peer(int peer) {
    weft_net_close_peer(&network, peer);
}

const weft_transport weft_transport_udp = {
    .module = {.name = "udp",
               .summary = "Datagrams through one socket for all peers; needs retransmit",
               .provides = WEFT_PACKETS},
    .listen = listen_once,
    .open = open_link,
    .watches = true,
    .stop = weft_net_stop,
    .look_ahead = weft_address_look_ahead,
    .close_peer = close_peer,
};
