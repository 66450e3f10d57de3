#include "control/choice/tune.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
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

// A finding is tried again once so many runs in a row have had another pace than its trial, by this
// factor. But trials take no more than a small part of the time.
enum { WATCHED_CALLS = 16, WATCHED_NS = 50000000, ODD_RUNS = 3, REST_PER_TRIAL = 10 };
static const double ODD_PACE = 1.5;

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

static weft_result result_of(const weft_finding *entry) {
    const weft_selector *selector = &entry->selector;
    double cost = weft_selector_cost(selector, selector->leader);
    weft_result result = {.rule = write_rule(entry),
                          .seconds = cost * (double)entry->last_bytes / 1e9};
    for (int way = 0; way < selector->count; way++) {
        double other = weft_selector_cost(selector, way);
        if (way == selector->leader || other == 0)
            continue;
        double margin = other / cost - 1;
        if (!result.rival || margin < result.margin) {
            result.rival = entry->candidates[way]->name;
            result.margin = margin;
        }
    }
    return result;
}

static void publish(weft_finding *entry, weft_result result) {
    WEFT_HOLD(&weft_records_lock);
    if (!entry->result) {
        WEFT_PUSH(weft_results, (weft_result){0});
        entry->result = weft_results.count;
    }
    weft_result *kept = &weft_results.items[entry->result - 1];
    result.trials = kept->trials + 1;
    free(kept->rule);
    *kept = result;
}

static void declare_winner(weft_finding *entry) {
    const weft_selector *selector = &entry->selector;
    entry->decided = true;
    memset(&entry->watch, 0, sizeof entry->watch);
    entry->watch.cost = weft_selector_cost(selector, selector->leader);
    entry->watch.not_before = entry->last_at + REST_PER_TRIAL * selector->spent;
    publish(entry, result_of(entry));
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

static void end_watched_run(weft_finding *entry) {
    double cost = (double)entry->watch.nanoseconds / (double)entry->watch.bytes;
    bool is_odd = cost > ODD_PACE * entry->watch.cost || ODD_PACE * cost < entry->watch.cost;
    entry->watch.odd_runs = is_odd ? entry->watch.odd_runs + 1 : 0;
    entry->watch.nanoseconds = entry->watch.bytes = entry->watch.calls = 0;
}

static bool is_under_way(const weft_finding *trial, uint64_t now) {
    return trial && trial->last_bytes && now - trial->last_at < IDLE_NS;
}

// Says whether the program's pace has changed. Another finding's trial changes it too.
static bool watch_call(weft_finding *entry, size_t bytes, uint64_t now) {
    bool is_timed =
        entry->watch.interruptions == weft_interruptions && !is_under_way(weft_on_trial, now);
    if (is_timed) {
        entry->watch.nanoseconds += now - entry->last_at;
        entry->watch.bytes += entry->last_bytes;
        entry->watch.calls++;
    }
    entry->watch.interruptions = weft_interruptions;
    entry->last_at = now;
    entry->last_bytes = WEFT_MAX(bytes, 1);
    if (entry->watch.calls >= WATCHED_CALLS && entry->watch.nanoseconds >= WATCHED_NS)
        end_watched_run(entry);
    return is_timed && entry->watch.odd_runs >= ODD_RUNS && now >= entry->watch.not_before;
}

static void try_again(weft_finding *entry) {
    entry->decided = false;
    weft_selector_begin_trial(&entry->selector);
    entry->module = entry->candidates[0];
}

static void count_call(weft_finding *entry, size_t bytes) {
    if (!entry)
        return;
    uint64_t now = weft_now();
    if (entry->decided && !watch_call(entry, bytes, now))
        return;
    if (entry->decided)
        try_again(entry);
    if (entry != weft_on_trial) {
        if (is_under_way(weft_on_trial, now))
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
