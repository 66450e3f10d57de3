#include "control/choice/tune.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "control/choice/choose.h"
#include "control/choice/finding.h"
#include "control/choice/steer.h"
#include "control/policy/rule.h"
#include "engine/channel/filter.h"
#include "engine/channel/stack.h"
#include "engine/core/identity.h"
#include "engine/core/selector.h"
#include "engine/core/slot.h"

enum {
    IDLE_NS = 250000000, // after which a trial that sees no call gives way to another
    MOST_FINDINGS = 1024,
    LEAST_TO_JUDGE = 3, // timed calls, before a module is dropped for passing them on
};

// Slow calls make do with a run of fewer.
static const weft_selector_rules trial_rules = {
    .warm_up = 2,
    .enough = {{.calls = 16, .nanoseconds = 4000000}, {.calls = 4, .nanoseconds = 20000000}},
    .rounds = WEFT_MOST_ROUNDS,
    .trial_nanoseconds = 400000000};

// Noise alone must not displace the module that the rules behind `auto` would choose.
static const float USUAL_HANDICAP = 0.97f;

_Static_assert((int)WEFT_SLOT_MODULES <= (int)WEFT_MOST_WAYS, "every module must fit a selector");

static int finding_count;

// If the rule that wins at this size is an `auto`, gives the module of the next; otherwise NULL.
static const weft_module *behind_auto(const weft_shown *shown, const weft_slot *slot, size_t bytes,
                                      weft_locality locality) {
    const weft_table *raw = weft_shown_get(shown, slot);
    const weft_choice *first = weft_table_first(raw, bytes, locality);
    for (int i = 0; first && i < raw->count; i++) {
        if (raw->choices[i].module != &weft_auto || raw->choices[i].reason != first->reason)
            continue;
        weft_table rest = {.count = raw->count - i - 1, .choices = raw->choices + i + 1};
        const weft_choice *next = weft_table_first(&rest, bytes, locality);
        return next ? next->module : slot->modules[0];
    }
    return NULL;
}

// Some protocols are known to pass every message on: those that bypass the channel under a filter,
// and `rdma` without ofi.
static bool may_serve(const weft_finding *entry, const weft_module *module,
                      const weft_circumstances *now) {
    if (entry->slot != &weft_protocol_slot || !((const weft_protocol *)module)->fetch)
        return true;
    if (weft_channel_filters(now->channel->channel, entry->most))
        return false;
    bool over_ofi = !strcmp(weft_transport_at(now->locality, now), "ofi");
    return strcmp(module->name, "rdma") || over_ofi;
}

// Modules that bypass the channel stay out where the policy has ranks of one host use a network.
static int list_candidates(weft_finding *entry, const weft_circumstances *now) {
    int count = 0;
    unsigned provided = weft_locality_provides(now->locality) | WEFT_RELIABLE;
    if (now->locality == WEFT_HOST && strcmp(weft_transport_at(WEFT_HOST, now), "shm"))
        provided &= ~(unsigned)WEFT_SAME_HOST;
    for (int i = 0; i < entry->slot->count; i++) {
        const weft_module *module = entry->slot->modules[i];
        int (*prepare)(void) =
            entry->slot == &weft_filter_slot ? ((const weft_filter *)module)->prepare : NULL;
        if (!(module->needs & ~provided) && may_serve(entry, module, now) &&
            !(prepare && prepare()))
            entry->candidates[count++] = module;
    }
    return count;
}

static void begin_trial(weft_finding *entry, const weft_circumstances *now,
                        const weft_module *usual) {
    int count = list_candidates(entry, now);
    weft_selector_init(&entry->selector, &trial_rules, count, 0);
    for (int way = 0; way < count; way++)
        if (entry->candidates[way] == usual)
            entry->selector.ways[way].handicap = USUAL_HANDICAP;
    weft_selector_begin_trial(&entry->selector);
    entry->module = entry->candidates[0];
}

// NULL if `auto` does not choose at this size, or there is no room for another.
static weft_finding *finding_for(const weft_slot *slot, const weft_situation *situation,
                                 const weft_shown *shown, size_t bytes) {
    const weft_module *usual = behind_auto(shown, slot, bytes, situation->locality);
    if (!usual)
        return NULL;
    weft_circumstances now = weft_circumstances_of(slot, situation, true);
    for (weft_finding *entry = weft_finding_list; entry; entry = entry->next) {
        if (bytes >= entry->least && bytes <= entry->most &&
            weft_finding_concerns(entry, slot, &now))
            return entry;
    }
    if (finding_count == MOST_FINDINGS)
        return NULL;
    finding_count++;
    int kind = weft_slot_collective(slot);
    weft_finding *made = WEFT_NEW(weft_finding, 1);
    *made = (weft_finding){.next = weft_finding_list,
                           .slot = slot,
                           .locality = now.locality,
                           .ranks = kind < 0 ? 0 : now.ranks,
                           .most = SIZE_MAX};
    memcpy(made->phase, now.phase, strlen(now.phase));
    if (kind < 0 || weft_collective_sized(kind)) {
        made->most = bytes > 1 ? (size_t)2 << (63 - __builtin_clzll(bytes - 1)) : 1;
        made->least = bytes > 1 ? made->most / 2 + 1 : 0;
        made->least = WEFT_MAX(made->least, kind < 0 ? (size_t)WEFT_LEAST_WATCHED : 0);
    }
    begin_trial(made, &now, usual);
    weft_finding_list = made;
    return made;
}

