#include "control/change.h"

#include <search.h>

#include "base/word.h"
#include "control/steer.h"
#include "control/tune.h"
#include "engine/switch.h"
#include "modules/batch/batch.h"

typedef struct {
    const char *text, *source;
    weft_policy policy;
} parsed_text;

static int compare_texts(const void *a, const void *b) {
    const parsed_text *x = a, *y = b;
    int order = strcmp(x->text, y->text);
    return order ? order : strcmp(x->source, y->source);
}

// The reasons of rules are quoted in tables that may outlive them, so none is ever freed.
int weft_change_parse(const char *text, const char *source, const weft_policy **policy) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *known;
    parsed_text wanted = {.text = text, .source = source};
    pthread_mutex_lock(&lock);
    parsed_text **found = tfind(&wanted, &known, compare_texts);
    int failure =
        found ? WEFT_OK : weft_policy_parse(&wanted.policy, text, source, WEFT_FROM_CHANGE);
    if (!found && !failure) {
        parsed_text *kept = weft_alloc(sizeof *kept);
        *kept = (parsed_text){weft_copy_text(text), weft_copy_text(source), wanted.policy};
        if (!(found = tsearch(kept, &known, compare_texts)))
            weft_panic("out of memory");
    }
    if (failure)
        weft_policy_clear(&wanted.policy);
    else
        *policy = &(*found)->policy;
    pthread_mutex_unlock(&lock);
    return failure;
}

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
    WEFT_TRY(weft_policy_prepare(change->policy));
    if (!weft_steer_running() || !(change->slots & weft_slots_of(WEFT_OF_CHANNEL)))
        return WEFT_OK;
    bool spans_hosts = change->comm ? weft_comm_locality(change->comm->comm) < WEFT_HOST
                                    : weft_host.ranks < weft_self.boot.size;
    // Where there is a network, a reliability module is meant for that.
    if (weft_host.ranks > 1)
        WEFT_TRY(check_stack(change, WEFT_HOST, spans_hosts ? 1 : 2));
    return spans_hosts ? check_stack(change, WEFT_REMOTE, 2) : WEFT_OK;
}

static void remove_empty_changes(void) {
    for (weft_change **link = &weft_steering.changes, *change; (change = *link);) {
        if (change->slots || !change->kept) {
            link = &change->older;
        } else {
            *link = change->older;
            free(change);
        }
    }
}

static void discard(weft_change *change) {
    change->slots = 0;
    change->kept = true;
    remove_empty_changes();
}

int weft_change_apply(const weft_policy *policy, weft_comm_record *comm, weft_change **change) {
    weft_change *made = weft_alloc(sizeof *made);
    *made = (weft_change){weft_steering.changes, policy, policy->named, comm, false};
    weft_steering.changes = made;
    int failure = check_change(made);
    if (failure) {
        discard(made);
        return failure;
    }
    weft_refresh(made->slots);
    *change = made;
    return WEFT_OK;
}

void weft_change_keep(weft_change *change) {
    for (weft_change *older = change->older; older; older = older->older) {
        if (older->comm == change->comm)
            older->slots &= ~change->slots;
    }
    weft_slot_set ruled = 0;
    for (int i = 0; i < change->policy->count; i++) {
        const weft_rule *rule = &change->policy->rules[i];
        ruled |= rule->pick.module == &weft_default ? 0 : rule->slot->bit;
    }
    change->slots &= ruled;
    change->kept = true;
    remove_empty_changes();
}

void weft_change_undo(weft_change *change) {
    weft_slot_set slots = change->slots;
    discard(change);
    weft_refresh(slots);
}

weft_slot_set weft_changes_drop(const weft_comm_record *comm) {
    weft_slot_set slots = 0;
    for (weft_change *change = weft_steering.changes; change; change = change->older) {
        if (change->comm == comm) {
            slots |= change->slots;
            change->slots = 0;
        }
    }
    remove_empty_changes();
    return slots;
}

// Waiting may overwrite the thread's message.
static int settle_after_failure(int failure, weft_slot_set slots) {
    char *reason = weft_copy_text(weft_error_text());
    WEFT_WAIT_UNTIL(weft_settled(slots));
    weft_fail(failure, "%s", reason);
    free(reason);
    return failure;
}

int weft_change_now(const char *text, const char *source, weft_comm *comm) {
    const weft_policy *policy;
    weft_change *change = NULL;
    uint64_t refusals = weft_refusals.count;
    int failure = weft_change_parse(text, source, &policy);
    if (!failure)
        failure = weft_change_apply(policy, comm ? weft_comm_record_of(comm) : NULL, &change);
    if (!failure) {
        WEFT_WAIT_UNTIL(weft_settled(policy->named));
        failure = weft_refused_since(refusals);
    }
    if (comm)
        failure = weft_share_failure(comm, failure);
    if (!change)
        return failure;
    if (!failure) {
        weft_change_keep(change);
        return WEFT_OK;
    }
    weft_change_undo(change);
    return settle_after_failure(failure, policy->named);
}

static int change_soon(const char *text, const char *source, weft_comm *comm) {
    const weft_policy *policy;
    weft_change *change;
    WEFT_TRY(weft_change_parse(text, source, &policy));
    WEFT_TRY(weft_change_apply(policy, comm ? weft_comm_record_of(comm) : NULL, &change));
    weft_change_keep(change);
    return WEFT_OK;
}

int weft_change_named(const char *name, const char *value, const char *source, weft_comm *comm) {
    if (weft_word_same(name, "phase"))
        return weft_change_phase(comm, value);
    if (weft_word_same(name, "class"))
        return weft_change_class(comm, value);
    char *rule = weft_format("%s = %s", name, value);
    int failure = change_soon(rule, source, comm);
    free(rule);
    return failure;
}

const weft_policy *weft_change_of(const weft_slot *slot, const weft_comm *comm) {
    if (comm && !comm->control)
        return NULL;
    for (const weft_change *change = weft_steering.changes; change; change = change->older) {
        if (change->comm == (comm ? comm->control : NULL) && change->slots & slot->bit)
            return change->policy;
    }
    return NULL;
}

int weft_change_callback(weft_callback_policy callback) {
    const weft_slot_set all = ~(weft_slot_set)0;
    weft_callback_policy before = weft_steering.callback;
    uint64_t refusals = weft_refusals.count;
    weft_steering.callback = callback;
    weft_refresh(all);
    WEFT_WAIT_UNTIL(weft_settled(all));
    if (weft_refusals.count == refusals)
        return WEFT_OK;
    weft_steering.callback = before;
    weft_refresh(all);
    return settle_after_failure(weft_refused_since(refusals), all);
}

static void relabel(weft_labels *labels, const weft_labels *wanted, weft_fact fact) {
    if (!memcmp(labels, wanted, sizeof *labels))
        return;
    pthread_mutex_lock(&weft_records_lock);
    *labels = *wanted;
    pthread_mutex_unlock(&weft_records_lock);
    weft_tune_interrupt();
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

    weft_table raw = {0}, table = {0};
    int kind = weft_slot_collective(slot);
    weft_circumstances now = weft_survey(slot, &situation, kind < 0);
    if (kind < 0)
        weft_choose_raw(slot, &now, &raw);
    weft_table_add_real(&table, kind < 0 ? &raw : weft_collective_table(comm, kind));
    const weft_choice *choice =
        weft_table_first(&table, bytes, weft_locality_provides(situation.locality));
    const weft_module *module = choice                     ? choice->module
                                : slot == &weft_batch_slot ? weft_batch_default()
                                                           : slot->modules[0];
    weft_table_clear(&raw);
    weft_table_clear(&table);
    return module;
}
