#include "control/choice/choose.h"

#include <math.h>

#include "base/error.h"
#include "base/word.h"
#include "control/choice/finding.h"
#include "control/choice/observation.h"
#include "control/choice/record.h"
#include "control/policy/reason.h"
#include "control/policy/rule.h"
#include "engine/channel/adapters.h"
#include "engine/channel/stack.h"
#include "engine/coll/collective.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"

enum { LARGEST_ASKED = 40 }; // a callback's answer for this power of two holds for all above

weft_steering_state weft_steering;
const weft_channel weft_any_channel = {.peer = -1};

static int compare(double fact, double value) {
    return fact < value ? WEFT_LESS : fact > value ? WEFT_MORE : WEFT_EQUAL;
}

static int compare_words(const char *fact, const char *value) {
    return weft_word_same(fact, value) ? WEFT_EQUAL : WEFT_MORE;
}

// False if the question is about any peer on this host, whose level is then unknown.
static bool find_spread(weft_circumstances *now) {
    if (now->spread.domains)
        return true;
    if (now->locality == WEFT_SELF)
        now->spread = (weft_spread){WEFT_LEVEL_SELF, 1};
    else if (now->locality != WEFT_HOST)
        now->spread = (weft_spread){WEFT_LEVEL_REMOTE, 1};
    else if (now->peer >= 0)
        now->spread = (weft_spread){weft_level_to(now->peer), 1};
    else if (now->group)
        now->spread = weft_spread_of(now->group);
    return now->spread.domains > 0;
}

// Only the ranks of one host see it alike, and only if none can come or go.
static bool is_crowded(const weft_circumstances *now) {
    return weft_crowded && now->locality == WEFT_HOST && !weft_job_can_move();
}

static int outcome(const weft_condition *condition, weft_circumstances *now) {
    switch (condition->fact) {
    case WEFT_FACT_RANKS:
        return compare(now->ranks, condition->number);
    case WEFT_FACT_ADAPTERS:
        return compare(weft_adapters(), condition->number);
    case WEFT_FACT_LOCALITY:
        return compare(WEFT_SELF - now->locality, condition->number);
    case WEFT_FACT_LEVEL:
        return find_spread(now) ? compare(now->spread.level, condition->number) : 0;
    case WEFT_FACT_DOMAINS:
        return find_spread(now) ? compare(now->spread.domains, condition->number) : 0;
    case WEFT_FACT_CROWDED:
        return compare(is_crowded(now), condition->number);
    case WEFT_FACT_CLASS:
        return compare(now->class, condition->number);
    case WEFT_FACT_PHASE:
        return compare_words(now->phase, condition->word);
    case WEFT_FACT_COMMUNICATOR:
        return compare_words(now->communicator, condition->word);
    case WEFT_FACT_TRANSPORT:
        if (!now->far_transport)
            now->far_transport = weft_transport_at(now->locality, now);
        return compare_words(now->far_transport, condition->word);
    case WEFT_FACT_LOCAL_TRANSPORT:
        if (!now->local_transport)
            now->local_transport = weft_transport_at(WEFT_HOST, now);
        return compare_words(now->local_transport, condition->word);
    default: {
        double seen = now->live ? weft_observed(now->channel, condition->fact) : NAN;
        return isnan(seen) ? 0 : compare(seen, condition->number);
    }
    }
}

// A process reaches itself directly, unless a rule is about exactly that.
static bool reaches_self(const weft_rule *rule) {
    for (int i = 0; i < rule->condition_count; i++) {
        const weft_condition *condition = &rule->conditions[i];
        if (condition->fact == WEFT_FACT_LOCALITY && condition->accepts == WEFT_EQUAL)
            return true;
    }
    return rule->pick.module->needs & WEFT_SAME_PROCESS;
}

// Asking for an observation starts it, so those are asked last.
static bool rule_fits(const weft_rule *rule, weft_circumstances *now) {
    if (rule->slot == &weft_transport_slot && now->locality == WEFT_SELF && !reaches_self(rule))
        return false;
    for (int observed = 0; observed < 2; observed++) {
        for (int i = 0; i < rule->condition_count; i++) {
            const weft_condition *condition = &rule->conditions[i];
            if ((condition->fact < WEFT_OBSERVATIONS) == observed &&
                !(outcome(condition, now) & condition->accepts))
                return false;
        }
    }
    return true;
}

