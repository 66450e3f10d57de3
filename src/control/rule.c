#include "control/rule.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/setting.h"
#include "base/word.h"
#include "engine/stack.h"

enum { WORD_BYTES = 128, MOST_CONDITIONS = 16 };
enum { OF_PEER = WEFT_OF_MESSAGE | WEFT_OF_CHANNEL, OF_ANY = 0xff };

typedef enum { SHARE, COUNT, SIZE, LOCALITY, CLASS, NAME, TRANSPORT } value_kind;

static const struct {
    const char *name;
    value_kind kind;
    unsigned scopes;
} facts[WEFT_FACTS] = {
    [WEFT_FACT_PREPOSTED] = {"preposted", SHARE, OF_PEER | WEFT_OF_PROCESS},
    [WEFT_FACT_DEPTH] = {"depth", COUNT, OF_PEER | WEFT_OF_PROCESS},
    [WEFT_FACT_LOSS] = {"loss", SHARE, OF_PEER},
    [WEFT_FACT_COMPRESSIBILITY] = {"compressibility", SHARE, OF_PEER},
    [WEFT_FACT_BYTES] = {"bytes", SIZE, WEFT_OF_MESSAGE | WEFT_OF_COMMUNICATOR},
    [WEFT_FACT_RANKS] = {"ranks", COUNT, OF_ANY},
    [WEFT_FACT_LOCALITY] = {"locality", LOCALITY, OF_ANY & ~WEFT_OF_PROCESS},
    [WEFT_FACT_CLASS] = {"class", CLASS, OF_ANY},
    [WEFT_FACT_PHASE] = {"phase", NAME, OF_ANY},
    [WEFT_FACT_COMMUNICATOR] = {"communicator", NAME, WEFT_OF_COMMUNICATOR},
    [WEFT_FACT_TRANSPORT] = {"transport", TRANSPORT, OF_ANY & ~WEFT_OF_PROCESS},
    [WEFT_FACT_LOCAL_TRANSPORT] = {"local-transport", TRANSPORT, OF_ANY},
};

const char *const weft_class_names[WEFT_CLASSES] = {"none", "latency", "bandwidth", "integrity"};

