#include "control/observe.h"

#include "base/order.h"
#include "base/word.h"
#include "control/steer.h"

enum {
    FEW_ROUNDS = 2, // in which every module runs; close ones then go on, while there is time
    ROUNDS = 7,
    TRIAL_NS = 400000000,
    WARM_UP = 2, // calls that are not timed after a change of module
    CALLS = 16,  // a run has this many calls and RUN_NS; or, if they are slow, fewer
    FEW_CALLS = 4,
    RUN_NS = 4000000,
    LONG_RUN_NS = 20000000,
    IDLE_NS = 250000000, // after which a trial that sees no call gives way to another
    MOST_FINDINGS = 1024,
};

static const double HOPELESS = 1.5; // times the best pace
static const double CLEAR_GAIN = 0.97;

typedef struct {
    const weft_module *module;
    double pace[ROUNDS]; // nanoseconds a byte
} candidate;

typedef struct finding {
    struct finding *next;
    const weft_slot *slot;
    weft_locality locality;
    int ranks; // for a collective
    char phase[sizeof weft_steering.labels.phase];
    size_t least, most;

    const weft_module *module; // on trial, or the winner
    bool decided;
    const weft_module *usual; // what the rules behind `auto` would choose
    int count, turn, round;
    candidate candidates[WEFT_SLOT_MODULES];
    uint64_t spent;

    // The present run.
    int calls;
    uint64_t elapsed, bytes, last_at, last_bytes;
} finding;

weft_chars weft_findings;
static finding *findings, *on_trial;
static int finding_count;

static bool concerns(const finding *entry, const weft_slot *slot, const weft_circumstances *now) {
    return entry->slot == slot && entry->locality == now->locality &&
           (!entry->ranks || entry->ranks == now->ranks) &&
           weft_word_same(entry->phase, now->phase);
}

void weft_tune_choose(const weft_rule *rule, const weft_circumstances *now, weft_table *table) {
    for (const finding *entry = findings; entry; entry = entry->next) {
        size_t least = WEFT_MAX(entry->least, rule->least),
               most = WEFT_MIN(entry->most, rule->most);
        if ((entry->decided || entry == on_trial) && least <= most &&
            concerns(entry, rule->slot, now))
            weft_table_add(table, (weft_choice){least, most, entry->module, NULL, rule->reason});
    }
}

bool weft_tune_wanted(const weft_table *raw) {
    for (int i = 0; raw && i < raw->count; i++) {
        if (raw->choices[i].module == &weft_auto)
            return true;
    }
    return false;
}

// If the rule that wins at this size is an `auto`, gives the module of the next; otherwise NULL.
static const weft_module *behind_auto(const weft_shown *shown, const weft_slot *slot, size_t bytes,
                                      weft_locality locality) {
    const weft_table *raw = weft_shown_get(shown, slot);
    const weft_choice *first = weft_table_first(raw, bytes, locality);
    for (int i = 0; first && i < raw->count; i++) {
        if (raw->choices[i].module != &weft_auto || raw->choices[i].reason != first->reason)
            continue;
        weft_table rest = {raw->count - i - 1, raw->choices + i + 1};
        const weft_choice *next = weft_table_first(&rest, bytes, locality);
        return next ? next->module : slot->modules[0];
    }
    return NULL;
}

// Modules that bypass the channel stay out where the policy has ranks of one host use a network.
static void list_candidates(finding *entry, const weft_circumstances *now) {
    unsigned provided = weft_locality_provides(now->locality) | WEFT_RELIABLE;
    if (now->locality == WEFT_HOST && strcmp(weft_transport_at(WEFT_HOST, now), "shm"))
        provided = WEFT_RELIABLE;
    for (int i = 0; i < entry->slot->count; i++) {
        const weft_module *module = entry->slot->modules[i];
        int (*prepare)(void) =
            entry->slot == &weft_filter_slot ? ((const weft_filter *)module)->prepare : NULL;
        if (!(module->needs & ~provided) && !(prepare && prepare()))
            entry->candidates[entry->count++].module = module;
    }
    entry->module = entry->candidates->module;
}

// NULL if `auto` does not choose at this size, or there is no room for another.
static finding *finding_for(const weft_slot *slot, const weft_situation *situation,
                            const weft_shown *shown, size_t bytes) {
    const weft_module *usual = behind_auto(shown, slot, bytes, situation->locality);
    if (!usual)
        return NULL;
    weft_circumstances now = weft_survey(slot, situation, true);
    for (finding *entry = findings; entry; entry = entry->next) {
        if (bytes >= entry->least && bytes <= entry->most && concerns(entry, slot, &now))
            return entry;
    }
    if (finding_count == MOST_FINDINGS)
        return NULL;
    finding_count++;
    int kind = weft_slot_collective(slot);
    finding *made = WEFT_NEW(finding, 1);
    *made = (finding){.next = findings,
                      .slot = slot,
                      .locality = now.locality,
                      .ranks = kind < 0 ? 0 : now.ranks,
                      .most = SIZE_MAX,
                      .usual = usual};
    memcpy(made->phase, now.phase, strlen(now.phase));
    if (kind < 0 || weft_collective_sized(kind)) {
        made->most = bytes > 1 ? (size_t)2 << (63 - __builtin_clzll(bytes - 1)) : 1;
        made->least = bytes > 1 ? made->most / 2 + 1 : 0;
        made->least = WEFT_MAX(made->least, kind < 0 ? (size_t)WEFT_LEAST_WATCHED : 0);
    }
    list_candidates(made, &now);
    findings = made;
    return made;
}

