#include "control/command/migration.h"

#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/base.h"
#include "base/portable.h"
#include "boot/proxy.h"
#include "control/choice/choose.h"
#include "control/choice/steer.h"
#include "control/command/server.h"
#include "engine/coll/batch.h"
#include "engine/core/helper.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/host/host.h"
#include "engine/migrate/move.h"
#include "engine/peer/key.h"
#include "engine/peer/peer.h"

enum { FIRST_DRAIN_NS = 200000, LONGEST_DRAIN_NS = 20000000, NOTHING = -1 };

_Atomic int weft_migration_epoch;

// Orders that have not been begun, in the order in which they are taken. The latest has been given
// up if another arrives, but the two that end a move wait their turn.
enum { LOCATION, RESUMPTION, LATEST, PLACES };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for the three below
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
static weft_proxy_message waiting[PLACES];
static bool is_waiting[PLACES];

static weft_proxy_message outcome; // of the move that this rank asked for, once it is `answered`
static _Atomic bool answered;

static weft_proxy_message order = {.kind = NOTHING};
static bool stopped, packed, has_next_key;
static uint64_t patience;    // of the next drain, in nanoseconds
static _Atomic pid_t helper; // the thread that hears the proxy
static void (*callback)(int epoch, void *context);
static void *callback_context;

static bool stops_for(const weft_proxy_message *step) {
    return weft_move_stops(weft_proxy_moves(step, weft_self.boot.rank));
}

// Once the movers are parked, a rank that runs on may be computing. So its helper thread answers.
static bool helper_answers(const weft_proxy_message *step) {
    return step->kind > WEFT_STEP_PARK && !stops_for(step);
}

static bool take_order(void) {
    WEFT_HOLD(&lock);
    while (stopped && !is_waiting[LATEST])
        pthread_cond_wait(&arrived, &lock);
    for (int place = 0; place < PLACES; place++) {
        if (is_waiting[place]) {
            is_waiting[place] = false;
            order = waiting[place];
            return true;
        }
    }
    return false;
}

// Once links are given up, the job can only go forward to make them anew.
static void insist(const weft_proxy_message *step, int failure) {
    if (failure && step->kind > WEFT_STEP_ABANDON && step->kind != WEFT_STEP_FREEZE)
        weft_panic("cannot finish a move: %s", weft_error_text());
}

static void report(const weft_proxy_message *step, int failure) {
    insist(step, failure);
    weft_proxy_message done = *step;
    done.kind = WEFT_PROXY_DONE;
    weft_proxy_set_failure(&done, failure);
    weft_proxy_tell(&done);
}

static bool watch_retreat(void) {
    if (order.kind == WEFT_STEP_RETREAT && !weft_move_has_retreated())
        return false;
    weft_poller_remove(watch_retreat);
    if (order.kind == WEFT_STEP_RETREAT)
        report(&order, WEFT_OK);
    return true;
}

// Channels that were paused may have missed a change of rules, even if the move was given up.
static void go_on(void) {
    bool was_under_way = weft_movers.count || order.kind == WEFT_STEP_RESUME;
    stopped = has_next_key = false;
    weft_key_retire_others();
    weft_move_finish();
    if (was_under_way)
        weft_steer_relocate();
}

static int fetch_next_key(void) {
    return weft_proxy_take_key(weft_key_current() + 1, weft_key_place_for_next(),
                               WEFT_SECRET_BYTES);
}

static int check_mover(void) {
    WEFT_TRY(weft_move_check_alone());
    if (weft_proxy_check_children())
        return weft_fail(WEFT_ERR_OTHER, "rank %d cannot move: %s", weft_self.boot.rank,
                         weft_error_text());
    return WEFT_OK;
}

static int drain(bool mover) {
    if (mover && !stopped)
        WEFT_TRY(check_mover());
    stopped = stops_for(&order);
    if (!stopped && !has_next_key) {
        WEFT_TRY(fetch_next_key());
        weft_key_accept_next();
        has_next_key = true;
    }
    order.balance = weft_move_drain(patience);
    patience = WEFT_MIN(2 * patience, (uint64_t)LONGEST_DRAIN_NS);
    return WEFT_OK;
}

// The key changes first, so that a mover cannot come back with the old one once it is closed.
static int park(bool mover) {
    if (mover)
        weft_server_stop();
    if (!stopped)
        weft_key_use_next();
    return weft_move_park();
}

static int join(bool mover) {
    if (packed)
        WEFT_TRY(weft_move_share());
    packed = false;
    if (mover)
        weft_proxy_thaw();
    WEFT_TRY(fetch_next_key());
    weft_key_use_next();
    WEFT_TRY(weft_move_join());
    return mover ? weft_server_start() : WEFT_OK;
}

