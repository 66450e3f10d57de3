// What the network transports share: their start and end, service by the helper thread, the
// time-out, and proof of the job's secret.
//
// Whatever cannot wait for the program's next MPI call (greetings, leftover bytes, lost datagrams,
// liveness) is done in callbacks on the helper thread. They run under one lock, which also guards
// all that they touch. They never call the engine.
#pragma once

#include "base/array.h"
#include "base/list.h"
#include "base/siphash.h"
#include "engine/helper.h"

enum { WEFT_MICROSECOND = 1000, WEFT_MILLISECOND = 1000 * 1000 };

// One transport. Its functions are called with the lock.
typedef struct {
    int (*start)(void);
    void (*stop)(void); // also after a start that has failed
    // For each peer: on every beat (see WEFT_NET_PATIENCE); and after `stop`, before it is freed.
    void (*beat)(void *peer);
    void (*release)(void *peer);

    // The rest is net.c's.
    weft_list member;
    bool listening;
    WEFT_ARRAY(void *) peers;
} weft_network;

// Both may be repeated.
int weft_net_listen(weft_network *network);
void weft_net_stop(weft_network *network);

void weft_net_lock(void);
void weft_net_unlock(void);

// Runs one callback that is due on the calling thread, which must not hold the lock. Says
// whether there was one.
bool weft_net_serve(void);

// The rest need the lock.

// What the transport keeps for a peer until it stops: NULL until it is added, and then zeroed.
static inline void *weft_net_peer(const weft_network *network, int peer) {
    return (size_t)peer < network->peers.count ? network->peers.items[peer] : NULL;
}
void *weft_net_add_peer(weft_network *network, int peer, size_t bytes);

// Watching again changes the events. Any thread may remove any watch.
void weft_net_watch(weft_watch *watch);
void weft_net_unwatch(weft_watch *watch);

typedef struct {
    weft_watch watch;
    uint64_t due; // zero unless it is armed
    void (*ring)(void);
} weft_timer;

int weft_timer_open(weft_timer *timer, void (*ring)(void));
void weft_timer_close(weft_timer *timer);

// Rings once, after `nanoseconds`. Does nothing if the timer is armed already or the time is zero.
void weft_timer_arm(weft_timer *timer, uint64_t nanoseconds);

// For a timer whose earlier work is all done: rings after between half and all of `nanoseconds`.
// Putting off a ring is much cheaper than waking the helper thread for nothing.
void weft_timer_renew(weft_timer *timer, uint64_t nanoseconds);

// A peer is given up after this many beats of silence, which is within WEFT_TIMEOUT. Silence is
// counted in beats rather than read from the clock so that a job may be suspended and resumed.
enum { WEFT_NET_PATIENCE = 9 };
extern uint64_t weft_net_beat; // in nanoseconds; zero if peers are never given up

// These end the job.
_Noreturn void weft_net_silent(int peer, const char *host, const char *detail);
_Noreturn void weft_net_unaddressed(int peer, const char *host);

// Only a rank of this job can make the tag.
void weft_net_sign(const void *message, size_t bytes, uint8_t tag[WEFT_SIPHASH_BYTES]);
uint64_t weft_net_short_tag(const void *message, size_t bytes);
