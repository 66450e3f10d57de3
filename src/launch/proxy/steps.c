// The proxies form a tree, whose links last for one move. A proxy passes each step down, takes it
// itself, and then gathers the answers.

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/portable.h"
#include "boot/proxy.h"
#include "engine/core/identity.h"
#include "launch/proxy/link.h"
#include "launch/proxy/proxy.h"

enum { BRANCHES = 16, GRACE_SECONDS_A_LEVEL = 2 };

static pthread_mutex_t busy = PTHREAD_MUTEX_INITIALIZER; // with a move
static int branches[BRANCHES], branch_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for the latest answer
WEFT_TIMED_CONDITION(answered);
static weft_proxy_message latest;

static _Atomic uint64_t called_off; // the latest move that has been

void weft_steps_done(const weft_proxy_message *done) {
    WEFT_HOLD(&lock);
    latest = *done;
    pthread_cond_signal(&answered);
}

int weft_steps_check(const weft_proxy_message *message) {
    return message->move == called_off ? weft_fail(WEFT_ERR_OTHER, "the move was called off")
                                       : WEFT_OK;
}

static bool may_time_out(const weft_proxy_message *message) {
    return message->kind < WEFT_STEP_ABANDON;
}

static int fail_late(const weft_proxy_message *message) {
    if (message->kind == WEFT_STEP_RETREAT)
        return weft_fail(WEFT_ERR_OTHER,
                         "rank %d was not ready in time: it or another rank made no MPI call, lags "
                         "behind in a collective, or waits for a window's lock",
                         weft_self.boot.rank);
    if (message->kind == WEFT_STEP_SHIP)
        return weft_fail(WEFT_ERR_OTHER, "its image did not arrive in time");
    return weft_fail(WEFT_ERR_OTHER, "rank %d made no MPI call in time", weft_self.boot.rank);
}

int weft_steps_await(weft_proxy_message *message, uint64_t deadline) {
    WEFT_HOLD(&lock);
    for (int late = 0; !late && latest.serial != message->serial;) {
        if (deadline) {
            WEFT_TRY(weft_steps_check(message));
            late = weft_condition_wait_until(&answered, &lock, deadline);
        } else {
            pthread_cond_wait(&answered, &lock);
        }
    }
    int failure =
        latest.serial == message->serial ? weft_proxy_failure(&latest) : fail_late(message);
    message->balance = latest.balance;
    return failure;
}

static int take_here(weft_proxy_message *message) {
    uint64_t deadline = may_time_out(message) ? weft_deadline(message->timeout) : 0;
    bool mover = weft_proxy_moves(message, weft_self.boot.rank);
    if (message->kind == WEFT_STEP_PARK)
        weft_directory_renewed = true;
    if (mover)
        WEFT_TRY(weft_shipping_step(message));
    if (message->kind == WEFT_STEP_COMMIT || message->kind == WEFT_STEP_RECALL ||
        (message->kind == WEFT_STEP_SHIP && mover))
        return WEFT_OK;
    weft_proxy_message order = *message;
    memcpy(order.host, weft_self.host, sizeof order.host);
    weft_proxy_send(WEFT_PIPE_ORDERS, &order, sizeof order);
    return message->kind == WEFT_STEP_ABANDON ? WEFT_OK : weft_steps_await(message, deadline);
}

static int64_t rank_of_branch(int branch) {
    return (int64_t)weft_self.boot.rank * BRANCHES + 1 + branch;
}

// A proxy gives up on a branch before its own parent gives up on it.
double weft_steps_grace(void) {
    int levels = 1;
    for (int64_t first = rank_of_branch(0); first < weft_self.boot.size;
         first = first * BRANCHES + 1)
        levels++;
    return levels * GRACE_SECONDS_A_LEVEL;
}

// The links of the move are busy, so this makes others.
static void *pass_call_off(void *unused) {
    weft_proxy_message message = {.kind = WEFT_PROXY_CALL_OFF, .move = called_off};
    for (int i = 0; i < BRANCHES && rank_of_branch(i) < weft_self.boot.size; i++) {
        int link;
        if (weft_directory_dial((int)rank_of_branch(i), &link))
            continue;
        weft_link_tell(link, &message);
        close(link);
    }
    return unused;
}

void weft_steps_call_off(uint64_t move) {
    WEFT_HOLD(&lock);
    if (move <= called_off)
        return;
    called_off = move;
    pthread_cond_signal(&answered);
    weft_proxy_thread(pass_call_off, NULL);
}

static int dial_branches(void) {
    for (; branch_count < BRANCHES && rank_of_branch(branch_count) < weft_self.boot.size;
         branch_count++)
        WEFT_TRY(weft_directory_dial((int)rank_of_branch(branch_count), &branches[branch_count]));
    return WEFT_OK;
}

static void merge(weft_proxy_message *all, const weft_proxy_message *part) {
    if (part->failure && !all->failure) {
        all->failure = part->failure;
        memcpy(all->text, part->text, sizeof all->text);
    }
    all->balance += part->balance;
    all->dump_seconds = WEFT_MAX(all->dump_seconds, part->dump_seconds);
    all->restore_seconds = WEFT_MAX(all->restore_seconds, part->restore_seconds);
    all->image_bytes = WEFT_MAX(all->image_bytes, part->image_bytes);
}

static void gather(weft_proxy_message *all, int branch, uint64_t deadline) {
    weft_proxy_message part = {0};
    bool bounded = may_time_out(all) || all->kind == WEFT_STEP_ABANDON;
    int milliseconds_left = WEFT_MAX(weft_milliseconds_until(deadline), 1);
    weft_link_patience(branches[branch], bounded ? milliseconds_left / 1e3 : 0);
    if (weft_link_hear(branches[branch], &part)) {
        weft_proxy_set_failure(&part, weft_fail(WEFT_ERR_SYSTEM, "the proxy of rank %d: %s",
                                                (int)rank_of_branch(branch), weft_error_text()));
        shutdown(branches[branch], SHUT_RDWR);
    }
    merge(all, &part);
}

int weft_steps_take(weft_proxy_message *message) {
    message->failure = WEFT_OK;
    message->balance = 0;
    uint64_t deadline = weft_deadline(message->timeout + weft_steps_grace());
    int failure = message->kind == WEFT_STEP_PREPARE ? dial_branches() : WEFT_OK;
    for (int i = 0; i < branch_count; i++)
        weft_link_tell(branches[i], message);
    weft_proxy_set_failure(message, failure ?: take_here(message));
    for (int i = 0; i < branch_count; i++)
        gather(message, i, deadline);
    return weft_proxy_failure(message);
}

void weft_steps_begin(void) {
    pthread_mutex_lock(&busy);
}

void weft_steps_end(void) {
    while (branch_count)
        close(branches[--branch_count]);
    pthread_mutex_unlock(&busy);
}

void weft_steps_serve(int parent, weft_proxy_message *message) {
    weft_steps_begin();
    for (;;) {
        int kind = message->kind;
        weft_steps_take(message);
        weft_link_tell(parent, message);
        if (kind == WEFT_STEP_RESUME || kind == WEFT_STEP_ABANDON)
            break;
        if (!weft_link_hear(parent, message))
            continue;
        if (kind > WEFT_STEP_ABANDON)
            weft_panic("the proxy of rank %d was cut off in the middle of a move",
                       weft_self.boot.rank);
        message->kind = WEFT_STEP_ABANDON;
    }
    weft_link_hear(parent, message); // until it hangs up
    weft_steps_end();
}
