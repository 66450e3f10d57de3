#include "control/choose.h"

#include "base/word.h"
#include "engine/channel.h"
#include "engine/comm.h"

weft_policy weft_rules;

typedef struct {
    weft_locality locality;
    int ranks;
    const char *communicator;
    const weft_module *transport; // if it is settled already
} circumstances;

static bool rule_fits(const weft_rule *rule, const circumstances *now);

// A process reaches itself directly, unless a rule is about exactly that.
static bool reaches_self(const weft_rule *rule) {
    for (int i = 0; i < rule->condition_count; i++) {
        const weft_condition *condition = &rule->conditions[i];
        if (condition->fact == WEFT_FACT_LOCALITY && condition->accepts == WEFT_EQUAL)
            return true;
    }
    return rule->pick.module->needs & WEFT_SAME_PROCESS;
}

static const char *transport_at(weft_locality locality, const circumstances *now) {
    circumstances there = {.locality = locality, .ranks = weft_self.boot.size};
    unsigned provided = weft_locality_provides(locality);
    if (now->transport && locality == now->locality)
        return now->transport->name;
    for (int i = 0; i < weft_rules.count; i++) {
        const weft_rule *rule = &weft_rules.rules[i];
        if (rule->slot == &weft_transport_slot && rule_fits(rule, &there) &&
            !(rule->pick.module->needs & (WEFT_SAME_PROCESS | WEFT_SAME_HOST) & ~provided))
            return rule->pick.module->name;
    }
    return "";
}

static int compare(double fact, double value) {
    return fact < value ? WEFT_LESS : fact > value ? WEFT_MORE : WEFT_EQUAL;
}

static int compare_words(const char *fact, const char *value) {
    return weft_word_same(fact, value) ? WEFT_EQUAL : WEFT_MORE;
}

static int outcome(const weft_condition *condition, const circumstances *now) {
    switch (condition->fact) {
    case WEFT_FACT_RANKS:
        return compare(now->ranks, condition->number);
    case WEFT_FACT_LOCALITY:
        return compare(WEFT_SELF - now->locality, condition->number);
    case WEFT_FACT_CLASS:
        return compare(0, condition->number);
    case WEFT_FACT_PHASE:
        return compare_words("", condition->word);
    case WEFT_FACT_COMMUNICATOR:
        return compare_words(now->communicator, condition->word);
    case WEFT_FACT_TRANSPORT:
        return compare_words(transport_at(now->locality, now), condition->word);
    case WEFT_FACT_LOCAL_TRANSPORT:
        return compare_words(transport_at(WEFT_HOST, now), condition->word);
    default:
        return 0; // not yet observed, so no operator accepts it
    }
}

static bool rule_fits(const weft_rule *rule, const circumstances *now) {
    if (rule->slot == &weft_transport_slot && now->locality == WEFT_SELF && !reaches_self(rule))
        return false;
    for (int i = 0; i < rule->condition_count; i++) {
        if (!(outcome(&rule->conditions[i], now) & rule->conditions[i].accepts))
            return false;
    }
    return true;
}

static circumstances survey(const weft_slot *slot, const weft_situation *situation) {
    circumstances now = {situation->locality, weft_self.boot.size, "", NULL};
    const weft_comm *comm = situation->comm;
    weft_scope scope = weft_slot_scope(slot);
    if (comm) {
        now.ranks = situation->ranks ? situation->ranks : comm->remote->size;
        now.communicator = comm->context == WEFT_CONTEXT_WORLD ? "MPI_COMM_WORLD" : "";
    }
    // Members of a communicator may disagree on whether they share a switch.
    if (scope == WEFT_OF_COMMUNICATOR && now.locality == WEFT_SWITCH)
        now.locality = WEFT_REMOTE;
    if (scope == WEFT_OF_MESSAGE && situation->channel && situation->channel->stack.transport)
        now.transport = &situation->channel->stack.transport->module;
    return now;
}

void weft_choose_by_rules(const weft_slot *slot, const weft_situation *situation,
                          weft_table *table) {
    circumstances now = survey(slot, situation);
    for (int i = 0; i < weft_rules.count; i++) {
        const weft_rule *rule = &weft_rules.rules[i];
        if (rule->slot == slot && rule_fits(rule, &now))
            weft_table_add(table, (weft_choice){rule->least, rule->most, rule->pick.module,
                                                rule->pick.also, rule->reason});
    }
}