weft_scope weft_slot_scope(const weft_slot *slot) {
    if (slot == &weft_protocol_slot || slot == &weft_filter_slot)
        return WEFT_OF_MESSAGE;
    if (slot == &weft_transport_slot || slot == &weft_reliability_slot || slot == &weft_flow_slot)
        return WEFT_OF_CHANNEL;
    if (!strcmp(slot->name, "match") || !strcmp(slot->name, "wait"))
        return WEFT_OF_PROCESS;
    return strcmp(slot->name, "rma") ? WEFT_OF_COMMUNICATOR : WEFT_OF_WINDOW;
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

static int parse_fact(const weft_slot *slot, const char *token, uint8_t *fact) {
    const char *names[WEFT_FACTS];
    for (int i = 0; i < WEFT_FACTS; i++)
        names[i] = facts[i].name;
    int position = weft_word_find(token, "condition", names, WEFT_FACTS);
    if (position < 0)
        return WEFT_ERR_INPUT;
    *fact = (uint8_t)position;

    weft_scope scope = weft_slot_scope(slot);
    bool circular = slot == &weft_transport_slot && facts[position].kind == TRANSPORT;
    if (facts[position].scopes & scope && !circular)
        return WEFT_OK;
    const char *why = circular                        ? "is what the rule decides"
                      : scope == WEFT_OF_COMMUNICATOR ? "must be chosen alike by every rank"
                      : scope == WEFT_OF_PROCESS      ? "is chosen once for a whole process"
                      : scope == WEFT_OF_WINDOW       ? "is chosen once for each target"
                      : position == WEFT_FACT_BYTES   ? "serves messages of every size"
                                                      : "serves all of a peer's communicators";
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

static int parse_rule(const char *cursor, weft_rule *rule) {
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

static void clear_rule(weft_rule *rule) {
    for (int i = 0; i < rule->condition_count; i++)
        free(rule->conditions[i].word);
    free(rule->conditions);
    free(rule->reason);
}

static void add_rule(weft_policy *policy, const weft_rule *rule) {
    if (!(policy->count & (policy->count - 1)))
        policy->rules = weft_resize(policy->rules, 2 * (size_t)policy->count, sizeof *rule);
    policy->rules[policy->count++] = *rule;
    for (int i = 0; i < rule->condition_count; i++)
        policy->facts |= 1u << rule->conditions[i].fact;
}

// Copies a line without its comment, and with one space for each run of blanks. Editors put byte
// order marks and no-break spaces where nobody sees them, so those are blanks too.
static char *tidy(const char *line, size_t length) {
    char *text = weft_alloc(length + 1), *end = text, quote = 0;
    for (const char *at = line; at < line + length && (quote || *at != '#');) {
        size_t blank = isspace((unsigned char)*at)       ? 1
                       : !strncmp(at, "\xc2\xa0", 2)     ? 2
                       : !strncmp(at, "\xef\xbb\xbf", 3) ? 3
                                                         : 0;
        if (*at == '"' || *at == '\'')
            quote = !quote ? *at : quote == *at ? 0 : quote;
        if (!blank)
            *end++ = *at++;
        else if (end > text && end[-1] != ' ')
            *end++ = ' ';
        at += blank;
    }
    end[end > text && end[-1] == ' ' ? -1 : 0] = '\0';
    return text;
}

static int parse_lines(weft_policy *policy, const char *text, const char *source, bool built_in) {
    for (int number = 1; *text; number++) {
        size_t length = strcspn(text, "\r\n");
        char *line = *text == '#' || !length ? NULL : tidy(text, length);
        text += length + (text[length] == '\r');
        text += *text == '\n';

        weft_rule rule = {.most = SIZE_MAX};
        int failure = line && *line ? parse_rule(line, &rule) : WEFT_OK;
        if (rule.slot && !failure) {
            rule.reason = weft_format("%s:%d: %s", source, number, line);
            add_rule(policy, &rule);
        }
        free(line);
        if (!failure)
            continue;
        clear_rule(&rule);
        if (!built_in)
            return weft_fail(failure, "%s, line %d: %s", source, number, weft_error_text());
        policy->skipped++;
    }
    return WEFT_OK;
}

int weft_policy_parse(weft_policy *policy, const char *text, const char *source) {
    return parse_lines(policy, text, source, false);
}

int weft_policy_add_defaults(weft_policy *policy) {
    return parse_lines(policy, weft_default_policy, "default", true);
}

int weft_policy_text(const char *path, char **text) {
    FILE *file = fopen(path, "re");
    if (!file)
        return weft_fail(WEFT_ERR_INPUT, "cannot read the policy '%s': %m", path);
    *text = weft_alloc(WEFT_POLICY_BYTES + 1);
    size_t length = fread(*text, 1, WEFT_POLICY_BYTES + 1, file);
    int failure = WEFT_OK;
    if (ferror(file))
        failure = weft_fail(WEFT_ERR_INPUT, "cannot read the policy '%s': %m", path);
    else if (length > WEFT_POLICY_BYTES)
        failure = weft_fail(WEFT_ERR_INPUT, "%s: a policy may be at most 1 MiB long", path);
    else if (memchr(*text, 0, length))
        failure = weft_fail(WEFT_ERR_INPUT, "%s is not plain text; save it as UTF-8", path);
    fclose(file);
    if (failure)
        free(*text);
    else
        (*text)[length] = '\0';
    return failure;
}

int weft_policy_read(weft_policy *policy, const char *path) {
    char *text;
    WEFT_TRY(weft_policy_text(path, &text));
    int failure = weft_policy_parse(policy, text, path);
    free(text);
    return failure;
}

int weft_policy_add_settings(weft_policy *policy) {
    for (int i = 0; i < weft_slot_count; i++) {
        char name[WORD_BYTES];
        snprintf(name, sizeof name, "WEFT_%s", weft_slots[i]->name);
        for (char *letter = name; *letter; letter++)
            *letter = *letter == '-' ? '_' : *letter >= 'a' ? (char)(*letter - 'a' + 'A') : *letter;
        const char *value = weft_setting(name, NULL);
        if (!value)
            continue;
        weft_rule rule = {.slot = weft_slots[i], .most = SIZE_MAX};
        if (weft_pick_parse(rule.slot, value, &rule.pick))
            return weft_fail(WEFT_ERR_INPUT, "%s: %s", name, weft_error_text());
        rule.reason = weft_format("%s=%s", name, value);
        add_rule(policy, &rule);
    }
    const char *path = weft_setting("WEFT_POLICY", NULL);
    return path ? weft_policy_read(policy, path) : WEFT_OK;
}

void weft_policy_clear(weft_policy *policy) {
    for (int i = 0; i < policy->count; i++)
        clear_rule(&policy->rules[i]);
    free(policy->rules);
    *policy = (weft_policy){0};
}

static uint64_t hash_word(uint64_t hash, const char *word) {
    for (; word && *word; word++)
        hash = hash * 131 + (uint8_t)(*word | 0x20);
    return weft_mix(hash + 1);
}

uint64_t weft_policy_hash(const weft_policy *policy) {
    uint64_t hash = 0;
    for (const weft_rule *rule = policy->rules; rule < policy->rules + policy->count; rule++) {
        hash = hash_word(hash_word(hash, rule->slot->name), rule->pick.module->name);
        hash = hash_word(hash, rule->pick.also ? rule->pick.also->name : NULL);
        hash = weft_mix(weft_mix(hash + rule->least) + rule->most);
        for (int i = 0; i < rule->condition_count; i++) {
            const weft_condition *condition = &rule->conditions[i];
            uint64_t bits;
            memcpy(&bits, &condition->number, sizeof bits);
            hash = weft_mix(hash + condition->fact * 8u + condition->accepts);
            hash = hash_word(hash ^ bits, condition->word);
        }
    }
    return hash;
}