// Counting adapters may load a library, which a job that is told to use tcp should be spared.
static bool is_moot(const weft_rule *rule, const weft_circumstances *now, const weft_table *table) {
    return rule->slot == &weft_transport_slot && rule->condition_count &&
           rule->conditions[0].fact == WEFT_FACT_ADAPTERS &&
           weft_table_first(table, 0, now->locality);
}

// A rule adds nothing after one that names the same module for every size. `covered` has a bit for
// each such module, by its position plus one, so that `auto` has the first.
static bool is_repeated(const weft_rule *rule, unsigned *covered) {
    if (rule->pick.also)
        return false;
    unsigned bit = 1u << (weft_module_position(rule->slot, rule->pick.module) + 1);
    bool repeated = *covered & bit;
    if (!rule->least && rule->most == SIZE_MAX)
        *covered |= bit;
    return repeated;
}

static void add_rules(const weft_policy *policy, const weft_slot *slot, weft_circumstances *now,
                      weft_table *table) {
    unsigned covered = 0;
    for (int i = 0; i < policy->count; i++) {
        const weft_rule *rule = &policy->rules[i];
        bool automatic = rule->pick.module == &weft_auto;
        if (rule->slot != slot || rule->pick.module == &weft_default || (automatic && !now->live) ||
            is_moot(rule, now, table) || !rule_fits(rule, now) || is_repeated(rule, &covered))
            continue;
        if (automatic)
            weft_findings_choose(rule, now, table);
        weft_table_add(table, (weft_choice){rule->least, rule->most, rule->pick.module,
                                            rule->pick.also, rule->reason});
    }
}

// A communicator's change of a channel's stack is for the channels to its ranks.
static bool change_applies(const weft_change *change, const weft_slot *slot,
                           const weft_circumstances *now) {
    if (!change->comm || change->comm == now->comm)
        return true;
    if (weft_slot_scope(slot) != WEFT_OF_CHANNEL || !now->channel)
        return false;
    return weft_group_find(change->comm->comm->remote, now->channel->channel->peer) !=
           WEFT_UNDEFINED;
}

static bool is_hidden(const weft_change *change, weft_slot_set slot) {
    for (const weft_change *newer = weft_changes; newer != change; newer = newer->older) {
        if (newer->comm == change->comm && newer->slots & slot)
            return true;
    }
    return false;
}

static void add_answer(const weft_slot *slot, const char *answer, size_t least, size_t most,
                       weft_table *table) {
    const char *reason = weft_reason_fixed(WEFT_BY_FUNCTION);
    weft_pick pick;
    if (weft_pick_parse(slot, answer, &pick) || pick.module == &weft_auto) {
        weft_fail(WEFT_ERR_INPUT, "%s answered '%.64s' for %s, which has no such module", reason,
                  answer, slot->name);
        weft_note_refusal(WEFT_ERR_INPUT);
        return;
    }
    weft_choice *last = table->count ? &table->choices[table->count - 1] : NULL;
    if (last && last->reason == reason && last->module == pick.module && last->also == pick.also &&
        last->most + 1 == least)
        last->most = most;
    else
        weft_table_add(table, (weft_choice){least, most, pick.module, pick.also, reason});
}

static void add_answers(const weft_slot *slot, const weft_circumstances *now, weft_table *table) {
    weft_query query = {.slot = slot->name,
                        .locality = weft_locality_names[now->locality],
                        .rank = weft_self.boot.rank,
                        .peer = now->channel ? now->channel->channel->peer : -1,
                        .ranks = now->ranks,
                        .communicator = now->communicator,
                        .phase = now->phase,
                        .service = weft_class_names[now->class]};
    int kind = weft_slot_collective(slot);
    bool sized = kind < 0 ? weft_slot_scope(slot) == WEFT_OF_MESSAGE : weft_collective_sized(kind);
    if (slot == &weft_transport_slot && now->locality == WEFT_SELF)
        return;
    for (int power = 0, last = sized ? LARGEST_ASKED : 0; power <= last; power++) {
        query.bytes = (size_t)sized << power;
        const char *answer =
            weft_steering.callback.function(&query, weft_steering.callback.context);
        if (answer)
            add_answer(slot, answer, power ? query.bytes / 2 + 1 : 0,
                       power < last ? query.bytes : SIZE_MAX, table);
    }
}