static int take_step(void) {
    bool mover = weft_proxy_moves(&order, weft_self.boot.rank);
    switch (order.kind) {
    case WEFT_STEP_PREPARE:
        go_on(); // the last move may have been abandoned unheard
        patience = FIRST_DRAIN_NS;
        return weft_move_prepare(order.ranks, order.count, order.force);
    case WEFT_STEP_DRAIN:
        return drain(mover);
    case WEFT_STEP_PARK:
        return park(mover);
    case WEFT_STEP_LEAVE:
        WEFT_TRY(weft_move_leave());
        weft_keys_wipe();
        return WEFT_OK;
    case WEFT_STEP_FREEZE:
        if (!mover)
            return WEFT_OK;
        weft_lock_await_blocking_calls();
        return weft_proxy_freeze(helper, order.timeout);
    case WEFT_STEP_PACK:
        if (mover)
            weft_move_pack();
        packed = mover;
        return WEFT_OK;
    case WEFT_STEP_SHIP:
        return weft_host_keep_listener();
    case WEFT_STEP_UNPACK:
        return packed ? weft_move_unpack(order.host) : WEFT_OK;
    case WEFT_STEP_JOIN:
        return join(mover);
    case WEFT_STEP_LOCATE:
        weft_move_locate();
        return weft_batches_relocate();
    case WEFT_STEP_RESUME:
        go_on();
        weft_migration_epoch += order.moved;
        if (order.moved && callback)
            callback(weft_migration_epoch, callback_context);
        return WEFT_OK;
    default:
        go_on();
        return WEFT_OK;
    }
}

// While the program is stopped this keeps the engine's lock, and does not return.
static bool obey(void) {
    static bool obeying;
    if (obeying) // called again by the progress that a step makes
        return false;
    obeying = true;
    while (take_order()) {
        if (order.kind == WEFT_STEP_RETREAT) {
            weft_move_retreat();
            weft_poller_add(watch_retreat);
        } else if (helper_answers(&order)) {
            insist(&order, take_step());
        } else {
            report(&order, take_step());
        }
    }
    obeying = false;
    return true;
}

static void keep_for_engine(const weft_proxy_message *message, int place) {
    pthread_mutex_lock(&lock);
    waiting[place] = *message;
    is_waiting[place] = true;
    pthread_cond_signal(&arrived);
    pthread_mutex_unlock(&lock);
    weft_progress_summon(obey);
}

static void answer_for_engine(const weft_proxy_message *step) {
    if (step->kind == WEFT_STEP_LOCATE)
        keep_for_engine(step, LOCATION);
    if (step->kind == WEFT_STEP_RESUME)
        keep_for_engine(step, RESUMPTION);
    report(step, step->kind == WEFT_STEP_SHIP ? weft_host_keep_listener() : WEFT_OK);
}

static void keep_outcome(const weft_proxy_message *message) {
    outcome = *message;
    answered = true;
    weft_progress_summon(obey);
}

static void hear_proxy(weft_watch *watch) {
    weft_proxy_message message = {.kind = NOTHING};
    weft_proxy_hear(WEFT_PIPE_ORDERS, &message);
    helper = weft_thread_id();
    if (message.kind == NOTHING)
        weft_helper_unwatch(watch);
    else if (message.kind == WEFT_PROXY_MOVE)
        keep_outcome(&message);
    else if (helper_answers(&message))
        answer_for_engine(&message);
    else
        keep_for_engine(&message, LATEST);
}

int weft_migration_start(void) {
    static weft_watch orders = {.events = EPOLLIN, .ready = hear_proxy};
    orders.descriptor = weft_pipe_descriptor(WEFT_PIPE_ORDERS);
    weft_proxy_message message = {.kind = WEFT_PROXY_IDENTITY, .serial = weft_self.job};
    memcpy(message.host, weft_self.host, sizeof message.host);
    WEFT_TRY(weft_proxy_tell(&message));
    return weft_helper_watch(&orders);
}

int weft_migration_ask(int count, const int *ranks, const char *host, bool force) {
    static _Atomic bool asking; // another thread is
    weft_proxy_message message = {
        .kind = WEFT_PROXY_MOVE, .timeout = WEFT_MOVE_SECONDS, .force = force, .count = count};
    if (!weft_job_can_move() || !weft_steering.running)
        return weft_fail(WEFT_ERR_OTHER, "ranks move only in a job that was started with "
                                         "WEFT_MIGRATE=1, and only while MPI is initialised");
    if (count < 1 || count > WEFT_MOST_MOVERS || strlen(host) >= sizeof message.host)
        return weft_fail(WEFT_ERR_ARG, "a move takes from 1 to %d ranks, and a host's name",
                         WEFT_MOST_MOVERS);
    memcpy(message.ranks, ranks, (size_t)count * sizeof *ranks);
    memcpy(message.host, host, strlen(host));
    WEFT_WAIT_UNTIL(!asking);
    answered = false;
    WEFT_TRY(weft_proxy_tell(&message));
    asking = true;
    WEFT_WAIT_UNTIL(answered);
    weft_progress(); // takes the last steps, if this rank has only heard of them
    asking = false;
    return weft_proxy_failure(&outcome);
}

int weft_migration_watch(void (*function)(int epoch, void *context), void *context) {
    callback = function;
    callback_context = context;
    return WEFT_OK;
}
