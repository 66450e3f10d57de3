// A packet waits until the provider has room for it, and goes on filling meanwhile, so frames that
// queue share packets. The first that a peer gets is a question, which tells it how to answer.
#include <rdma/fi_errno.h>

#include "modules/transport/net/burst.h"
#include "modules/transport/ofi/loadable/endpoint.h"

enum {
    PACKET_BYTES = 16 * 1024, // what ofi_rxm sends without a rendezvous of its own
    SLAB_PACKETS = 32,        // are registered as one
    MOST_UNPOSTED = 8,        // for each peer, before a frame is refused
    MOST_SENDING = 1024,      // for all, before those with any under way are refused
    ROOM = 64 * 1024 + 1024,
};

enum { QUESTION = 1, ANSWER, BYTES };

typedef struct {
    uint64_t proof; // that the sender knows the job's secret
    uint64_t number;
    int32_t from;
    uint32_t purpose;
} header;

typedef struct {
    weft_ofi_operation operation;
    void *descriptor;
    size_t bytes; // with the header
    header head;
    char data[PACKET_BYTES - sizeof(header)];
} packet;

typedef struct slab {
    struct slab *older;
    struct fid_mr *region;
    packet packets[SLAB_PACKETS];
} slab;

// The copy of a packet that has come.
typedef struct {
    weft_list node;
    header head;
    size_t bytes, read;
    char data[];
} arrival;

static slab *slabs;
static weft_list spares = WEFT_LIST_EMPTY(spares);
static weft_list unposted_receives = WEFT_LIST_EMPTY(unposted_receives);
static weft_list readable = WEFT_LIST_EMPTY(readable);
static size_t packet_bytes;
static unsigned sending;

static packet *packet_of(weft_ofi_operation *operation) {
    return WEFT_CONTAINER(operation, packet, operation);
}

static weft_ofi_operation *operation_at(weft_list *node) {
    return WEFT_CONTAINER(node, weft_ofi_operation, node);
}

static arrival *arrival_at(weft_list *node) {
    return WEFT_CONTAINER(node, arrival, node);
}

static int find_spare(void) {
    if (!weft_list_empty(&spares))
        return WEFT_OK;
    slab *added = weft_alloc(sizeof *added);
    added->older = slabs;
    slabs = added;
    WEFT_TRY(weft_provider_register(added->packets, sizeof added->packets, FI_SEND | FI_RECV,
                                    &added->region));
    for (packet *each = added->packets; each < added->packets + SLAB_PACKETS; each++) {
        each->descriptor = weft_provider_descriptor(added->region);
        weft_list_append(&spares, &each->operation.node);
    }
    return WEFT_OK;
}

static ssize_t post_send(weft_ofi_operation *operation) {
    packet *sent = packet_of(operation);
    ssize_t result = fi_send(weft_provider.endpoint, &sent->head, sent->bytes, sent->descriptor,
                             operation->peer->address, &operation->context);
    operation->peer->packets -= !result;
    return result;
}

static void on_sent(weft_ofi_operation *operation, size_t bytes) {
    (void)bytes;
    sending--;
    weft_list_move(&operation->node, &spares);
}

static packet *add_packet(weft_ofi_peer *peer, uint32_t purpose) {
    if (find_spare())
        weft_panic("%s", weft_error_text());
    packet *added = packet_of(operation_at(spares.previous));
    weft_list_move(&added->operation.node, &peer->unposted);
    added->operation.peer = peer;
    added->operation.post = post_send;
    added->operation.complete = on_sent;
    added->head = (header){peer->proof_out, peer->made++, weft_self.boot.rank, purpose};
    added->bytes = sizeof(header);
    peer->packets++;
    sending++;
    return added;
}

static void add_question(weft_ofi_peer *peer) {
    packet *question = add_packet(peer, QUESTION);
    memcpy(question->data, &weft_provider.address, weft_provider.address_bytes);
    question->bytes += weft_provider.address_bytes;
}