static weft_table choices_for(const weft_slot *slot, weft_circumstances *now) {
    weft_table table = {0};
    add_rules(&weft_steering.reproducible, slot, now, &table);
    for (const weft_change *change = weft_changes; now->live && change; change = change->older) {
        if (change->slots & slot->bit && change_applies(change, slot, now) &&
            !is_hidden(change, slot->bit))
            add_rules(change->policy, slot, now, &table);
    }
    if (now->live && weft_steering.callback.function)
        add_answers(slot, now, &table);
    add_rules(&weft_steering.rules, slot, now, &table);
    return table;
}

const char *weft_transport_at(weft_locality locality, const weft_circumstances *now) {
    if (now->transport && locality == now->locality)
        return now->transport->name;
    weft_circumstances there = weft_circumstances_of(
        &weft_transport_slot, &(weft_situation){.locality = locality}, now->live);
    there.comm = now->comm;
    if (locality == now->locality) {
        there.channel = now->channel;
        there.peer = now->peer;
        there.group = now->group;
    }
    WEFT_SCOPED_TABLE table = choices_for(&weft_transport_slot, &there);
    const weft_choice *choice = weft_table_first(&table, 0, locality);
    return choice ? choice->module->name : "";
}

static void add_comm_facts(const weft_comm *comm, weft_circumstances *now) {
    now->ranks = comm->remote->size;
    if (!now->live) {
        now->communicator = comm->context == WEFT_CONTEXT_WORLD ? "MPI_COMM_WORLD" : "";
        return;
    }
    now->communicator = comm->name;
    now->comm = comm->control;
    if (now->comm && *now->comm->labels.phase)
        now->phase = now->comm->labels.phase;
    if (now->comm && now->comm->labels.class)
        now->class = now->comm->labels.class;
}

weft_circumstances weft_circumstances_of(const weft_slot *slot, const weft_situation *situation,
                                         bool live) {
    weft_circumstances now = {.live = live,
                              .locality = situation->locality,
                              .peer = situation->channel ? situation->channel->peer : -1,
                              .ranks = weft_self.boot.size,
                              .communicator = "",
                              .phase = live ? weft_steering.labels.phase : "",
                              .class =
                                  live ? weft_steering.labels.class : weft_steering.first_class};
    const weft_comm *comm = situation->comm;
    const weft_channel *channel = situation->channel;
    now.channel = channel ? channel->control : NULL;
    if (now.channel && weft_slot_scope(slot) == WEFT_OF_MESSAGE) {
        now.transport = channel->stack.transport ? &channel->stack.transport->module : NULL;
        if (!comm && weft_steering.by_comm && now.channel->latest)
            comm = now.channel->latest->comm;
    }
    if (comm)
        add_comm_facts(comm, &now);
    if (comm && !channel)
        now.group = comm->remote;
    if (situation->ranks)
        now.ranks = situation->ranks;
    // Members of a communicator may disagree on whether they share a switch.
    if (now.locality == WEFT_SWITCH && weft_slot_scope(slot) == WEFT_OF_COMMUNICATOR)
        now.locality = WEFT_REMOTE;
    return now;
}

weft_table weft_choose_raw(const weft_slot *slot, const weft_situation *situation, bool live) {
    weft_circumstances now = weft_circumstances_of(slot, situation, live);
    return choices_for(slot, &now);
}

weft_slot_set weft_slots_seeing(weft_fact fact) {
    if (weft_steering.callback.function && fact >= WEFT_OBSERVATIONS)
        return WEFT_ALL_SLOTS;
    weft_slot_set slots = weft_steering.rules.seeing[fact];
    for (const weft_change *change = weft_changes; change; change = change->older)
        slots |= change->policy->seeing[fact] & change->slots;
    return slots;
}