static char *write_rule(const weft_finding *entry) {
    char sizes[96] = "", ranks[32] = "";
    if (entry->most != SIZE_MAX)
        snprintf(sizes, sizeof sizes, " and bytes >= %zu and bytes <= %zu", entry->least,
                 entry->most);
    if (entry->ranks)
        snprintf(ranks, sizeof ranks, " and ranks == %d", entry->ranks);
    return weft_format("%s = %s when phase == \"%s\" and locality == %s%s%s", entry->slot->name,
                       entry->module->name, entry->phase, weft_locality_names[entry->locality],
                       ranks, sizes);
}

static void declare_winner(weft_finding *entry) {
    entry->decided = true;
    WEFT_SCOPED char *rule = write_rule(entry);
    pthread_mutex_lock(&weft_records_lock);
    WEFT_EXTEND(weft_findings, rule, strlen(rule) + 1);
    pthread_mutex_unlock(&weft_records_lock);
    weft_on_trial = NULL;
}

static void end_run(weft_finding *entry) {
    entry->served = entry->passed_on = 0;
    entry->module = entry->candidates[entry->selector.current];
    if (!entry->selector.in_trial)
        declare_winner(entry);
    weft_refresh(entry->slot->bit);
}

// Says whether that ended a run. A module that leaves most calls to another is not what was timed.
static bool report_call(weft_finding *entry, uint64_t nanoseconds) {
    weft_selector *selector = &entry->selector;
    int timed = selector->calls - trial_rules.warm_up;
    bool passes_on = timed >= LEAST_TO_JUDGE && entry->passed_on > entry->served;
    if (passes_on && weft_selector_drop(selector))
        return true;
    return weft_selector_report(selector, selector->current, nanoseconds, entry->last_bytes);
}

static void count_call(weft_finding *entry, size_t bytes) {
    if (!entry || entry->decided)
        return;
    uint64_t now = weft_now();
    if (entry != weft_on_trial) {
        if (weft_on_trial && weft_on_trial->last_bytes && now - weft_on_trial->last_at < IDLE_NS)
            return;
        weft_slot_set slots = entry->slot->bit | (weft_on_trial ? weft_on_trial->slot->bit : 0);
        weft_on_trial = entry;
        entry->last_bytes = 0;
        weft_refresh(slots);
    }
    bool run_ended = entry->last_bytes && report_call(entry, now - entry->last_at);
    entry->last_at = now;
    entry->last_bytes = WEFT_MAX(bytes, 1);
    if (run_ended)
        end_run(entry);
}

void weft_tune_message(weft_channel_record *record, size_t bytes) {
    weft_situation situation = {.locality = record->locality, .channel = record->channel};
    // The filter is tried first, since it decides which protocols can serve.
    count_call(finding_for(&weft_filter_slot, &situation, &record->shown, bytes), bytes);
    count_call(finding_for(&weft_protocol_slot, &situation, &record->shown, bytes), bytes);
}

// Which module took a call is known only afterwards.
static void count_latest_collective(weft_comm_record *record) {
    weft_finding *entry = record->timed;
    record->timed = NULL;
    if (!entry || entry->module != record->timed_module)
        return;
    int kind = weft_slot_collective(entry->slot);
    bool served = weft_collective_latest(record->comm, kind) == entry->module;
    entry->served += served;
    entry->passed_on += !served;
}

void weft_tune_collective(weft_comm_record *record, weft_collective kind, size_t bytes) {
    const weft_slot *slot = &weft_collective_slots[kind];
    weft_situation situation = {.locality = record->locality, .comm = record->comm};
    count_latest_collective(record);
    weft_finding *entry = finding_for(slot, &situation, &record->shown, bytes);
    if (!entry)
        return;
    // Until the ranks have agreed, calls still use the module before.
    if (entry == weft_on_trial && record->pending & slot->bit) {
        entry->last_at = weft_now();
        return;
    }
    count_call(entry, bytes);
    if (entry == weft_on_trial && entry->selector.calls >= trial_rules.warm_up) {
        record->timed = entry;
        record->timed_module = entry->module;
    }
}
