// A packet waits until the provider has room for it, and goes on filling meanwhile, so frames that
// queue share packets. The first that a peer gets is a question, which tells it how to answer.
//
// Packets lie in registered memory. When no more can be registered, as at `ulimit -l`, further
// packets lie in plain memory, and each is copied to a *staging* packet when its turn comes.
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <sys/types.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/identity.h"
#include "engine/peer/key.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/reassembly.h"
#include "modules/transport/net/wire.h"
#include "modules/transport/ofi/loadable/endpoint.h"

enum {
    PACKET_BYTES = 16 * 1024, // what ofi_rxm sends without a rendezvous of its own
    SLAB_PACKETS = 32,        // are registered as one
    STAGING_PACKETS = 16,
    MOST_UNPOSTED = 8,   // for each peer, before a frame is refused
    MOST_SENDING = 1024, // for all, before those with any under way are refused
    ROOM = 64 * 1024 + 1024,
};

enum { QUESTION = 1, ANSWER, BYTES };

typedef struct {
    uint64_t proof; // that the sender knows the job's secret
    uint64_t number;
    int32_t from;
    uint16_t purpose;
    uint16_t key; // the low bits of the number of the one that made the proof
} header;

typedef struct packet {
    weft_ofi_operation operation;
    bool is_registered;
    void *descriptor;
    struct packet *staged; // the copy that is posted in its place
    size_t bytes;          // with the header
    header head;
    char data[PACKET_BYTES - sizeof(header)];
} packet;

typedef struct {
    weft_registration registration;
    packet packets[SLAB_PACKETS];
} slab;

static weft_list spares, stages, unposted_receives;
static size_t packet_bytes;

static packet *packet_of(weft_ofi_operation *operation) {
    return WEFT_CONTAINER(operation, packet, operation);
}

static weft_ofi_operation *operation_at(weft_list *node) {
    return WEFT_CONTAINER(node, weft_ofi_operation, node);
}

// With no access, it cannot fail.
static int add_slab(uint64_t access) {
    slab *added = weft_alloc(sizeof *added);
    WEFT_TRY(weft_provider_register(&added->registration, added->packets, sizeof added->packets,
                                    access));
    for (packet *each = added->packets; each < added->packets + SLAB_PACKETS; each++) {
        each->is_registered = access != 0;
        each->descriptor = added->registration.descriptor;
        each->staged = NULL;
        weft_list_append(&spares, &each->operation.node);
    }
    return WEFT_OK;
}

static int find_spare(void) {
    return weft_list_empty(&spares) ? add_slab(FI_SEND | FI_RECV) : WEFT_OK;
}

static ssize_t post_from(const packet *source, packet *sent) {
    weft_ofi_operation *operation = &sent->operation;
    ssize_t result = fi_send(weft_provider.endpoint, &source->head, sent->bytes, source->descriptor,
                             operation->peer->address, &operation->context);
    operation->peer->packets -= !result;
    return result;
}

static ssize_t post_send(weft_ofi_operation *operation) {
    packet *sent = packet_of(operation);
    if (sent->is_registered)
        return post_from(sent, sent);
    if (weft_list_empty(&stages))
        return -FI_EAGAIN;
    packet *stage = packet_of(operation_at(stages.next));
    stage->head = sent->head;
    memcpy(stage->data, sent->data, sent->bytes - sizeof(header));
    ssize_t result = post_from(stage, sent);
    if (!result) {
        weft_list_remove(&stage->operation.node);
        sent->staged = stage;
    }
    return result;
}

void weft_packets_drop(weft_ofi_operation *operation) {
    packet *dropped = packet_of(operation);
    if (dropped->staged)
        weft_list_append(&stages, &dropped->staged->operation.node);
    dropped->staged = NULL;
    weft_provider.sending--;
    weft_list_move(&operation->node, &spares);
}

static void on_sent(weft_ofi_operation *operation, size_t bytes) {
    (void)bytes;
    weft_packets_drop(operation);
}

static uint64_t proof_between(const uint8_t *key, int from, int to) {
    int32_t ranks[] = {from, to};
    return weft_net_short_tag(key, ranks, sizeof ranks);
}

static void make_proof(weft_ofi_peer *peer) {
    uint32_t number = weft_key_current();
    const uint8_t *key = weft_key_find_recent(number, weft_self.boot.rank);
    peer->key_out = (uint16_t)number;
    peer->proof_out = proof_between(key, weft_self.boot.rank, peer->contact.peer);
}

