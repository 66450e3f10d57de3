#include "control/order.h"

#include <sys/eventfd.h>

#include "base/word.h"
#include "control/plugin.h"
#include "control/steer.h"

typedef enum { NOTHING, ADD, ADOPT, APPLY, CLASSIFY, UNDO, AWAIT, SETTLE } order_kind;

struct weft_orders {
    weft_list member;
    int done; // an eventfd
    bool keep, abandoned;

    order_kind kind;
    char *argument;
    const weft_policy *policy;
    int failure;
    char reason[1024];

    // What there is to keep or undo.
    weft_change *change;
    bool adopted, classified;
    int class_before;
    weft_callback_policy callback_before;
    weft_slot_set slots;
    bool switches; // some of them are channels'
    uint64_t refusals_before;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for the list and all that is in it
static weft_list everyone = WEFT_LIST_EMPTY(everyone);

static void undo(weft_orders *orders) {
    if (orders->adopted) {
        weft_steering.callback = orders->callback_before;
        weft_refresh(orders->slots);
    }
    if (orders->change)
        weft_change_undo(orders->change);
    if (orders->classified)
        weft_change_class(NULL, weft_class_names[orders->class_before]);
    orders->adopted = orders->classified = false;
    orders->change = NULL;
}

static int adopt(weft_orders *orders) {
    weft_callback_policy callback = {0};
    WEFT_TRY(weft_plugin_policy(orders->argument, &callback));
    if (!callback.function)
        return WEFT_OK;
    if (!orders->adopted)
        orders->callback_before = weft_steering.callback;
    orders->adopted = true;
    weft_steering.callback = callback;
    weft_refresh(orders->slots = ~(weft_slot_set)0);
    return WEFT_OK;
}

static int classify(weft_orders *orders) {
    if (!orders->classified)
        orders->class_before = weft_steering.labels.class;
    bool back = weft_word_same(orders->argument, weft_default.name);
    WEFT_TRY(weft_change_class(NULL, back ? weft_class_names[weft_steering.first_class]
                                          : orders->argument));
    orders->classified = true;
    orders->slots |= weft_slots_seeing(WEFT_FACT_CLASS);
    return WEFT_OK;
}

static int begin(weft_orders *orders) {
    if (orders->kind == AWAIT)
        return WEFT_OK;
    orders->refusals_before = weft_refusals.count;
    if (orders->kind == CLASSIFY)
        return classify(orders);
    if (orders->kind == ADD)
        return weft_plugin_add(orders->argument);
    if (orders->kind == ADOPT)
        return adopt(orders);
    if (orders->kind == UNDO) {
        undo(orders);
        return WEFT_OK;
    }
    if (orders->change)
        return weft_fail(WEFT_ERR_OTHER, "a visitor applies one change");
    orders->slots |= orders->policy->named;
    return weft_change_apply(orders->policy, NULL, &orders->change);
}

static void finish(weft_orders *orders, int failure) {
    orders->kind = NOTHING;
    orders->failure = failure;
    *orders->reason = '\0';
    strncat(orders->reason, weft_error_text(), sizeof orders->reason - 1);
    eventfd_write(orders->done, 1);
}

// Other ranks may have added a plug-in already, so this one must, though its visitor has gone.
static void close_orders(weft_orders *orders) {
    if (orders->kind == ADD)
        weft_plugin_add(orders->argument);
    if (!orders->keep)
        undo(orders);
    else if (orders->change)
        weft_change_keep(orders->change);
    weft_list_remove(&orders->member);
    free(orders->argument);
    free(orders);
}

static bool carry_out(void) {
    bool waiting = false, busy = false;
    pthread_mutex_lock(&lock);
    weft_list_each (node, &everyone) {
        weft_orders *orders = WEFT_CONTAINER(node, weft_orders, member);
        if (orders->abandoned) {
            close_orders(orders);
            busy = true;
            continue;
        }
        if (orders->kind != NOTHING && orders->kind != SETTLE) {
            int failure = begin(orders);
            orders->kind = SETTLE;
            orders->switches = orders->slots & weft_slots_of(WEFT_OF_CHANNEL);
            busy = true;
            if (failure)
                finish(orders, failure);
        }
        if (orders->kind == SETTLE && weft_settled(orders->slots))
            finish(orders, weft_refused_since(orders->refusals_before));
        waiting |= orders->kind == SETTLE;
    }
    pthread_mutex_unlock(&lock);
    (waiting ? weft_poller_add : weft_poller_remove)(carry_out);
    return busy;
}

static int hand_over(weft_orders *orders, order_kind kind, const char *argument,
                     const weft_policy *policy, int socket) {
    pthread_mutex_lock(&lock);
    free(orders->argument);
    orders->argument = weft_copy_text(argument);
    orders->policy = policy;
    orders->kind = kind;
    pthread_mutex_unlock(&lock);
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
    *orders = weft_alloc_zero(1, sizeof **orders);
    (*orders)->done = done;
    pthread_mutex_lock(&lock);
    weft_list_append(&everyone, &(*orders)->member);
    pthread_mutex_unlock(&lock);
    return WEFT_OK;
}

// What needs no engine is done here, so that a mistake is reported while the program computes.
int weft_orders_give(weft_orders **orders, const char *verb, char *argument, int socket) {
    if (!strcmp(verb, "check"))
        return weft_plugin_check(argument);
    if (!*orders)
        WEFT_TRY(open_orders(orders));
    if (!strcmp(verb, "keep")) {
        pthread_mutex_lock(&lock);
        (*orders)->keep = true;
        pthread_mutex_unlock(&lock);
        return WEFT_OK;
    }
    char *rules = strchr(argument, '\n');
    if (!strcmp(verb, "apply") && rules) {
        const weft_policy *policy;
        *rules++ = '\0';
        WEFT_TRY(weft_change_parse(rules, argument, &policy));
        return hand_over(*orders, APPLY, "", policy, socket);
    }
    static const char *const verbs[] = {
        [ADD] = "add", [ADOPT] = "adopt", [CLASSIFY] = "class", [UNDO] = "undo", [AWAIT] = "await"};
    order_kind kind = AWAIT;
    while (kind != NOTHING && (!verbs[kind] || strcmp(verb, verbs[kind])))
        kind--;
    if (kind == NOTHING)
        return weft_fail(WEFT_ERR_OTHER, "this rank does not know the request '%.32s'", verb);
    // With nothing to undo or await, there is no need to wait for the program's next call.
    pthread_mutex_lock(&lock);
    bool idle = kind == UNDO ? !(*orders)->change && !(*orders)->adopted && !(*orders)->classified
                             : kind == AWAIT && !(*orders)->switches;
    pthread_mutex_unlock(&lock);
    return idle ? WEFT_OK : hand_over(*orders, kind, argument, NULL, socket);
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
