// Progress and waiting. Work advances only inside MPI calls, and every wait drives all of it.
#pragma once

#include "engine/core/identity.h"
#include "engine/core/slot.h"

// Advances what it can without waiting, and says whether it did anything. It runs on every turn
// of every wait, so a part with no work should take its poller out.
typedef bool weft_poller(void);

// Both may be repeated, and may be called from a poller.
void weft_poller_add(weft_poller *poller);
void weft_poller_remove(weft_poller *poller);

// Has the next turn of progress call `poller` once. Any thread may ask, without the lock.
void weft_progress_summon(weft_poller *poller);

// A sleeping rank wakes when one of these descriptors has one of its epoll `events`. Some poller
// must then consume the event. Watching again changes the events.
int weft_progress_watch(int descriptor, uint32_t events);
void weft_progress_unwatch(int descriptor);

// For a poller that has no such descriptor: from now on, no sleep is longer than a millisecond.
void weft_progress_sleep_lightly(void);

// Makes the next sleep a short one, and those after it longer again.
void weft_progress_sleep_briefly(void);

// One turn of every poller; says whether any did something.
bool weft_progress(void);

// One turn on behalf of a call that only tests. If nothing happens, it lets other threads, and on
// a crowded host other ranks, run.
void weft_progress_once(void);

// Set it when something that another thread may be waiting for has happened outside a poller.
extern bool weft_state_changed;

typedef struct {
    unsigned turns;  // since anything happened
    unsigned number; // the watcher's own
    uint64_t since;  // the wait module's own
    // What it is for (see WEFT_WAIT_FOR). If NULL, for any peer, but for none of this rank's sends.
    const void *awaited;
    uint64_t began, next_probe, probes_seen; // the watcher's own, once `began` is set
} weft_waiter;

// If set, it is called after each turn in which nothing happened; with NULL, for a test.
extern void (*weft_wait_watcher)(weft_waiter *waiter);

void weft_wait_turn(weft_waiter *waiter);

// The one way to wait. If the condition is in shared memory, whoever makes it true must call
// weft_doorbell_wake. Other threads run meanwhile. Never wait in a poller or a frame's handler.
#define WEFT_WAIT_UNTIL(condition) WEFT_WAIT_FOR(&weft_wait, condition)

// The same, telling flow control what the wait is for: a send or receive, the `owner` of several,
// or a channel. With any other address it may be for anything.
#define WEFT_WAIT_FOR(what, condition)                                                             \
    for (weft_waiter waiter_ = {.awaited = (what)}; !(condition);)                                 \
    weft_wait_turn(&waiter_)

// What a wait does after a turn in which nothing happened.
typedef enum { WEFT_SPIN, WEFT_YIELD, WEFT_SLEEP } weft_pause;

typedef struct {
    weft_module module;
    weft_pause (*pause)(weft_waiter *waiter);
} weft_wait_strategy;

extern weft_slot weft_wait_slot;
extern const weft_wait_strategy *weft_wait;

// The host's ranks outnumber the cores, or the CPU quota, that they may use.
extern bool weft_crowded;

// How a sleeping wait is woken. The doorbell fills this in (engine/host/doorbell.h).
typedef struct {
    _Atomic uint32_t *asleep; // set before a sleep, and cleared by the rank that ends it
    void (*interrupt)(void);  // ends a sleep, from any thread of this process
    void (*woken)(void);      // called after a sleep that something ended
} weft_sleep_hooks;

extern weft_sleep_hooks weft_sleeper;

int weft_progress_start(void);
void weft_progress_stop(void);

// Ends the sleep of this process's waits. Any thread may call it, without the lock.
void weft_progress_interrupt(void);
