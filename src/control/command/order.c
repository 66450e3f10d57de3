#include "control/command/order.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "control/choice/change.h"
#include "control/choice/choose.h"
#include "control/choice/notice.h"
#include "control/choice/record.h"
#include "control/choice/steer.h"
#include "control/command/status.h"
#include "control/policy/rule.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/peer/tree.h"

enum { REMEMBERED = 256 }; // verdicts that can be asked for by token

typedef int action_function(weft_attempt *attempt, const char *argument);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for all that follows
static weft_list clients = WEFT_LIST_EMPTY(clients);

// What this rank knows of the verdicts: changes up to `ended` have one, and `kept` is the latest
// that was kept. That says all, since no change is kept unless every rank has ended those before.
static uint64_t ended, kept;

// Rank 0's own.
static struct {
    uint64_t opened; // the number of the latest change
    bool untold;     // the verdicts have to go down the tree
    struct {
        uint64_t token, number;
        bool kept;
    } recent[REMEMBERED]; // by number
} root;

// The action that a client has asked for last.
static struct {
    uint64_t number; // of its change
    enum { FINISHED, WANTED, SWITCHING } state;
    action_function *function;
    char *argument;
    int failure;
    char *reason;
} action;

// The change that the engine has begun, and not yet kept or undone.
static struct {
    uint64_t number; // or 0
    weft_attempt attempt;
} applied;

static weft_slot_set undone_slots; // of the latest that it undid

// Other ranks may have added these plug-ins already, so this one must, whatever the verdict.
static WEFT_ARRAY(char *) plugins_due;

static void wake_clients(void) {
    weft_list_each_of (weft_orders, orders, &clients, member)
        eventfd_write(orders->wake, 1);
}

// The engine's side.

static int add(weft_attempt *attempt, const char *path) {
    (void)attempt;
    return weft_plugin_add(path, &(weft_callback_policy){0});
}

static int adopt(weft_attempt *attempt, const char *path) {
    weft_callback_policy callback = {0};
    WEFT_TRY(weft_plugin_add(path, &callback));
    if (callback.function)
        weft_attempt_callback(attempt, callback);
    return WEFT_OK;
}

// Without an attempt, the rules are only read.
static int apply(weft_attempt *attempt, const char *argument) {
    const char *rules = strchrnul(argument, '\n');
    WEFT_SCOPED char *source = weft_format("%.*s", (int)(rules - argument), argument);
    rules += *rules != '\0';
    if (attempt)
        return weft_attempt_rules(attempt, rules, source, NULL);
    WEFT_SCOPED_POLICY policy = {0};
    WEFT_TRY(weft_policy_parse(&policy, rules, source, WEFT_FROM_CHANGE));
    weft_preload_transports(&policy);
    return WEFT_OK;
}

static int only_wait(weft_attempt *attempt, const char *unused) {
    (void)attempt, (void)unused;
    return WEFT_OK;
}

static void add_due_plugins(void) {
    for (size_t i = 0; i < plugins_due.count; i++) {
        add(NULL, plugins_due.items[i]);
        free(plugins_due.items[i]);
    }
    plugins_due.count = 0;
}

static void obey_verdict(void) {
    if (!applied.number || applied.number > ended)
        return;
    if (applied.number == kept) {
        weft_attempt_keep(&applied.attempt);
    } else {
        weft_attempt_undo(&applied.attempt);
        undone_slots = applied.attempt.slots;
    }
    applied.number = 0;
    wake_clients();
}

static void finish_action(int failure) {
    action.state = FINISHED;
    action.failure = failure;
    free(action.reason);
    action.reason = failure ? weft_copy_text(weft_error_text()) : NULL;
    wake_clients();
}

static void begin_action(void) {
    WEFT_SCOPED char *argument = action.argument;
    action.argument = NULL;
    if (!applied.number) {
        applied.number = action.number;
        applied.attempt = (weft_attempt){.refusals = weft_refusals.count};
    }
    action.state = SWITCHING;
    int failure = action.function(&applied.attempt, argument);
    if (failure)
        finish_action(failure);
    else
        wake_clients();
}

static void tell_children(weft_frame verdicts) {
    weft_tree tree = weft_job_tree();
    weft_tree_each_child (distance, tree, WEFT_JOB_RADIX) {
        weft_channel *child = weft_channel_to(tree.node + distance);
        weft_notice_post(child, WEFT_NOTICE_VERDICT, verdicts, NULL);
    }
}

static bool carry_out(void) {
    WEFT_HOLD(&lock);
    bool busy = action.state == WANTED || root.untold;
    add_due_plugins();
    obey_verdict();
    if (root.untold)
        tell_children((weft_frame){.word = {ended, kept}});
    root.untold = false;
    if (action.state == WANTED)
        begin_action();
    if (action.state == SWITCHING && weft_switches_done(applied.attempt.slots))
        finish_action(weft_refused_since(applied.attempt.refusals));
    if (undone_slots && weft_switches_done(undone_slots)) {
        undone_slots = 0;
        wake_clients();
    }
    if (action.state == SWITCHING || undone_slots)
        weft_poller_add(carry_out);
    else
        weft_poller_remove(carry_out);
    return busy;
}

