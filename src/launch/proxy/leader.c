#include <stdatomic.h>

#include "base/base.h"
#include "base/error.h"
#include "boot/proxy.h"
#include "launch/proxy/proxy.h"

static int take(weft_move *move, weft_proxy_message_kind step) {
    static uint64_t serial;
    weft_proxy_message *message = &move->message;
    message->kind = (int32_t)step;
    message->serial = ++serial;
    double seconds = message->timeout;
    if (step == WEFT_STEP_SHIP) // the image's journey, and then the restore
        seconds += WEFT_MAX(message->timeout, WEFT_LEAST_DUMP_SECONDS);
    move->due = weft_deadline(seconds + weft_steps_grace() + 1);
    return weft_steps_take(message);
}

static int check_wanted(const weft_move *move) {
    return move->decision == WEFT_CALLED_OFF ? weft_fail(WEFT_ERR_OTHER, "the move was called off")
                                             : WEFT_OK;
}

// Each of these steps gets what is left of the time.
static int take_by(weft_move *move, weft_proxy_message_kind step, uint64_t deadline) {
    WEFT_TRY(check_wanted(move));
    uint64_t now = weft_now();
    if (now >= deadline)
        return weft_fail(WEFT_ERR_OTHER, "the ranks' messages did not come to rest in time");
    move->message.timeout = (double)(deadline - now) / 1e9;
    return take(move, step);
}

static int stop_movers(weft_move *move, uint64_t *stopped_at) {
    uint64_t deadline = weft_deadline(move->message.timeout);
    WEFT_TRY(take_by(move, WEFT_STEP_PREPARE, deadline));
    WEFT_TRY(take_by(move, WEFT_STEP_RETREAT, deadline));
    *stopped_at = weft_now();
    do
        WEFT_TRY(take_by(move, WEFT_STEP_DRAIN, deadline));
    while (move->message.balance);
    return WEFT_OK;
}

// Ranks that have given up their links can only go forward.
static void insist(weft_move *move, weft_proxy_message_kind step) {
    if (take(move, step))
        weft_panic("cannot finish a move: %s", weft_error_text());
}

static int copy_movers(weft_move *move) {
    WEFT_TRY(take(move, WEFT_STEP_FREEZE));
    WEFT_TRY(check_wanted(move));
    insist(move, WEFT_STEP_PACK);
    WEFT_TRY(take(move, WEFT_STEP_SHIP));
    atomic_compare_exchange_strong(&move->decision, &(weft_decision){WEFT_UNDECIDED},
                                   WEFT_COMMITTED);
    return check_wanted(move);
}

int weft_leader_move(weft_move *move) {
    weft_proxy_message *message = &move->message;
    uint64_t stopped_at = 0;
    double timeout = message->timeout;
    weft_proxy_message outcome = {0};
    weft_proxy_set_failure(&outcome, stop_movers(move, &stopped_at));
    message->timeout = timeout;
    if (outcome.failure) {
        take(move, WEFT_STEP_ABANDON);
        return weft_proxy_failure(&outcome);
    }
    insist(move, WEFT_STEP_PARK);
    insist(move, WEFT_STEP_LEAVE);
    weft_proxy_set_failure(&outcome, copy_movers(move));
    message->moved = !outcome.failure;
    insist(move, message->moved ? WEFT_STEP_COMMIT : WEFT_STEP_RECALL);
    insist(move, WEFT_STEP_UNPACK);
    insist(move, WEFT_STEP_JOIN);
    insist(move, WEFT_STEP_LOCATE);
    take(move, WEFT_STEP_RESUME); // a rank that has resumed may already have ended
    message->pause_seconds = (double)(weft_now() - stopped_at) / 1e9;
    return weft_proxy_failure(&outcome);
}