static char *write_rule(const finding *entry) {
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

// The median over rounds of a module's pace, relative to the first's in the same round, since
// a machine's speed drifts. Noise alone must not displace the usual module.
static double score_of(const finding *entry, const candidate *one) {
    double ratios[ROUNDS];
    for (int i = 0; i < entry->round; i++)
        ratios[i] = one->pace[i] / entry->candidates->pace[i];
    WEFT_SCOPED int *order = weft_order_by(ratios, entry->round);
    double median = (ratios[order[(entry->round - 1) / 2]] + ratios[order[entry->round / 2]]) / 2;
    return median * (one->module == entry->usual ? CLEAR_GAIN : 1);
}

static void declare_winner(finding *entry, const weft_module *winner) {
    entry->module = winner;
    entry->decided = true;
    WEFT_SCOPED char *rule = write_rule(entry);
    pthread_mutex_lock(&weft_records_lock);
    WEFT_EXTEND(weft_findings, rule, strlen(rule) + 1);
    pthread_mutex_unlock(&weft_records_lock);
    on_trial = NULL;
}

static void end_round(finding *entry) {
    double scores[WEFT_SLOT_MODULES] = {0};
    int best = 0, kept = 0;
    for (int i = 0; i < entry->count; i++) {
        scores[i] = score_of(entry, &entry->candidates[i]);
        best = scores[i] < scores[best] ? i : best;
    }
    const weft_module *leader = entry->candidates[best].module;
    for (int i = 0; i < entry->count; i++) {
        if (scores[i] <= HOPELESS * scores[best])
            entry->candidates[kept++] = entry->candidates[i];
    }
    entry->count = kept;
    if (kept == 1 || entry->round == ROUNDS || entry->spent >= TRIAL_NS)
        declare_winner(entry, leader);
}

static void end_run(finding *entry) {
    entry->candidates[entry->turn].pace[entry->round] =
        (double)entry->elapsed / (double)entry->bytes;
    entry->spent += entry->elapsed;
    entry->calls = 0;
    entry->elapsed = entry->bytes = 0;
    entry->turn = (entry->turn + 1) % entry->count;
    if (!entry->turn && ++entry->round >= FEW_ROUNDS)
        end_round(entry);
    if (!entry->decided)
        entry->module = entry->candidates[entry->turn].module;
    weft_refresh(entry->slot->bit);
}

static void count_call(finding *entry, size_t bytes) {
    if (!entry || entry->decided)
        return;
    uint64_t now = weft_now();
    if (entry != on_trial) {
        if (on_trial && on_trial->last_bytes && now - on_trial->last_at < IDLE_NS)
            return;
        weft_slot_set slots = entry->slot->bit | (on_trial ? on_trial->slot->bit : 0);
        on_trial = entry;
        entry->last_bytes = 0;
        weft_refresh(slots);
    }
    if (entry->last_bytes && ++entry->calls > WARM_UP) {
        entry->elapsed += now - entry->last_at;
        entry->bytes += entry->last_bytes;
    }
    entry->last_at = now;
    entry->last_bytes = WEFT_MAX(bytes, 1);
    int timed = entry->calls - WARM_UP;
    if ((timed >= CALLS && entry->elapsed >= RUN_NS) ||
        (timed >= FEW_CALLS && entry->elapsed >= LONG_RUN_NS))
        end_run(entry);
}

void weft_tune_message(weft_channel_record *record, size_t bytes) {
    weft_situation situation = {.locality = record->locality, .channel = record->channel};
    // The filter is tried first, since it decides which protocols can serve.
    count_call(finding_for(&weft_filter_slot, &situation, &record->shown, bytes), bytes);
    count_call(finding_for(&weft_protocol_slot, &situation, &record->shown, bytes), bytes);
}

void weft_tune_collective(weft_comm_record *record, weft_collective kind, size_t bytes) {
    const weft_slot *slot = &weft_collective_slots[kind];
    weft_situation situation = {.locality = record->locality, .comm = record->comm};
    finding *entry = finding_for(slot, &situation, &record->shown, bytes);
    // Until the ranks have agreed, calls still use the module before.
    if (entry && entry == on_trial && record->pending & slot->bit)
        entry->last_at = weft_now();
    else
        count_call(entry, bytes);
}

void weft_tune_interrupt(void) {
    if (on_trial)
        on_trial->last_bytes = 0;
}