// Verdicts.

static void learn_verdicts(uint64_t now_ended, uint64_t now_kept) {
    ended = WEFT_MAX(ended, now_ended);
    kept = WEFT_MAX(kept, now_kept);
    if (action.number <= ended) {
        action.state = FINISHED;
        free(action.argument);
        action.argument = NULL;
    }
    wake_clients();
    if (applied.number)
        weft_progress_summon(carry_out);
}

static void hear_verdicts(weft_channel *parent, const weft_frame *frame, const void *payload) {
    (void)parent, (void)payload;
    tell_children((weft_frame){.word = {frame->word[0], frame->word[1]}});
    WEFT_HOLD(&lock);
    learn_verdicts(frame->word[0], frame->word[1]);
}

// The point of decision, on rank 0. The first verdict on a change stands.
static void decide(uint64_t number, bool keep) {
    if (number > ended) {
        root.recent[number % REMEMBERED].kept = keep;
        learn_verdicts(number, keep ? number : 0);
    }
}

static void tell_all_ranks(void) {
    root.untold = true;
    weft_progress_summon(carry_out);
}

// The clients' side. These hold the lock, but for the waits.

static int withdrawn(void) {
    return weft_fail(WEFT_ERR_OTHER, "the change was withdrawn");
}

static int forgotten(void) {
    return weft_fail(WEFT_ERR_OTHER, "rank 0 has no record of that change");
}

// Until anything above may have changed.
static int wait_for_news(const weft_orders *orders) {
    struct pollfd either[] = {{orders->socket, POLLIN, 0}, {orders->wake, POLLIN, 0}};
    pthread_mutex_unlock(&lock);
    TEMP_FAILURE_RETRY(poll(either, 2, -1));
    pthread_mutex_lock(&lock);
    eventfd_read(orders->wake, &(eventfd_t){0});
    return either[0].revents ? withdrawn() : WEFT_OK;
}

static int claim(weft_orders *orders, const char *token, weft_chars *json) {
    while (root.opened > ended)
        WEFT_TRY(wait_for_news(orders));
    orders->number = ++root.opened;
    orders->claimed = true;
    root.recent[orders->number % REMEMBERED].token = strtoull(token, NULL, 16);
    root.recent[orders->number % REMEMBERED].number = orders->number;
    weft_json_put(json, "\"number\":%" PRIu64 ",\"kept\":%" PRIu64, orders->number, kept);
    return WEFT_OK;
}

static int put_verdict(weft_chars *json, uint64_t number) {
    if (root.recent[number % REMEMBERED].number != number)
        return forgotten();
    bool committed = root.recent[number % REMEMBERED].kept;
    weft_json_put(json, "\"committed\":%s", committed ? "true" : "false");
    return WEFT_OK;
}

static int commit(weft_orders *orders, const char *unused, weft_chars *json) {
    (void)unused;
    if (!orders->claimed || !orders->promised)
        return weft_fail(WEFT_ERR_OTHER, "there is no change to commit");
    decide(orders->number, true);
    return put_verdict(json, orders->number);
}

static int resolve(weft_orders *orders, const char *token, weft_chars *json) {
    (void)orders;
    uint64_t wanted = strtoull(token, NULL, 16);
    for (int i = 0; i < REMEMBERED; i++) {
        if (root.recent[i].number && root.recent[i].token == wanted) {
            decide(root.recent[i].number, false);
            tell_all_ranks();
            return put_verdict(json, root.recent[i].number);
        }
    }
    return forgotten();
}

static int done(weft_orders *orders, const char *unused, weft_chars *json) {
    (void)unused, (void)json;
    orders->done = true;
    return WEFT_OK;
}

static int begin(weft_orders *orders, const char *numbers, weft_chars *json) {
    (void)json;
    char *rest;
    uint64_t number = strtoull(numbers, &rest, 10);
    if (!number)
        return weft_fail(WEFT_ERR_OTHER, "a change needs a number");
    orders->number = number;
    learn_verdicts(number - 1, strtoull(rest, NULL, 10));
    return WEFT_OK;
}

// Until the action has begun; or with `switched`, until its switches have ended too.
static int wait_for_action(const weft_orders *orders, bool switched) {
    while (orders->number > ended) {
        bool is_done = switched ? action.state == FINISHED : action.state != WANTED;
        if (is_done)
            break;
        WEFT_TRY(wait_for_news(orders));
    }
    if (orders->number <= ended)
        return withdrawn();
    return action.failure ? weft_fail(action.failure, "%s", action.reason) : WEFT_OK;
}

