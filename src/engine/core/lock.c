#include "engine/core/lock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/array.h"
#include "base/portable.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"

bool weft_threaded;
_Atomic bool weft_thread_multiple;
void (*weft_lock_resting)(void);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int held;     // how many times over this thread holds it
static _Atomic int contenders;     // a hint only; the mutex orders everything
static _Atomic int blocking_calls; // threads inside WEFT_WITHOUT_LOCK

// Of the threads that sleep, one watches the descriptors, and the others wait for it to wake.
static int sleepers;
static bool watching;
WEFT_TIMED_CONDITION(watcher_woke);

typedef struct {
    void (*run)(const void *argument);
    void *argument;
} deferred_call;

static _Thread_local WEFT_ARRAY(deferred_call) deferred;

static bool timing;
static int inside; // threads in a call, whether they hold the lock or wait without it
static uint64_t entered_at, time_inside;

static void acquire(void) {
    if (pthread_mutex_trylock(&mutex) == 0)
        return;
    atomic_fetch_add_explicit(&contenders, 1, memory_order_relaxed);
    pthread_mutex_lock(&mutex);
    atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
}

static void wake_sleepers(void) {
    if (sleepers && weft_state_changed)
        weft_progress_interrupt();
    weft_state_changed = false;
}

static void release(void) {
    wake_sleepers();
    pthread_mutex_unlock(&mutex);
}

bool weft_lock_can_defer(void) {
    return weft_thread_multiple && held && !weft_leaving;
}

void weft_lock_defer(void (*function)(const void *argument), const void *argument, size_t bytes) {
    deferred_call left = {function, memcpy(weft_alloc(bytes), argument, bytes)};
    WEFT_PUSH(deferred, left);
}

// A deferred call may defer others, and may reach a user's callback that waits.
static WEFT_COLD void run_deferred(void) {
    while (deferred.count) {
        deferred_call *taken = deferred.items;
        size_t count = deferred.count;
        memset(&deferred, 0, sizeof deferred);
        for (size_t i = 0; i < count; i++) {
            taken[i].run(taken[i].argument);
            free(taken[i].argument);
            weft_state_changed = true;
        }
        free(taken);
    }
}

bool weft_lock_run_deferred(void) {
    if (weft_likely(!weft_thread_multiple || !deferred.count))
        return false;
    run_deferred();
    return true;
}

void weft_lock_time_calls(void) {
    if (!timing)
        entered_at = weft_now();
    timing = true;
    weft_threaded = true;
}

uint64_t weft_lock_time(void) {
    return time_inside + (inside ? weft_now() - entered_at : 0);
}

void weft_lock(void) {
    held++;
    if (held > 1)
        return;
    acquire();
    inside++;
    if (timing && inside == 1)
        entered_at = weft_now();
}

void weft_unlock(void) {
    if (held > 1) {
        held--;
        return;
    }
    inside--;
    if (timing && inside == 0)
        time_inside += weft_now() - entered_at;
    if (weft_lock_resting)
        weft_lock_resting();
    weft_lock_run_deferred();
    held = 0;
    release();
}

// Releases the lock for a wait, and returns how deeply it was held.
static int suspend(void) {
    int depth = held;
    if (!depth)
        return 0;
    if (weft_lock_resting)
        weft_lock_resting();
    held = 0;
    release();
    return depth;
}

static void resume(int depth) {
    if (depth)
        acquire();
    held = depth;
}

int weft_lock_begin_blocking(void) {
    int depth = held;
    if (!depth)
        return 0;
    blocking_calls++;
    held = 0;
    release();
    return depth;
}

void weft_lock_end_blocking(int depth) {
    int saved_errno = errno;
    blocking_calls--;
    resume(depth);
    errno = saved_errno;
}

void weft_lock_await_blocking_calls(void) {
    while (blocking_calls)
        poll(NULL, 0, 1);
}

void weft_lock_yield(void) {
    if (weft_lock_run_deferred())
        return;
    int depth = suspend();
    sched_yield();
    resume(depth);
}

void weft_lock_share(void) {
    weft_lock_run_deferred();
    if (atomic_load_explicit(&contenders, memory_order_relaxed))
        weft_lock_yield();
    else
        wake_sleepers();
}

void weft_lock_sleep(void (*watch)(int milliseconds), int milliseconds) {
    if (weft_lock_run_deferred())
        return;
    sleepers++;
    if (watching) {
        wake_sleepers();
        uint64_t end = weft_deadline(WEFT_LONGEST_SLEEP_MS / 1e3);
        weft_condition_wait_until(&watcher_woke, &mutex, end);
    } else {
        watching = true;
        int depth = suspend();
        watch(milliseconds);
        resume(depth);
        watching = false;
        pthread_cond_broadcast(&watcher_woke);
    }
    sleepers--;
}
