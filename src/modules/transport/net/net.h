// What the socket transports share: service by the helper thread, the time-out, and proof of the
// job's secret.
//
// Whatever cannot wait for the program's next MPI call (greetings, leftover bytes, lost datagrams,
// liveness) is done in callbacks on the helper thread. They run under one lock, which also guards
// all that they touch. They never call the engine.
#pragma once

#include "base/siphash.h"
#include "engine/helper.h"

enum { WEFT_MICROSECOND = 1000, WEFT_MILLISECOND = 1000 * 1000 };

// Unless `*listening` is set, sets it, starts the service and calls `start` with the lock. If that
// fails it calls `stop`, which as ever must end with weft_net_stop and clear the flag.
int weft_net_listen(bool *listening, int (*start)(void), void (*stop)(void));
void weft_net_stop(void);

void weft_net_lock(void);
void weft_net_unlock(void);

// Runs one callback that is due on the calling thread, which must not hold the lock. Says
// whether there was one.
bool weft_net_serve(void);

// The rest need the lock. Watching again changes the events. Any thread may remove any watch.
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

// A pointer for each peer, NULL until set.
typedef struct {
    void **entries;
    size_t count;
} weft_peer_map;

void **weft_peer_entry(weft_peer_map *map, int peer);
void weft_peer_map_clear(weft_peer_map *map);