void weft_packets_ask(weft_ofi_peer *peer) {
    add_question(peer);
    weft_ofi_flush(peer);
}

static packet *open_packet(weft_ofi_peer *peer) {
    weft_ofi_operation *last = operation_at(peer->unposted.previous);
    if (weft_list_empty(&peer->unposted) || last->post != post_send ||
        packet_of(last)->head.purpose != BYTES || packet_of(last)->bytes == packet_bytes)
        return add_packet(peer, BYTES);
    return packet_of(last);
}

static void append(weft_ofi_peer *peer, const char *bytes, size_t count) {
    while (count) {
        packet *last = open_packet(peer);
        size_t part = WEFT_MIN(count, packet_bytes - last->bytes);
        memcpy(last->data + (last->bytes - sizeof(header)), bytes, part);
        last->bytes += part;
        bytes += part;
        count -= part;
    }
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    static const char padding[8];
    weft_ofi_peer *peer = WEFT_CONTAINER(link, weft_ofi_peer, link);
    weft_net_lock();
    bool accepted = peer->packets < MOST_UNPOSTED &&
                    (sending < MOST_SENDING || (!peer->packets && !peer->posted));
    if (accepted) {
        if (!peer->made)
            add_question(peer);
        append(peer, (const char *)frame, sizeof *frame);
        append(peer, payload, frame->bytes);
        append(peer, padding, weft_stream_padding(frame->bytes));
        weft_ofi_flush(peer);
        if (peer->packets) // completions may make room
            weft_ofi_advance();
        weft_ofi_attend();
    }
    weft_net_unlock();
    weft_burst_resume();
    return accepted;
}

static void close_link(weft_link *link) {
    (void)link;
}

static uint64_t proof_between(int from, int to) {
    int32_t ranks[] = {from, to};
    return weft_net_short_tag(ranks, sizeof ranks);
}

static void take_in_turn(weft_ofi_peer *peer, arrival *next) {
    peer->arrived++;
    if (next->head.purpose == BYTES) {
        weft_list_move(&next->node, &peer->ready);
        if (weft_list_empty(&peer->readable))
            weft_list_append(&readable, &peer->readable);
        return;
    }
    if (next->head.purpose == QUESTION) {
        if (weft_ofi_learn(peer, next->data, next->bytes))
            weft_panic("%s", weft_error_text());
        add_packet(peer, ANSWER);
        weft_ofi_flush(peer);
    }
    weft_list_remove(&next->node);
    free(next);
}

// NULL for a stranger.
static weft_ofi_peer *sender_of(const header *head) {
    weft_ofi_peer *peer = weft_ofi_find(head->from);
    if (head->proof != (peer ? peer->proof_in : proof_between(head->from, weft_self.boot.rank)))
        return NULL;
    return peer ? peer : weft_ofi_add(head->from);
}

static void on_received(weft_ofi_operation *operation, size_t bytes) {
    const packet *received = packet_of(operation);
    weft_list_move(&operation->node, &unposted_receives);
    weft_ofi_peer *peer = bytes < sizeof(header) ? NULL : sender_of(&received->head);
    if (!peer || received->head.number < peer->arrived)
        return;
    peer->silence = 0;
    bytes -= sizeof(header);
    arrival *copy = weft_alloc(sizeof *copy + bytes);
    *copy = (arrival){.head = received->head, .bytes = bytes};
    memcpy(copy->data, received->data, bytes);

    weft_list *after = &peer->early;
    while (after->previous != &peer->early &&
           arrival_at(after->previous)->head.number > copy->head.number)
        after = after->previous;
    weft_list_append(after, &copy->node);
    weft_list_each (node, &peer->early) {
        if (arrival_at(node)->head.number != peer->arrived)
            break;
        take_in_turn(peer, arrival_at(node));
    }
}

