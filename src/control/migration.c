#include "control/migration.h"

#include "boot/proxy.h"
#include "control/server.h"
#include "control/steer.h"
#include "engine/coll/batch.h"
#include "engine/core/helper.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/host/host.h"
#include "engine/migrate/move.h"

enum { FIRST_DRAIN_NS = 200000, LONGEST_DRAIN_NS = 20000000, NOTHING = -1 };

_Atomic int weft_migration_epoch;

// An order that has not been begun when the next arrives has been given up.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for the two below
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
static weft_proxy_note latest = {.kind = NOTHING}, outcome;
static _Atomic bool answered;

static weft_proxy_note order = {.kind = NOTHING};
static bool stopped, packed;
static _Atomic pid_t helper; // the thread that hears the proxy
static void (*callback)(int epoch, void *context);
static void *callback_context;

static bool take_order(void) {
    WEFT_HOLD(&lock);
    while (stopped && latest.kind == NOTHING)
        pthread_cond_wait(&arrived, &lock);
    bool any = latest.kind != NOTHING;
    if (any)
        order = latest;
    latest.kind = NOTHING;
    return any;
}

// Once the links are given up, the job can only go forward to make them anew.
static void report(int failure) {
    if (failure && order.kind > WEFT_STEP_ABANDON && order.kind != WEFT_STEP_FREEZE)
        weft_panic("cannot finish a move: %s", weft_error_text());
    weft_proxy_note done = order;
    done.kind = WEFT_NOTE_DONE;
    weft_note_set_failure(&done, failure);
    weft_proxy_tell(&done);
}

static bool watch_retreat(void) {
    if (order.kind == WEFT_STEP_RETREAT && !weft_move_has_retreated())
        return false;
    weft_poller_remove(watch_retreat);
    if (order.kind == WEFT_STEP_RETREAT)
        report(WEFT_OK);
    return true;
}

static void go_on(void) {
    stopped = false;
    weft_move_advance();
}

static int join(bool mover) {
    if (packed)
        WEFT_TRY(weft_move_share());
    packed = false;
    if (mover)
        weft_proxy_thaw();
    WEFT_TRY(weft_proxy_take_key(weft_self.moves, weft_self.secret, sizeof weft_self.secret));
    WEFT_TRY(weft_move_join());
    return mover ? weft_server_start() : WEFT_OK;
}

static int take_step(void) {
    static uint64_t patience;
    bool mover = weft_note_moves(&order, weft_self.boot.rank);
    switch (order.kind) {
    case WEFT_STEP_PREPARE:
        go_on(); // the last move may have been abandoned unheard
        patience = FIRST_DRAIN_NS;
        return weft_move_prepare(order.ranks, order.count, order.force);
    case WEFT_STEP_DRAIN:
        if (mover && !stopped && weft_proxy_check_children())
            return weft_fail(WEFT_ERR_OTHER, "rank %d cannot move: %s", weft_self.boot.rank,
                             weft_error_text());
        stopped = true;
        order.balance = weft_move_drain(patience);
        patience = WEFT_MIN(2 * patience, (uint64_t)LONGEST_DRAIN_NS);
        return WEFT_OK;
    case WEFT_STEP_PARK:
        if (mover)
            weft_server_stop();
        weft_move_park();
        return WEFT_OK;
    case WEFT_STEP_LEAVE:
        WEFT_TRY(weft_move_leave());
        explicit_bzero(weft_self.secret, sizeof weft_self.secret);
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
    case WEFT_STEP_SURVEY:
        return weft_move_find_peers() ?: weft_batches_relocate();
    case WEFT_STEP_RESUME:
        go_on();
        weft_steer_relocate();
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
    if (stopped) // called again by the progress that a step makes
        return false;
    while (take_order()) {
        if (order.kind == WEFT_STEP_RETREAT) {
            weft_move_retreat();
            weft_poller_add(watch_retreat);
        } else {
            report(take_step());
        }
    }
    return true;
}

static void hear_proxy(weft_watch *watch) {
    weft_proxy_note note = {.kind = NOTHING};
    weft_proxy_hear(WEFT_PIPE_ORDERS, &note);
    helper = gettid();
    if (note.kind == NOTHING) {
        weft_helper_unwatch(watch);
        return;
    }
    pthread_mutex_lock(&lock);
    *(note.kind == WEFT_NOTE_MOVE ? &outcome : &latest) = note;
    if (note.kind == WEFT_NOTE_MOVE)
        answered = true;
    pthread_cond_signal(&arrived);
    pthread_mutex_unlock(&lock);
    weft_progress_summon(obey);
}

int weft_migration_start(void) {
    static weft_watch orders = {.events = EPOLLIN, .ready = hear_proxy};
    orders.descriptor = weft_pipe_descriptor(WEFT_PIPE_ORDERS);
    weft_proxy_note note = {.kind = WEFT_NOTE_IDENTITY, .serial = weft_self.job};
    memcpy(note.host, weft_self.host, sizeof note.host);
    WEFT_TRY(weft_proxy_tell(&note));
    return weft_helper_watch(&orders);
}

int weft_migration_ask(int count, const int *ranks, const char *host, bool force) {
    static _Atomic bool asking; // another thread is
    weft_proxy_note note = {
        .kind = WEFT_NOTE_MOVE, .timeout = WEFT_MOVE_SECONDS, .force = force, .count = count};
    if (!weft_self.boot.movable || !weft_steering.running)
        return weft_fail(WEFT_ERR_OTHER, "ranks move only in a job that was started with "
                                         "WEFT_MIGRATE=1, and only while MPI is initialised");
    if (count < 1 || count > WEFT_MOST_MOVERS || strlen(host) >= sizeof note.host)
        return weft_fail(WEFT_ERR_ARG, "a move takes from 1 to %d ranks, and a host's name",
                         WEFT_MOST_MOVERS);
    memcpy(note.ranks, ranks, (size_t)count * sizeof *ranks);
    memcpy(note.host, host, strlen(host));
    WEFT_WAIT_UNTIL(!asking);
    answered = false;
    WEFT_TRY(weft_proxy_tell(&note));
    asking = true;
    WEFT_WAIT_UNTIL(answered);
    asking = false;
    return weft_note_failure(&outcome);
}

int weft_migration_watch(void (*function)(int epoch, void *context), void *context) {
    callback = function;
    callback_context = context;
    return WEFT_OK;
}