static int take_action(const weft_orders *orders, action_function *function, const char *argument) {
    if (orders->number <= ended)
        return withdrawn();
    free(action.argument);
    action.argument = weft_copy_text(argument);
    action.number = orders->number;
    action.function = function;
    action.failure = WEFT_OK;
    action.state = WANTED;
    weft_progress_summon(carry_out);
    return wait_for_action(orders, false);
}

static bool is_due(const char *plugin) {
    for (size_t i = 0; i < plugins_due.count; i++) {
        if (!strcmp(plugins_due.items[i], plugin))
            return true;
    }
    return false;
}

static int order_add(weft_orders *orders, const char *path, weft_chars *json) {
    (void)json;
    if (!is_due(path))
        WEFT_PUSH(plugins_due, weft_copy_text(path));
    weft_progress_summon(carry_out);
    return take_action(orders, add, path);
}

static int order_adopt(weft_orders *orders, const char *path, weft_chars *json) {
    (void)json;
    return take_action(orders, adopt, path);
}

static int order_apply(weft_orders *orders, const char *rules, weft_chars *json) {
    (void)json;
    return take_action(orders, apply, rules);
}

static int order_class(weft_orders *orders, const char *name, weft_chars *json) {
    (void)json;
    return take_action(orders, weft_attempt_class, name);
}

static int await_switches(weft_orders *orders, const char *unused, weft_chars *json) {
    (void)unused, (void)json;
    return wait_for_action(orders, true);
}

static int promise(weft_orders *orders, const char *unused, weft_chars *json) {
    (void)json;
    // With no channel to switch, there is no need to wait for the program's next call.
    if (applied.number && applied.attempt.slots & weft_slots_of(WEFT_OF_CHANNEL))
        WEFT_TRY(take_action(orders, only_wait, unused));
    WEFT_TRY(wait_for_action(orders, true));
    orders->promised = true;
    return WEFT_OK;
}

static int keep(weft_orders *orders, const char *unused, weft_chars *json) {
    (void)unused, (void)json;
    if (!orders->promised)
        return weft_fail(WEFT_ERR_OTHER, "there is no change to keep");
    learn_verdicts(orders->number, orders->number);
    return WEFT_OK;
}

static int undo(weft_orders *orders, const char *unused, weft_chars *json) {
    (void)unused, (void)json;
    if (orders->claimed)
        decide(orders->number, false);
    else
        learn_verdicts(orders->number, 0);
    return WEFT_OK;
}

static int revert(weft_orders *orders, const char *unused, weft_chars *json) {
    (void)unused, (void)json;
    while ((applied.number && applied.number <= ended) || undone_slots)
        WEFT_TRY(wait_for_news(orders));
    return WEFT_OK;
}

static int enlist(weft_orders *orders) {
    if (orders->member.next)
        return WEFT_OK;
    orders->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (orders->wake < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a descriptor: %m");
    weft_list_append(&clients, &orders->member);
    return WEFT_OK;
}

int weft_orders_give(weft_orders *orders, const char *verb, const char *argument,
                     weft_chars *json) {
    static const struct {
        const char *verb;
        int (*obey)(weft_orders *orders, const char *argument, weft_chars *json);
    } known[] = {{"claim", claim},       {"commit", commit},
                 {"resolve", resolve},   {"done", done},
                 {"begin", begin},       {"add", order_add},
                 {"adopt", order_adopt}, {"apply", order_apply},
                 {"class", order_class}, {"await", await_switches},
                 {"promise", promise},   {"revert", revert},
                 {"keep", keep},         {"undo", undo}};
    // What needs no engine is checked here, so that a mistake is reported while the program
    // computes.
    if (!strcmp(verb, "check"))
        return weft_plugin_check(argument);
    if (!strcmp(verb, "apply"))
        WEFT_TRY(apply(NULL, argument));
    WEFT_HOLD(&lock);
    for (size_t i = 0; i < WEFT_COUNT(known); i++) {
        if (strcmp(verb, known[i].verb))
            continue;
        WEFT_TRY(enlist(orders));
        return known[i].obey(orders, argument, json);
    }
    return weft_fail(WEFT_ERR_OTHER, "this rank does not know the request '%.32s'", verb);
}

void weft_orders_close(weft_orders *orders) {
    WEFT_HOLD(&lock);
    if (!orders->member.next)
        return;
    weft_list_remove(&orders->member);
    close(orders->wake);
    if (orders->claimed) {
        decide(orders->number, false);
        if (!orders->done)
            tell_all_ranks();
    } else if (!orders->promised) {
        learn_verdicts(orders->number, 0);
    }
}

void weft_orders_prepare(void) {
    weft_notice_listen(WEFT_NOTICE_VERDICT, hear_verdicts);
}
