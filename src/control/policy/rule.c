#include "control/policy/rule.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "base/word.h"
#include "engine/channel/stack.h"
#include "engine/coll/collective.h"
#include "engine/host/topology.h"

enum { WORD_BYTES = 128, MOST_CONDITIONS = 16 };
enum { OF_PEER = WEFT_OF_MESSAGE | WEFT_OF_CHANNEL, OF_ANY = 0xff };

typedef enum { SHARE, COUNT, SIZE, LOCALITY, LEVEL, CLASS, NAME, TRANSPORT } value_kind;

static const struct {
    const char *name;
    value_kind kind;
    unsigned scopes;
} facts[WEFT_FACTS] = {
    [WEFT_FACT_PREPOSTED] = {"preposted", SHARE, OF_PEER},
    [WEFT_FACT_DEPTH] = {"depth", COUNT, OF_PEER | WEFT_OF_PROCESS},
    [WEFT_FACT_LOSS] = {"loss", SHARE, OF_PEER},
    [WEFT_FACT_COMPRESSIBILITY] = {"compressibility", SHARE, OF_PEER},
    [WEFT_FACT_BYTES] = {"bytes", SIZE, WEFT_OF_MESSAGE | WEFT_OF_COMMUNICATOR},
    [WEFT_FACT_RANKS] = {"ranks", COUNT, OF_ANY},
    [WEFT_FACT_LOCALITY] = {"locality", LOCALITY, OF_ANY & ~WEFT_OF_PROCESS},
    [WEFT_FACT_CLASS] = {"class", CLASS, OF_ANY},
    [WEFT_FACT_PHASE] = {"phase", NAME, OF_ANY},
    [WEFT_FACT_COMMUNICATOR] = {"communicator", NAME,
                                OF_ANY & ~(WEFT_OF_CHANNEL | WEFT_OF_PROCESS)},
    [WEFT_FACT_TRANSPORT] = {"transport", TRANSPORT, OF_ANY & ~WEFT_OF_PROCESS},
    [WEFT_FACT_LOCAL_TRANSPORT] = {"local-transport", TRANSPORT, OF_ANY},
    [WEFT_FACT_ADAPTERS] = {"adapters", COUNT, WEFT_OF_CHANNEL},
    [WEFT_FACT_LEVEL] = {"level", LEVEL, OF_ANY & ~WEFT_OF_PROCESS},
    [WEFT_FACT_DOMAINS] = {"domains", COUNT, WEFT_OF_COMMUNICATOR},
    [WEFT_FACT_CROWDED] = {"crowded", COUNT, WEFT_OF_COMMUNICATOR},
};

const char *const weft_class_names[WEFT_CLASSES] = {"none", "latency", "bandwidth", "integrity"};

const weft_module weft_auto = {.name = "auto"}, weft_default = {.name = "default"};

weft_scope weft_slot_scope(const weft_slot *slot) {
    if (slot == &weft_protocol_slot || slot == &weft_filter_slot)
        return WEFT_OF_MESSAGE;
    if (slot == &weft_transport_slot || slot == &weft_reliability_slot || slot == &weft_flow_slot)
        return WEFT_OF_CHANNEL;
    if (!strcmp(slot->name, "match") || !strcmp(slot->name, "wait"))
        return WEFT_OF_PROCESS;
    return strcmp(slot->name, "rma") ? WEFT_OF_COMMUNICATOR : WEFT_OF_WINDOW;
}

weft_slot_set weft_slots_of(unsigned scopes) {
    static weft_slot_set known[2 * WEFT_OF_PROCESS]; // plug-ins add modules, but never slots
    for (int i = known[scopes] ? weft_slot_count : 0; i < weft_slot_count; i++)
        known[scopes] |= weft_slot_scope(weft_slots[i]) & scopes ? weft_slots[i]->bit : 0;
    return known[scopes];
}

int weft_slot_collective(const weft_slot *slot) {
    uintptr_t kind = ((uintptr_t)slot - (uintptr_t)weft_collective_slots) / sizeof *slot;
    return kind < WEFT_COLLECTIVES ? (int)kind : -1;
}

