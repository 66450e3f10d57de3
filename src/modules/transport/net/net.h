// What the network transports share. This file has their start and end, their peers, their turn of
// progress, the time-out, and proof of the job's secret.
//
//   address.h     where a rank listens
//   handshake.h   opens connections
//   wire.h        frames as a stream of bytes
//   reassembly.h  such a stream, from packets
//   timers.h      work that is tried again and again
//   burst.h       lets small frames share a write
//   carrier.h     what `retransmit` stands on
//   port.h        lets two jobs meet
//   pulse.h       tells a stopped rank from a dead one
//
// Whatever cannot wait for the program's next MPI call (handshakes, leftover bytes, lost datagrams,
// liveness) is done in callbacks on the helper thread. They run under one lock, which also guards
// all that they touch. They never call the engine.
#pragma once

#include <pthread.h>

#include "base/array.h"
#include "base/list.h"
#include "base/siphash.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/helper.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/timers.h"

// The start of what a transport keeps for a peer. It is zeroed, and lasts until the peer is closed.
typedef struct {
    weft_link link; // serves each link to the peer in turn
    struct weft_network *network;
    int peer;
    weft_addresses address;          // ranked
    bool watched;                    // though no link to it may ever be opened
    unsigned silence;                // in beats
    weft_list member;                // of the heartbeat
    struct weft_witness_call *calls; // to its witness (pulse.h), while it is silent

    // For `retransmit` (carrier.h).
    size_t packet_bytes;          // the largest payload to post; it may grow
    struct weft_session *session; // NULL until a packet goes either way
} weft_contact;

// One transport. Its functions but `look` are called with the lock.
typedef struct weft_network {
    int (*start)(void);
    void (*stop)(void); // also after a start that has failed

    // Reads what has come, and says whether anything had. A look is a system call, which would slow
    // every wait for shared memory. So it comes on each turn only while the network is `lively`,
    // just after traffic, and otherwise now and then.
    bool (*look)(bool lively);
    _Atomic int wanted;       // no looks while this is zero; only a hint, so read relaxed
    uint64_t traffic, looked; // when each last happened

    // For each contact.
    size_t contact_bytes;
    void (*prepare)(void *contact);
    void (*connect)(void *contact); // for weft_net_open
    void (*beat)(void *contact);    // see WEFT_NET_PATIENCE
    void (*release)(void *contact); // when its peer is closed, or after `stop`
    // Optional. For a closed peer, in place of `release`: it frees the contact itself, when it can.
    void (*retire)(void *contact);

    // For `retransmit`: sends a packet towards the peer's weft_retransmit_take, or returns false if
    // it cannot yet. Any thread may call it.
    bool (*post)(void *contact, const weft_frame *frame, const void *payload);
    bool lossy; // packets can vanish without notice; otherwise only before a resume

    // The rest is net.c's.
    weft_list member; // zeroed unless it listens
    WEFT_ARRAY(weft_contact *) contacts;
} weft_network;

// For weft_transport's functions. `published` is a weft_addresses. The last stops every network.
int weft_net_listen(weft_network *network);
int weft_net_open(weft_network *network, int peer, const void *published, size_t bytes,
                  weft_link **link);
void weft_net_close_peer(weft_network *network, int peer);
void weft_net_stop(void);

extern pthread_mutex_t weft_net_mutex; // "the lock", here and in the transports

// Epoll sets of watches. Adding one again changes its events. The second runs one callback that is
// due, since that may free the watch of the next, and says whether there was one.
void weft_watches_add(int set, weft_watch *watch);
bool weft_watches_serve(int set);

// Its descriptor is the set that the helper thread serves with the lock. Unlike the helper's own,
// any thread may remove a watch from it.
extern weft_watch weft_net_service;

// Serves that set once on the calling thread, which must not hold the lock.
bool weft_net_serve(void);

// The rest need the lock.

// A peer's contact, or NULL. The second makes it if there is none, with the address if one is
// given.
static inline void *weft_net_find(const weft_network *network, int peer) {
    return (size_t)peer < network->contacts.count ? network->contacts.items[peer] : NULL;
}
void *weft_net_contact(weft_network *network, int peer, const weft_addresses *address);

// Ends the engine's sleep, unless it is this thread that runs it.
void weft_net_wake(void);

// A peer is given up after this many beats of silence, which is within WEFT_TIMEOUT. Silence is
// counted in beats rather than read from the clock so that a job may be suspended and resumed.
enum { WEFT_NET_PATIENCE = 9 };
uint64_t weft_net_beat(void);  // in nanoseconds; zero if peers are never given up
double weft_net_timeout(void); // in seconds; the default if they are not

// Counts a beat of silence, which may end the job unless the peer's witness shows it to be stopped.
// Says whether to ask for a sign of life.
bool weft_net_doubts(weft_contact *contact);

// These end the job.
_Noreturn void weft_net_silent(const weft_contact *contact, const char *detail);
_Noreturn void weft_net_unaddressed(const weft_contact *contact);

// Only a rank of this job can make the tag, with a key of engine/peer/key.h.
uint64_t weft_net_short_tag(const uint8_t *key, const void *message, size_t bytes);
