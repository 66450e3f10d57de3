#include "engine/core/progress.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/core/lock.h"

// Sleeps start short, because a wake-up can be missed just after a rank has announced its
// sleep (see weft_doorbell_wake).
enum { POLLERS = 32, FIRST_SLEEP_MS = 1 };

weft_slot weft_wait_slot = {.name = "wait"};
const weft_wait_strategy *weft_wait;
bool weft_state_changed, weft_crowded;
weft_sleep_hooks weft_sleeper;
void (*weft_wait_watcher)(weft_waiter *waiter);

static weft_poller *pollers[POLLERS];
static int poller_count;

// Pollers that other threads want called once. These publish nothing: each poller locks what it
// shares.
static weft_poller *_Atomic requested_pollers[8];
static _Atomic bool any_requested;

static int watched = -1; // the one pollable set
static int sleep_ms, longest_sleep_ms = WEFT_LONGEST_SLEEP_MS;

void weft_poller_add(weft_poller *poller) {
    for (int i = 0; i < poller_count; i++)
        if (pollers[i] == poller)
            return;
    if (poller_count == POLLERS)
        weft_panic("more than %d parts want polling", POLLERS);
    pollers[poller_count++] = poller;
    weft_state_changed = true;
}

// weft_progress goes downwards, so a poller that this moves is at worst called twice in a turn.
void weft_poller_remove(weft_poller *poller) {
    for (int i = 0; i < poller_count; i++)
        if (pollers[i] == poller)
            pollers[i] = pollers[--poller_count];
}

static void request_poller(weft_poller *poller) {
    for (size_t i = 0; i < WEFT_COUNT(requested_pollers); i++) {
        weft_poller *there = NULL;
        if (atomic_compare_exchange_strong(&requested_pollers[i], &there, poller) ||
            there == poller)
            return;
    }
    weft_panic("more than %zu pollers were summoned at once", WEFT_COUNT(requested_pollers));
}

void weft_progress_summon(weft_poller *poller) {
    request_poller(poller);
    atomic_store(&any_requested, true);
    weft_progress_interrupt();
}

static WEFT_COLD bool run_requested_pollers(void) {
    bool busy = false;
    atomic_store(&any_requested, false);
    for (size_t i = 0; i < WEFT_COUNT(requested_pollers); i++) {
        weft_poller *poller = atomic_exchange(&requested_pollers[i], NULL);
        if (poller)
            busy |= poller();
    }
    return busy;
}

WEFT_INLINE bool poll_all(void) {
    bool busy = false;
    if (weft_unlikely(atomic_load_explicit(&any_requested, memory_order_relaxed)))
        busy = run_requested_pollers();
    for (int i = poller_count; i-- > 0;)
        busy |= pollers[i]();
    weft_state_changed |= busy;
    return busy;
}

bool weft_progress(void) {
    return poll_all();
}

int weft_progress_watch(int descriptor, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = descriptor};
    if (epoll_ctl(watched, EPOLL_CTL_ADD, descriptor, &event) &&
        (errno != EEXIST || epoll_ctl(watched, EPOLL_CTL_MOD, descriptor, &event)))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot watch a descriptor: %m");
    return WEFT_OK;
}

void weft_progress_unwatch(int descriptor) {
    epoll_ctl(watched, EPOLL_CTL_DEL, descriptor, NULL);
}

void weft_progress_sleep_lightly(void) {
    sleep_ms = longest_sleep_ms = FIRST_SLEEP_MS;
}

void weft_progress_sleep_briefly(void) {
    sleep_ms = FIRST_SLEEP_MS;
}

void weft_progress_interrupt(void) {
    if (weft_sleeper.interrupt)
        weft_sleeper.interrupt();
}

static void sleep_on_set(int milliseconds) {
    struct epoll_event event;
    if (epoll_wait(watched, &event, 1, milliseconds) > 0)
        weft_sleeper.woken();
}

// The first call only raises the flag, so that the waiter looks once more before it sleeps.
static void sleep_until_event(void) {
    _Atomic uint32_t *asleep = weft_sleeper.asleep;
    if (!atomic_load_explicit(asleep, memory_order_relaxed)) {
        atomic_store(asleep, 1); // pairs with weft_doorbell_wake
        atomic_thread_fence(memory_order_seq_cst);
        sleep_ms = FIRST_SLEEP_MS;
        return;
    }
    if (weft_threaded && weft_state_changed) {
        weft_lock_share();
        return;
    }
    int milliseconds = sleep_ms;
    sleep_ms = WEFT_MIN(2 * sleep_ms, longest_sleep_ms);
    weft_lock_sleep(sleep_on_set, milliseconds);
}

void weft_wait_turn(weft_waiter *waiter) {
    if (poll_all()) {
        waiter->turns = 0;
        return;
    }
    if (weft_unlikely(weft_wait_watcher))
        weft_wait_watcher(waiter);
    weft_pause pause = weft_wait->pause(waiter);
    waiter->turns++;
    if (weft_likely(pause == WEFT_SPIN)) {
        weft_relax();
        if (weft_unlikely(weft_threaded))
            weft_lock_share();
    } else if (pause == WEFT_YIELD) {
        weft_lock_yield();
    } else {
        sleep_until_event();
    }
}

void weft_progress_once(void) {
    if (poll_all())
        return;
    if (weft_unlikely(weft_wait_watcher))
        weft_wait_watcher(NULL);
    if (weft_crowded)
        weft_lock_yield();
    else if (weft_threaded)
        weft_lock_share();
}

int weft_progress_start(void) {
    watched = epoll_create1(EPOLL_CLOEXEC);
    if (watched < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a set of descriptors to wait for: %m");
    return WEFT_OK;
}

void weft_progress_stop(void) {
    close(watched);
    watched = -1;
    poller_count = 0;
}