bool weft_slot_tunable(const weft_slot *slot) {
    return weft_slot_scope(slot) == WEFT_OF_MESSAGE || weft_slot_collective(slot) >= 0;
}

// Takes the next token: an operator, a word, or anything between quotes. It is empty at the end.
static int take(const char **cursor, char token[WORD_BYTES]) {
    const char *start = *cursor + strspn(*cursor, " ");
    bool quoted = *start == '"' || *start == '\'';
    size_t length = strspn(start, "=<>!");
    if (quoted) {
        const char *end = strchr(start + 1, *start);
        if (!end)
            return weft_fail(WEFT_ERR_INPUT, "a quotation is not closed");
        length = (size_t)(end - ++start);
    } else if (!length) {
        length = strcspn(start, " =<>!");
    }
    if (length >= WORD_BYTES)
        return weft_fail(WEFT_ERR_INPUT, "'%.20s...' is longer than %d characters", start,
                         WORD_BYTES - 1);
    memcpy(token, start, length);
    token[length] = '\0';
    *cursor = start + length + quoted;
    return WEFT_OK;
}

static bool at_end(const char *cursor) {
    return !cursor[strspn(cursor, " ")];
}

int weft_slot_parse(const char *name, const weft_slot **slot) {
    const char *names[WEFT_SLOTS];
    for (int i = 0; i < weft_slot_count; i++)
        names[i] = weft_slots[i]->name;
    int position = weft_word_find(name, "slot", names, weft_slot_count);
    if (position < 0)
        return WEFT_ERR_INPUT;
    *slot = weft_slots[position];
    return WEFT_OK;
}

static int parse_module(const weft_slot *slot, const char *name, const weft_module **module) {
    const char *names[WEFT_SLOT_MODULES];
    for (int i = 0; i < slot->count; i++)
        names[i] = slot->modules[i]->name;
    int position = weft_word_find(name, "module", names, slot->count);
    if (position < 0)
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", slot->name, weft_error_text());
    *module = slot->modules[position];
    return WEFT_OK;
}

int weft_pick_parse(const weft_slot *slot, const char *text, weft_pick *pick) {
    char copy[WORD_BYTES], *rest;
    snprintf(copy, sizeof copy, "%s", text);
    const char *first = strtok_r(copy, " +,", &rest);
    const char *second = first ? strtok_r(NULL, " +,", &rest) : NULL;
    *pick = (weft_pick){0};
    if (!first)
        return weft_fail(WEFT_ERR_INPUT, "%s needs a module, such as '%s'", slot->name,
                         slot->modules[0]->name);
    if (!second && weft_word_same(first, weft_auto.name)) {
        pick->module = &weft_auto;
        return weft_slot_tunable(slot)
                   ? WEFT_OK
                   : weft_fail(WEFT_ERR_INPUT,
                               "'auto' can time protocols, filters and collectives, but not %s",
                               slot->name);
    }
    WEFT_TRY(parse_module(slot, first, &pick->module));
    if (!second)
        return WEFT_OK;
    if (slot != &weft_filter_slot || strtok_r(NULL, " +,", &rest))
        return weft_fail(WEFT_ERR_INPUT, "%s takes one module%s, not '%s'", slot->name,
                         slot == &weft_filter_slot ? " or two" : "", text);
    WEFT_TRY(parse_module(slot, second, &pick->also));
    if (pick->also == pick->module || pick->also == slot->modules[0] ||
        pick->module == slot->modules[0])
        return weft_fail(WEFT_ERR_INPUT, "'%s' and '%s' do not combine", first, second);
    return WEFT_OK;
}

static int parse_operator(const char *token, uint8_t *accepts) {
    static const char *const operators[] = {"<", "==", "<=", ">", "!=", ">="}; // by `accepts`
    const char *spelling = strcmp(token, "=") ? token : "==";
    int position = weft_word_find(spelling, "operator", operators, WEFT_COUNT(operators));
    *accepts = (uint8_t)(position + 1);
    return position < 0 ? WEFT_ERR_INPUT : WEFT_OK;
}

