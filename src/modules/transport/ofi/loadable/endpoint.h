// One endpoint serves all peers.
//
//   offers.c    chooses the provider and the adapter
//   provider.c  opens them, and registers memory as they demand
//   trial.c     finds whether they reach the other ranks
//   packets.c   links: each peer's frames form a stream, cut into numbered packets
//   reads.c     RMA reads and writes, for the rdma protocol and for windows
//   endpoint.c  the module, peers, completions and liveness
//
// No order is asked of the provider, of messages or of completions: the receiver sorts packets by
// their numbers. Nor is progress: when the engine is not polling, the helper thread does. It copies
// packets out as they come, so a rank that computes still answers, and stalls no shared queue.
//
// Opening is slow, so it is done before the network starts, under a mutex of its own. From then on
// libfabric is called only under weft_net_mutex. Functions here need it unless they say otherwise.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <sys/types.h>

#include "base/list.h"
#include "boot/boot.h"
#include "engine/channel/adapters.h"
#include "engine/p2p/transfer.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/pulse.h"
#include "modules/transport/net/reassembly.h"
#include "modules/transport/ofi/ofi.h"

enum { WEFT_OFI_RECEIVES = 64 }; // the most that are posted

enum { WEFT_OFI_IPS = 4 };

// What a rank publishes, less the unused end of `name`.
typedef struct {
    char host[56], provider[36];
    uint16_t witness, ip_count; // where its witness listens (net/pulse.h)
    struct in6_addr ips[WEFT_OFI_IPS];
    char name[WEFT_BOOT_VALUE - 96 - WEFT_OFI_IPS * sizeof(struct in6_addr)];
} weft_ofi_address;

typedef struct {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    weft_ofi_address address;
    size_t address_bytes;
    unsigned posted, sending, exposures; // operations; packets, posted or not; regions
    bool on_trial;                       // no failure of a peer ends the job
} weft_ofi_provider;

extern weft_ofi_provider weft_provider;

// It begins an allocation, which lasts until it is released or the provider closes.
typedef struct {
    weft_list node;
    struct fid_mr *region; // NULL if the access is local, and the provider needs nothing for that
    void *descriptor;
} weft_registration;

typedef struct {
    weft_contact contact; // whose address is that of its witness
    fi_addr_t address;    // FI_ADDR_NOTAVAIL until it is known

    weft_list unposted;           // operations, in order
    weft_list stalled;            // in a timer list while there are any
    unsigned posted;              // and not yet complete
    unsigned packets;             // among the unposted
    uint64_t made;                // packets, ever
    uint64_t proof_out, proof_in; // each is fixed by the first packet that goes its way
    uint16_t key_out;             // the low bits of the number of the key that made `proof_out`
    bool heard;                   // a packet has come
    weft_reassembly reassembly;

    int error; // of the first operation that failed
    weft_list failed;
    weft_list retired; // zeroed, unless it is closed and waits for the end of what was posted
} weft_ofi_peer;

extern weft_network weft_ofi_network;

// The context of each operation.
typedef struct weft_ofi_operation {
    struct fi_context2 context; // the provider's
    weft_list node;
    weft_ofi_peer *peer; // NULL for a receive
    ssize_t (*post)(struct weft_ofi_operation *operation);
    void (*complete)(struct weft_ofi_operation *operation, size_t bytes);
} weft_ofi_operation;

extern const weft_adapter_trial weft_ofi_trial;

// What the latest opening could choose from; failing that, the first asks libfabric. These need the
// mutex for opening, or that no other thread opens.
int weft_provider_adapters(void);
int weft_provider_choices(void);
bool weft_provider_name_choice(int choice, char name[WEFT_ADAPTER_NAME]);

// For a trial, `wanted` is as in weft_adapter_trial. These take the locks that they need.
int weft_ofi_open(bool on_trial, const char *wanted);
int weft_ofi_publish(void *address, size_t *bytes); // starts the network

// Needs the mutex for opening instead. It also posts the receives, and leaves nothing open if it
// fails.
int weft_provider_open(bool on_trial, const char *wanted);
void weft_provider_close(void);

// Takes over the allocation, and frees it on failure.
int weft_provider_register(weft_registration *made, const void *base, size_t bytes,
                           uint64_t access);
void weft_provider_release(weft_registration *registration);

int weft_ofi_learn(weft_ofi_peer *peer, const void *published, size_t bytes);

// Posts the peer's operations, as far as the provider has room, and sees that the rest will follow.
void weft_ofi_flush(weft_ofi_peer *peer);

// Takes completions, and posts what was waiting. Says whether there were any.
bool weft_ofi_advance(void);

// Has the helper thread advance soon, and for as long as anything is under way.
void weft_ofi_attend(void);

int weft_packets_start(void);
void weft_packets_prepare(void *contact);
void weft_packets_ask(weft_ofi_peer *peer); // for a sign of life
void weft_packets_repost(void);
void weft_packets_drop(weft_ofi_operation *operation); // one to be sent, whatever has come of it

// These two take the lock.
weft_region *weft_reads_expose(const void *base, size_t bytes, bool writable);
bool weft_reads_begin(const weft_ofi_copy *copy);

// Tells the engine of the copies that have finished, if any. It releases the lock meanwhile.
bool weft_reads_deliver(void);
