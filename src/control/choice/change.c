#include "control/choice/change.h"

#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/word.h"
#include "boot/boot.h"
#include "control/choice/finding.h"
#include "control/choice/record.h"
#include "control/choice/steer.h"
#include "engine/channel/channel.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/coll/batch.h"
#include "engine/coll/collective.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/host/host.h"
#include "engine/peer/comm.h"
#include "engine/peer/peer.h"

// An undo touches only its own change. These are the open attempts whose class, and whose policy
// function, nothing has replaced since; or NULL.
static weft_attempt *class_setter, *latest_adopter;

static const weft_rule *rule_naming(const weft_policy *policy, const weft_module *module) {
    for (int i = 0; i < policy->count; i++) {
        if (policy->rules[i].pick.module == module)
            return &policy->rules[i];
    }
    return NULL;
}

// The chooser passes over a module that cannot serve. One that was asked for by name is refused
// instead, unless the same change says what to use in its place. `strict` is how many layers, from
// the transport up, are held to that.
static int check_stack(const weft_change *change, weft_locality locality, int strict) {
    weft_situation situation = {.locality = locality,
                                .channel = &weft_any_channel,
                                .comm = change->comm ? change->comm->comm : NULL};
    weft_stack stack;
    WEFT_TRY(weft_stack_choose(&situation, &stack));
    const weft_module *layers[] = {&stack.transport->module, &stack.reliability->module};
    for (int i = 0; i < strict; i++) {
        weft_choice first = weft_choose(weft_stack_slots[i], &situation, ~0u);
        const weft_rule *rule = rule_naming(change->policy, first.module);
        if (rule && rule->reason == first.reason && !rule_naming(change->policy, layers[i]))
            layers[i] = first.module;
    }
    stack.transport = (const weft_transport *)layers[0];
    stack.reliability = (const weft_reliability *)layers[1];
    if (weft_stack_check(&stack, locality))
        return weft_fail(WEFT_ERR_INPUT, "%s%s", weft_error_text(),
                         locality < WEFT_HOST && layers[0]->needs & WEFT_SAME_HOST
                             ? ", and these ranks span hosts; add 'when locality == host'"
                             : "");
    // Channels that do not exist yet will need this to work too.
    char address[WEFT_BOOT_VALUE];
    size_t bytes = 0;
    return stack.transport->listen(address, &bytes);
}

static int check_change(const weft_change *change) {
    for (int i = 0; i < change->policy->count; i++) {
        const weft_rule *rule = &change->policy->rules[i];
        weft_scope scope = weft_slot_scope(rule->slot);
        const char *name = rule->slot->name;
        if (weft_steering.reproducible.named & rule->slot->bit &&
            rule->pick.module != &weft_default)
            return weft_fail(WEFT_ERR_INPUT, "%s is fixed by WEFT_REPRODUCIBLE", name);
        if (change->comm && scope & (WEFT_OF_PROCESS | WEFT_OF_WINDOW))
            return weft_fail(WEFT_ERR_INPUT, "%s cannot be set for one communicator", name);
    }
    if (change->slots & weft_reliability_slot.bit &&
        !rule_naming(change->policy, weft_module_named(&weft_reliability_slot, "retransmit")))
        WEFT_TRY(weft_policy_check(change->policy));
    WEFT_TRY(weft_policy_prepare(change->policy));
    if (!weft_steering.running || !(change->slots & weft_slots_of(WEFT_OF_CHANNEL)))
        return WEFT_OK;
    bool spans_hosts = change->comm ? weft_comm_locality(change->comm->comm) < WEFT_HOST
                                    : weft_host.ranks < weft_self.boot.size;
    // Where there is a network, a reliability module is meant for that.
    if (weft_host.ranks > 1)
        WEFT_TRY(check_stack(change, WEFT_HOST, spans_hosts ? 1 : 2));
    return spans_hosts ? check_stack(change, WEFT_REMOTE, 2) : WEFT_OK;
}

int weft_attempt_rules(weft_attempt *attempt, const char *text, const char *source,
                       weft_comm *comm) {
    weft_change *made;
    if (attempt->rules)
        return weft_fail(WEFT_ERR_OTHER, "a change has one text of rules");
    WEFT_TRY(weft_change_open(text, source, comm ? weft_comm_record_of(comm) : NULL, &made));
    int failure = check_change(made);
    if (failure) {
        weft_change_close(made, 0);
        return failure;
    }
    attempt->rules = made;
    attempt->slots |= made->slots;
    weft_refresh(made->slots);
    return WEFT_OK;
}