static int parse_share(char *token, double *share) {
    char *percent = strchr(token, '%');
    bool hundredths = percent && !percent[1];
    if (hundredths)
        *percent = '\0';
    WEFT_TRY(weft_parse_number(token, share));
    *share /= hundredths ? 100 : 1;
    if (*share > 1)
        return weft_fail(WEFT_ERR_INPUT, "'%s' is not a share; write it as 0.9 or 90%%", token);
    return WEFT_OK;
}

// A unit may stand apart from its number.
static int parse_size(const char **cursor, const char *token, double *size) {
    char unit[WORD_BYTES], joined[2 * WORD_BYTES];
    const char *after = *cursor;
    uint64_t bytes;
    WEFT_TRY(take(&after, unit));
    snprintf(joined, sizeof joined, "%s %s", token, unit);
    if (isalpha((unsigned char)*unit) && strlen(unit) <= 3 && strcasecmp(unit, "and") &&
        !weft_parse_bytes(joined, &bytes))
        *cursor = after;
    else
        WEFT_TRY(weft_parse_bytes(token, &bytes));
    *size = (double)bytes;
    return WEFT_OK;
}

static int parse_value(const char **cursor, char *token, weft_condition *condition) {
    static const char *const localities[] = {"self", "host", "switch", "remote"};
    const weft_module *transport;
    switch (facts[condition->fact].kind) {
    case SHARE:
        return parse_share(token, &condition->number);
    case COUNT:
        return weft_parse_number(token, &condition->number);
    case SIZE:
        return parse_size(cursor, token, &condition->number);
    case LOCALITY:
        condition->number = weft_word_find(token, "locality", localities, WEFT_LOCALITIES);
        break;
    case LEVEL:
        condition->number = weft_word_find(token, "level", weft_level_names, WEFT_LEVELS);
        break;
    case CLASS:
        condition->number = weft_word_find(token, "class", weft_class_names, WEFT_CLASSES);
        break;
    case TRANSPORT:
        WEFT_TRY(parse_module(&weft_transport_slot, token, &transport));
        condition->word = weft_copy_text(transport->name);
        break;
    case NAME:
        condition->word = weft_copy_text(token);
        break;
    }
    return condition->number < 0 ? WEFT_ERR_INPUT : WEFT_OK;
}

// Why a slot of that scope cannot depend on a fact.
static const char *why_unseen(weft_scope scope, weft_fact fact) {
    if (scope == WEFT_OF_COMMUNICATOR)
        return "must be chosen alike by every rank";
    if (scope == WEFT_OF_PROCESS)
        return "is chosen once for a whole process";
    if (scope == WEFT_OF_WINDOW)
        return "is chosen once for each target";
    if (fact == WEFT_FACT_DOMAINS || fact == WEFT_FACT_CROWDED)
        return "is chosen for one peer at a time";
    if (fact == WEFT_FACT_BYTES)
        return "serves messages of every size";
    return "serves all of a peer's communicators";
}

static int parse_fact(const weft_slot *slot, const char *token, uint8_t *fact) {
    const char *names[WEFT_FACTS];
    for (int i = 0; i < WEFT_FACTS; i++)
        names[i] = facts[i].name;
    int position = weft_word_find(token, "condition", names, WEFT_FACTS);
    if (position < 0)
        return WEFT_ERR_INPUT;
    *fact = (uint8_t)position;

    weft_scope scope = weft_slot_scope(slot);
    int kind = weft_slot_collective(slot);
    if (position == WEFT_FACT_BYTES && kind >= 0 && !weft_collective_sized(kind))
        return weft_fail(
            WEFT_ERR_INPUT,
            "a rule for %s cannot depend on 'bytes', because its ranks have no size in common",
            slot->name);
    bool circular = slot == &weft_transport_slot && facts[position].kind == TRANSPORT;
    if (facts[position].scopes & scope && !circular)
        return WEFT_OK;
    const char *why = circular ? "is what the rule decides" : why_unseen(scope, position);
    return weft_fail(WEFT_ERR_INPUT, "a rule for %s cannot depend on '%s', because %s %s",
                     slot->name, names[position], slot->name, why);
}