static packet *add_packet(weft_ofi_peer *peer, uint16_t purpose) {
    if (!peer->made)
        make_proof(peer);
    if (weft_list_empty(&spares) && add_slab(FI_SEND | FI_RECV))
        add_slab(0);
    packet *added = packet_of(operation_at(spares.previous));
    weft_list_move(&added->operation.node, &peer->unposted);
    added->operation.peer = peer;
    added->operation.post = post_send;
    added->operation.complete = on_sent;
    added->head =
        (header){peer->proof_out, peer->made++, weft_self.boot.rank, purpose, peer->key_out};
    added->bytes = sizeof(header);
    peer->packets++;
    weft_provider.sending++;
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

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_ofi_peer *peer = WEFT_CONTAINER(link, weft_ofi_peer, contact.link);
    pthread_mutex_lock(&weft_net_mutex);
    bool accepted = peer->packets < MOST_UNPOSTED &&
                    (weft_provider.sending < MOST_SENDING || (!peer->packets && !peer->posted));
    if (accepted) {
        if (!peer->made)
            add_question(peer);
        for (size_t done = 0, part; done < weft_wire_bytes(frame); done += part) {
            packet *last = open_packet(peer);
            part = weft_wire_copy(frame, payload, done, last->data + (last->bytes - sizeof(header)),
                                  packet_bytes - last->bytes);
            last->bytes += part;
        }
        weft_ofi_flush(peer);
        if (peer->packets) // completions may make room
            weft_ofi_advance();
        weft_ofi_attend();
    }
    pthread_mutex_unlock(&weft_net_mutex);
    weft_burst_resume();
    return accepted;
}

static bool has_true_proof(const header *head) {
    uint32_t current = weft_key_current();
    uint32_t number = current + (uint32_t)(int16_t)(head->key - current);
    const uint8_t *key = weft_key_find_recent(number, head->from);
    return key && head->proof == proof_between(key, head->from, weft_self.boot.rank);
}

// NULL for a stranger.
static weft_ofi_peer *sender_of(const header *head) {
    weft_ofi_peer *peer = weft_net_find(&weft_ofi_network, head->from);
    if (peer && peer->heard)
        return head->proof == peer->proof_in ? peer : NULL;
    if (!has_true_proof(head))
        return NULL;
    peer = weft_net_contact(&weft_ofi_network, head->from, NULL);
    peer->heard = true;
    peer->proof_in = head->proof;
    return peer;
}

// Questions and answers add nothing to the stream, but have their turns in it. So no frame comes
// before its sender's address.
static void on_received(weft_ofi_operation *operation, size_t bytes) {
    const packet *received = packet_of(operation);
    const header *head = &received->head;
    weft_list_move(&operation->node, &unposted_receives);
    weft_ofi_peer *peer = bytes < sizeof *head ? NULL : sender_of(head);
    if (!peer || head->number < peer->reassembly.arrived)
        return;
    peer->contact.silence = 0;
    bytes -= sizeof *head;
    if (head->purpose == QUESTION) {
        int failure = weft_ofi_learn(peer, received->data, bytes);
        if (failure && weft_provider.on_trial) // which the peer then fails
            return;
        if (failure)
            weft_panic("%s", weft_error_text());
        add_packet(peer, ANSWER);
        weft_ofi_flush(peer);
    }
    weft_reassembly_store(&peer->reassembly, head->number, received->data,
                          head->purpose == BYTES ? bytes : 0);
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

void weft_packets_prepare(void *contact) {
    weft_ofi_peer *peer = contact;
    peer->contact.link = (weft_link){.send = send_frame, .room = ROOM, .piece = 65536};
    peer->address = FI_ADDR_NOTAVAIL;
    weft_list_init(&peer->unposted);
    weft_reassembly_open(&peer->reassembly, peer->contact.peer);
}

int weft_packets_start(void) {
    const struct fi_info *info = weft_provider.info;
    packet_bytes = WEFT_MIN((size_t)PACKET_BYTES, info->ep_attr->max_msg_size);
    if (packet_bytes < sizeof(header) + sizeof(weft_ofi_address))
        return weft_fail(WEFT_ERR_SYSTEM, "ofi: the provider %s carries only %zu bytes at once",
                         weft_provider.address.provider, packet_bytes);
    weft_list_init(&spares);
    weft_list_init(&stages);
    weft_list_init(&unposted_receives);
    WEFT_TRY(find_spare());
    for (int i = 0; i < STAGING_PACKETS; i++)
        weft_list_move(spares.next, &stages);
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