int weft_attempt_class(weft_attempt *attempt, const char *name) {
    int before = weft_steering.labels.class;
    bool back = weft_word_same(name, weft_default.name);
    WEFT_TRY(weft_change_class(NULL, back ? weft_class_names[weft_steering.first_class] : name));
    class_setter = attempt;
    attempt->class_before = before;
    attempt->slots |= weft_slots_seeing(WEFT_FACT_CLASS);
    return WEFT_OK;
}

void weft_attempt_callback(weft_attempt *attempt, weft_callback_policy callback) {
    attempt->callback_before = weft_steering.callback;
    attempt->earlier_adopter = latest_adopter;
    latest_adopter = attempt;
    attempt->slots = WEFT_ALL_SLOTS;
    weft_steering.callback = callback;
    weft_refresh(WEFT_ALL_SLOTS);
}

// Puts back the function that the attempt replaced: in force, or as what a later attempt would put
// back. False if it brought none, or a later one has been kept.
static bool undo_callback(weft_attempt *attempt) {
    weft_callback_policy *place = &weft_steering.callback;
    for (weft_attempt **link = &latest_adopter; *link; link = &(*link)->earlier_adopter) {
        if (*link == attempt) {
            *place = attempt->callback_before;
            *link = attempt->earlier_adopter;
            return true;
        }
        place = &(*link)->callback_before;
    }
    return false;
}

// The functions of earlier attempts are then gone for good.
static void keep_callback(const weft_attempt *attempt) {
    weft_attempt **link = &latest_adopter;
    while (*link && *link != attempt)
        link = &(*link)->earlier_adopter;
    *link = NULL;
}

void weft_attempt_keep(weft_attempt *attempt) {
    keep_callback(attempt);
    if (class_setter == attempt)
        class_setter = NULL;
    weft_change *change = attempt->rules;
    if (!change)
        return;
    for (weft_change *older = change->older; older; older = older->older) {
        if (older->comm == change->comm)
            older->slots &= ~change->slots;
    }
    weft_change_close(change, change->policy->ruled);
}

void weft_attempt_undo(weft_attempt *attempt) {
    if (attempt->rules)
        weft_change_close(attempt->rules, 0);
    bool had_callback = undo_callback(attempt);
    if (attempt->rules || had_callback)
        weft_refresh(attempt->slots);
    if (class_setter == attempt)
        weft_change_class(NULL, weft_class_names[attempt->class_before]);
    *attempt = (weft_attempt){.refusals = attempt->refusals, .slots = attempt->slots};
}

// Waits for an attempt whose action gave `failure`, and keeps or undoes it.
static int conclude(weft_attempt *attempt, int failure, weft_comm *comm) {
    WEFT_WAIT_UNTIL(weft_switches_done(attempt->slots));
    failure = failure ?: weft_refused_since(attempt->refusals);
    if (comm)
        failure = weft_share_failure(comm, failure);
    if (!failure) {
        weft_attempt_keep(attempt);
        return WEFT_OK;
    }
    WEFT_SCOPED char *reason = weft_copy_text(weft_error_text()); // waiting may overwrite it
    weft_attempt_undo(attempt);
    WEFT_WAIT_UNTIL(weft_switches_done(attempt->slots));
    return weft_fail(failure, "%s", reason);
}

void weft_preload_transports(const weft_policy *policy) {
    for (int i = 0; weft_thread_multiple && i < policy->count; i++) {
        const weft_module *module = policy->rules[i].pick.module;
        if (weft_module_position(&weft_transport_slot, module) < 0)
            continue;
        const weft_transport *transport = (const weft_transport *)module;
        if (transport->preload)
            transport->preload();
    }
}

// Checking the rules would load their transports with the lock held. It reports their mistakes.
static void preload_transports(const char *text, const char *source) {
    WEFT_SCOPED_POLICY policy = {0};
    if (!weft_lock_can_defer() || weft_policy_parse(&policy, text, source, WEFT_FROM_CHANGE))
        return;
    WEFT_WITHOUT_LOCK;
    weft_preload_transports(&policy);
}