void weft_packets_repost(void) {
    weft_list_each (node, &unposted_receives) {
        packet *empty = packet_of(operation_at(node));
        ssize_t result = fi_recv(weft_provider.endpoint, &empty->head, packet_bytes,
                                 empty->descriptor, FI_ADDR_UNSPEC, &empty->operation.context);
        if (result == -FI_EAGAIN)
            return;
        if (result)
            weft_panic("ofi cannot post a receive: %s", fi_strerror((int)-result));
        weft_list_move(node, NULL);
    }
}

static ssize_t read_arrivals(weft_stream *stream, struct iovec *parts, int count) {
    weft_ofi_peer *peer = WEFT_CONTAINER(stream, weft_ofi_peer, stream);
    size_t total = 0, filled = 0;
    weft_net_lock();
    weft_list_each (node, &peer->ready) {
        arrival *first = arrival_at(node);
        while (count && first->read < first->bytes) {
            size_t bytes = WEFT_MIN(parts->iov_len - filled, first->bytes - first->read);
            memcpy((char *)parts->iov_base + filled, first->data + first->read, bytes);
            first->read += bytes;
            total += bytes;
            filled += bytes;
            if (filled == parts->iov_len)
                parts++, count--, filled = 0;
        }
        if (first->read < first->bytes)
            break;
        weft_list_remove(node);
        free(first);
    }
    weft_net_unlock();
    return (ssize_t)total;
}

// Only this takes peers out of the list, so the last stays in it until its turn.
bool weft_packets_deliver(void) {
    bool moved = false;
    for (weft_list *node = &readable, *last = readable.previous; node != last;) {
        node = readable.next;
        weft_ofi_peer *peer = WEFT_CONTAINER(node, weft_ofi_peer, readable);
        weft_net_unlock();
        bool held = weft_stream_serve(&peer->stream, &moved);
        weft_net_lock();
        weft_list_move(node, held || !weft_list_empty(&peer->ready) ? &readable : NULL);
    }
    return moved;
}

void weft_packets_prepare(weft_ofi_peer *peer, int number) {
    peer->link = (weft_link){.send = send_frame, .close = close_link, .room = ROOM, .piece = 65536};
    peer->stream = (weft_stream){.source = read_arrivals, .peer = number};
    peer->proof_out = proof_between(weft_self.boot.rank, number);
    peer->proof_in = proof_between(number, weft_self.boot.rank);
    weft_list_init(&peer->early);
    weft_list_init(&peer->ready);
    weft_list_init(&peer->readable);
}

void weft_packets_release(weft_ofi_peer *peer) {
    weft_list_each (node, &peer->early)
        free(arrival_at(node));
    weft_list_each (node, &peer->ready)
        free(arrival_at(node));
    weft_stream_reset(&peer->stream);
}

int weft_packets_start(void) {
    const struct fi_info *info = weft_provider.info;
    packet_bytes = WEFT_MIN((size_t)PACKET_BYTES, info->ep_attr->max_msg_size);
    if (packet_bytes < sizeof(header) + sizeof(weft_ofi_address))
        return weft_fail(WEFT_ERR_SYSTEM, "ofi: the provider %s carries only %zu bytes at once",
                         weft_provider.address.provider, packet_bytes);
    for (size_t i = 0; i < WEFT_MIN((size_t)WEFT_OFI_RECEIVES, info->rx_attr->size); i++) {
        WEFT_TRY(find_spare());
        weft_ofi_operation *receive = operation_at(spares.next);
        weft_list_move(&receive->node, &unposted_receives);
        receive->peer = NULL;
        receive->complete = on_received;
    }
    weft_packets_repost();
    return WEFT_OK;
}

void weft_packets_stop(void) {
    while (slabs) {
        slab *older = slabs->older;
        weft_provider_deregister(slabs->region);
        free(slabs);
        slabs = older;
    }
    weft_list_init(&spares);
    weft_list_init(&unposted_receives);
    weft_list_init(&readable);
    sending = 0;
}