static int narrow_sizes(weft_rule *rule, const weft_condition *condition) {
    size_t bytes = (size_t)condition->number, open = !(condition->accepts & WEFT_EQUAL);
    if (condition->accepts == (WEFT_LESS | WEFT_MORE))
        return weft_fail(WEFT_ERR_INPUT, "'bytes' cannot take '!='; write one rule with '<' and "
                                         "another with '>'");
    if (!(condition->accepts & WEFT_LESS))
        rule->least = WEFT_MAX(rule->least, bytes + open);
    if (!(condition->accepts & WEFT_MORE))
        rule->most = WEFT_MIN(rule->most, bytes - open);
    if (rule->least > rule->most || (condition->accepts == WEFT_LESS && !bytes))
        return weft_fail(WEFT_ERR_INPUT, "no size meets these conditions on 'bytes'");
    return WEFT_OK;
}

static int parse_condition(const char **cursor, weft_rule *rule) {
    char token[WORD_BYTES];
    weft_condition condition = {0};
    if (at_end(*cursor))
        return weft_fail(WEFT_ERR_INPUT, "a condition is missing, such as 'bytes <= 64K'");
    if (rule->condition_count == MOST_CONDITIONS)
        return weft_fail(WEFT_ERR_INPUT, "a rule takes at most %d conditions", MOST_CONDITIONS);
    WEFT_TRY(take(cursor, token));
    WEFT_TRY(parse_fact(rule->slot, token, &condition.fact));

    const char *name = facts[condition.fact].name;
    WEFT_TRY(take(cursor, token));
    if (at_end(*cursor))
        return weft_fail(WEFT_ERR_INPUT, "'%s' needs an operator and a value", name);
    WEFT_TRY(parse_operator(token, &condition.accepts));
    bool orders = !(condition.accepts & WEFT_LESS) != !(condition.accepts & WEFT_MORE);
    if (orders && facts[condition.fact].kind >= CLASS)
        return weft_fail(WEFT_ERR_INPUT, "'%s' takes '==' or '!=', not '%s'", name, token);

    WEFT_TRY(take(cursor, token));
    WEFT_TRY(parse_value(cursor, token, &condition));
    if (condition.fact == WEFT_FACT_BYTES)
        return narrow_sizes(rule, &condition);
    rule->conditions = weft_resize(rule->conditions, rule->condition_count + 1, sizeof condition);
    rule->conditions[rule->condition_count++] = condition;
    return WEFT_OK;
}

// Takes a module's name, or several that are joined by `+` or `,`.
static int take_modules(const char **cursor, char text[WORD_BYTES]) {
    WEFT_TRY(take(cursor, text));
    while (
        *text && !at_end(*cursor) &&
        (strchr("+,", text[strlen(text) - 1]) || strchr("+,", (*cursor)[strspn(*cursor, " ")]))) {
        char more[WORD_BYTES];
        WEFT_TRY(take(cursor, more));
        strncat(text, more, WORD_BYTES - 1 - strlen(text));
    }
    return WEFT_OK;
}

int weft_rule_parse(const char *cursor, weft_origin origin, weft_rule *rule) {
    char slot[WORD_BYTES], token[WORD_BYTES];
    WEFT_TRY(take(&cursor, slot));
    WEFT_TRY(take(&cursor, token));
    if (strcmp(token, "="))
        return weft_fail(WEFT_ERR_INPUT,
                         "'=' must follow '%s': a rule reads 'SLOT = MODULE when "
                         "CONDITION', and a comment begins with '#'",
                         slot);
    WEFT_TRY(weft_slot_parse(slot, &rule->slot));
    WEFT_TRY(take_modules(&cursor, token));
    if (origin == WEFT_FROM_CHANGE && weft_word_same(token, weft_default.name) && at_end(cursor))
        rule->pick.module = &weft_default;
    else
        WEFT_TRY(weft_pick_parse(rule->slot, token, &rule->pick));

    for (const char *joint = "when"; !at_end(cursor); joint = "and") {
        WEFT_TRY(take(&cursor, token));
        if (!strcasecmp(token, "or"))
            return weft_fail(WEFT_ERR_INPUT, "there is no 'or'; write a second rule instead");
        if (strcasecmp(token, joint))
            return weft_fail(WEFT_ERR_INPUT, "'%s' is out of place; did you mean '%s'?", token,
                             joint);
        WEFT_TRY(parse_condition(&cursor, rule));
    }
    return WEFT_OK;
}