int weft_change_now(const char *text, const char *source, weft_comm *comm) {
    weft_attempt attempt = {.refusals = weft_refusals.count};
    preload_transports(text, source);
    return conclude(&attempt, weft_attempt_rules(&attempt, text, source, comm), comm);
}

int weft_change_callback(weft_callback_policy callback) {
    weft_attempt attempt = {.refusals = weft_refusals.count};
    weft_attempt_callback(&attempt, callback);
    return conclude(&attempt, WEFT_OK, NULL);
}

int weft_change_named(const char *name, const char *value, const char *source, weft_comm *comm) {
    if (weft_word_same(name, "phase"))
        return weft_change_phase(comm, value);
    if (weft_word_same(name, "class"))
        return weft_change_class(comm, value);
    WEFT_SCOPED char *rule = weft_format("%s = %s", name, value);
    preload_transports(rule, source);
    weft_attempt attempt = {0};
    WEFT_TRY(weft_attempt_rules(&attempt, rule, source, comm));
    weft_attempt_keep(&attempt);
    return WEFT_OK;
}

const weft_policy *weft_change_of(const weft_slot *slot, const weft_comm *comm) {
    if (comm && !comm->control)
        return NULL;
    for (const weft_change *change = weft_changes; change; change = change->older) {
        if (change->comm == (comm ? comm->control : NULL) && change->slots & slot->bit)
            return change->policy;
    }
    return NULL;
}

static void relabel(weft_labels *labels, const weft_labels *wanted, weft_fact fact) {
    if (!memcmp(labels, wanted, sizeof *labels))
        return;
    weft_shown_copy(labels, wanted, sizeof *labels);
    weft_trial_interrupt();
    weft_refresh(weft_slots_seeing(fact));
}

static weft_labels *labels_of(weft_comm *comm) {
    return comm ? &weft_comm_record_of(comm)->labels : &weft_steering.labels;
}

int weft_change_phase(weft_comm *comm, const char *phase) {
    weft_labels *labels = labels_of(comm), wanted = {.class = labels->class};
    if (strlen(phase) >= sizeof wanted.phase || strpbrk(phase, "\"\r\n"))
        return weft_fail(WEFT_ERR_INPUT,
                         "a phase's name is one line of at most %zu bytes, without '\"'",
                         sizeof wanted.phase - 1);
    memcpy(wanted.phase, phase, strlen(phase));
    relabel(labels, &wanted, WEFT_FACT_PHASE);
    return WEFT_OK;
}

int weft_change_class(weft_comm *comm, const char *name) {
    weft_labels *labels = labels_of(comm), wanted = *labels;
    wanted.class = weft_word_find(name, "class", weft_class_names, WEFT_CLASSES);
    if (wanted.class < 0)
        return WEFT_ERR_INPUT;
    if (!comm)
        class_setter = NULL;
    relabel(labels, &wanted, WEFT_FACT_CLASS);
    return WEFT_OK;
}

const weft_module *weft_module_in_use(const weft_slot *slot, weft_comm *comm, int peer,
                                      size_t bytes) {
    weft_scope scope = weft_slot_scope(slot);
    weft_situation situation = {.locality = WEFT_SELF, .comm = comm};
    if (scope & (WEFT_OF_MESSAGE | WEFT_OF_CHANNEL | WEFT_OF_WINDOW))
        situation.locality = weft_peers[peer].locality;
    else if (scope == WEFT_OF_COMMUNICATOR)
        situation.locality = weft_comm_locality(comm);
    if (scope & (WEFT_OF_MESSAGE | WEFT_OF_CHANNEL)) {
        weft_channel *channel = weft_channel_to(peer);
        if (!channel->links)
            weft_channel_connect(channel);
        situation.channel = channel;
    }
    for (int i = 0; i < 3; i++) {
        if (slot == weft_stack_slots[i])
            return weft_peers[peer].channel->control->stack[i].module;
    }

    int kind = weft_slot_collective(slot);
    if (kind >= 0)
        return weft_table_offer(slot, weft_collective_table(comm, kind), bytes, situation.locality)
            .module;
    WEFT_SCOPED_TABLE raw = weft_choose_raw(slot, &situation, true);
    if (slot == &weft_batch_slot)
        weft_table_add(&raw, (weft_choice){.most = SIZE_MAX,
                                           .module = weft_batch_driver->default_choice().module});
    return weft_table_offer(slot, &raw, bytes, situation.locality).module;
}
