// Carries a visitor's changes from its thread to the engine's.

#include <sys/eventfd.h>

#include "control/steer.h"
#include "control/visitor.h"

typedef int order(weft_attempt *attempt, const char *argument);

struct weft_orders {
    weft_list member;
    int done; // an eventfd
    bool keep, abandoned;
    weft_attempt attempt;
    bool switches; // some of its slots are channels'

    order *next; // that has not been begun, or NULL
    char *argument;
    bool settling;
    int failure;
    char *reason;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for the list and all that is in it
static weft_list everyone = WEFT_LIST_EMPTY(everyone);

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
    return weft_policy_parse(&policy, rules, source, WEFT_FROM_CHANGE);
}

static int undo(weft_attempt *attempt, const char *unused) {
    (void)unused;
    weft_attempt_undo(attempt);
    return WEFT_OK;
}

static void finish(weft_orders *orders, int failure) {
    orders->settling = false;
    orders->failure = failure;
    free(orders->reason);
    orders->reason = weft_copy_text(weft_error_text());
    eventfd_write(orders->done, 1);
}

static void begin(weft_orders *orders) {
    if (!orders->attempt.slots)
        orders->attempt.refusals = weft_refusals.count;
    int failure = orders->next(&orders->attempt, orders->argument);
    orders->next = NULL;
    orders->switches = orders->attempt.slots & weft_slots_of(WEFT_OF_CHANNEL);
    if (failure)
        finish(orders, failure);
}

// Other ranks may have added a plug-in already, so this one must, though its visitor has gone.
static void close_orders(weft_orders *orders) {
    if (orders->next == add)
        add(NULL, orders->argument);
    (orders->keep ? weft_attempt_keep : weft_attempt_undo)(&orders->attempt);
    weft_list_remove(&orders->member);
    free(orders->argument);
    free(orders->reason);
    free(orders);
}

static bool carry_out(void) {
    bool waiting = false, busy = false;
    pthread_mutex_lock(&lock);
    weft_list_each_of (weft_orders, orders, &everyone, member) {
        busy |= orders->abandoned || orders->next;
        if (orders->abandoned) {
            close_orders(orders);
            continue;
        }
        if (orders->next)
            begin(orders);
        if (orders->settling && weft_settled(orders->attempt.slots))
            finish(orders, weft_refused_since(orders->attempt.refusals));
        waiting |= orders->settling;
    }
    pthread_mutex_unlock(&lock);
    (waiting ? weft_poller_add : weft_poller_remove)(carry_out);
    return busy;
}

static int hand_over(weft_orders *orders, order *next, const char *argument, int socket) {
    pthread_mutex_lock(&lock);
    // With nothing to undo or await, there is no need to wait for the program's next call.
    bool idle = next ? next == undo && !orders->attempt.slots : !orders->switches;
    free(orders->argument);
    orders->argument = weft_copy_text(argument);
    orders->next = idle ? NULL : next;
    orders->settling = !idle;
    pthread_mutex_unlock(&lock);
    if (idle)
        return WEFT_OK;
    weft_progress_summon(carry_out);

    struct pollfd either[] = {{orders->done, POLLIN, 0}, {socket, POLLRDHUP, 0}};
    eventfd_t count;
    if (poll(either, 2, -1) < 1 || !either[0].revents || eventfd_read(orders->done, &count))
        return weft_fail(WEFT_ERR_OTHER, "the change was withdrawn");
    pthread_mutex_lock(&lock);
    int failure = orders->failure ? weft_fail(orders->failure, "%s", orders->reason) : WEFT_OK;
    pthread_mutex_unlock(&lock);
    return failure;
}

static int open_orders(weft_orders **orders) {
    int done = eventfd(0, EFD_CLOEXEC);
    if (done < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a descriptor: %m");
    *orders = WEFT_NEW(weft_orders, 1);
    (*orders)->done = done;
    WEFT_HOLD(&lock);
    weft_list_append(&everyone, &(*orders)->member);
    return WEFT_OK;
}

// What needs no engine is checked here, so that a mistake is reported while the program computes.
int weft_orders_give(weft_orders **orders, const char *verb, const char *argument, int socket) {
    static const struct {
        const char *verb;
        order *order;
    } known[] = {{"add", add},   {"adopt", adopt}, {"apply", apply}, {"class", weft_attempt_class},
                 {"undo", undo}, {"await", NULL}};
    if (!strcmp(verb, "check"))
        return weft_plugin_check(argument);
    if (!*orders)
        WEFT_TRY(open_orders(orders));
    if (!strcmp(verb, "keep")) {
        (*orders)->keep = true; // read only once they are abandoned
        return WEFT_OK;
    }
    if (!strcmp(verb, "apply"))
        WEFT_TRY(apply(NULL, argument));
    for (size_t i = 0; i < WEFT_COUNT(known); i++) {
        if (!strcmp(verb, known[i].verb))
            return hand_over(*orders, known[i].order, argument, socket);
    }
    return weft_fail(WEFT_ERR_OTHER, "this rank does not know the request '%.32s'", verb);
}

void weft_orders_abandon(weft_orders *orders) {
    if (!orders)
        return;
    pthread_mutex_lock(&lock);
    orders->abandoned = true;
    close(orders->done);
    pthread_mutex_unlock(&lock);
    weft_progress_summon(carry_out);
}
