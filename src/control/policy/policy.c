// Lists of rules, and where they are read from.

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/setting.h"
#include "base/word.h"
#include "control/policy/reason.h"
#include "control/policy/rule.h"
#include "engine/channel/stack.h"
#include "engine/core/slot.h"

static void clear_rule(weft_rule *rule) {
    for (int i = 0; i < rule->condition_count; i++)
        free(rule->conditions[i].word);
    free(rule->conditions);
    weft_reason_release(rule->reason);
}

static void add_rule(weft_policy *policy, const weft_rule *rule) {
    if (!(policy->count & (policy->count - 1)))
        policy->rules = weft_resize(policy->rules, 2 * (size_t)policy->count + 1, sizeof *rule);
    policy->rules[policy->count++] = *rule;
    weft_slot_set slot = rule->slot->bit;
    policy->named |= slot;
    policy->ruled |= rule->pick.module == &weft_default ? 0 : slot;
    policy->automatic |= rule->pick.module == &weft_auto ? slot : 0;
    // What `auto` finds is kept for each phase.
    policy->seeing[WEFT_FACT_PHASE] |= policy->automatic;
    for (int i = 0; i < rule->condition_count; i++)
        policy->seeing[rule->conditions[i].fact] |= slot;
}

// Editors put byte order marks and no-break spaces where nobody sees them, so those are blanks too.
static size_t blank_length(const char *text) {
    if (!strncmp(text, "\xc2\xa0", 2))
        return 2;
    return strncmp(text, "\xef\xbb\xbf", 3) ? isspace((unsigned char)*text) != 0 : 3;
}

// Copies a rule with one space for each run of blanks, and returns its end: that of its line, or
// outside quotes a comment or a semicolon.
static const char *take_rule(const char *text, char *line) {
    char *end = line;
    for (char quote = 0; !strchr(quote ? "\r\n" : "\r\n#;", *text);) {
        if (quote && *text == quote)
            quote = 0;
        else if (!quote && (*text == '"' || *text == '\''))
            quote = *text;
        size_t blank = blank_length(text);
        if (!blank)
            *end++ = *text++;
        else if (end > line && end[-1] != ' ')
            *end++ = ' ';
        text += blank;
    }
    end[end > line && end[-1] == ' ' ? -1 : 0] = '\0';
    return text;
}

static int add_line(weft_policy *policy, const char *line, const char *source, int number,
                    weft_origin origin) {
    weft_rule rule = {.most = SIZE_MAX};
    if (!weft_rule_parse(line, origin, &rule)) {
        WEFT_SCOPED char *reason = number ? weft_format("%s:%d: %s", source, number, line)
                                          : weft_format("%s: %s", source, line);
        rule.reason = weft_reason_make(reason);
        rule.text = strchr(rule.reason + strlen(rule.reason) - strlen(line), '=') + 1;
        rule.text += *rule.text == ' ';
        add_rule(policy, &rule);
        return WEFT_OK;
    }
    clear_rule(&rule);
    if (origin == WEFT_FROM_BUILD) {
        policy->skipped++;
        return WEFT_OK;
    }
    return number ? weft_fail(WEFT_ERR_INPUT, "%s, line %d: %s", source, number, weft_error_text())
                  : WEFT_ERR_INPUT;
}

int weft_policy_parse(weft_policy *policy, const char *text, const char *source,
                      weft_origin origin) {
    bool numbered = origin != WEFT_FROM_CHANGE || strpbrk(text, "\r\n");
    WEFT_SCOPED char *line = weft_alloc(strlen(text) + 1);
    for (int number = 1; *text;) {
        text = take_rule(text, line);
        if (*line)
            WEFT_TRY(add_line(policy, line, source, numbered ? number : 0, origin));
        if (*text == '#')
            text += strcspn(text, "\r\n");
        number += *text != ';';
        if (!strncmp(text, "\r\n", 2))
            text += 2;
        else if (*text)
            text++;
    }
    return WEFT_OK;
}

int weft_policy_read(weft_policy *policy, const char *path) {
    WEFT_SCOPED char *text = NULL;
    WEFT_TRY(weft_read_text(path, WEFT_POLICY_MEBIBYTES, &text));
    return weft_policy_parse(policy, text, path, WEFT_FROM_FILE);
}

int weft_policy_add_settings(weft_policy *policy) {
    for (int i = 0; i < weft_slot_count; i++) {
        WEFT_SCOPED char *name = weft_format("WEFT_%s", weft_slots[i]->name);
        for (char *letter = name; *letter; letter++) {
            if (*letter == '-')
                *letter = '_';
            else if (*letter >= 'a') // toupper would follow the program's locale
                *letter = (char)(*letter - 'a' + 'A');
        }
        const char *value = weft_setting(name, NULL);
        if (!value)
            continue;
        weft_rule rule = {.slot = weft_slots[i], .most = SIZE_MAX};
        if (weft_pick_parse(rule.slot, value, &rule.pick))
            return weft_fail(WEFT_ERR_INPUT, "%s: %s", name, weft_error_text());
        WEFT_SCOPED char *reason = weft_format("%s=%s", name, value);
        rule.reason = weft_reason_make(reason);
        rule.text = rule.reason + strlen(name) + 1;
        add_rule(policy, &rule);
    }
    const char *path = weft_setting("WEFT_POLICY", NULL);
    return path ? weft_policy_read(policy, path) : WEFT_OK;
}

// Whether a condition holds wherever the rule `given` fits and `transport` is followed.
static bool follows(const weft_condition *condition, const weft_rule *given,
                    const weft_rule *transport) {
    if (condition->fact == WEFT_FACT_TRANSPORT)
        return !strcmp(condition->word, transport->pick.module->name) ==
               (condition->accepts == WEFT_EQUAL);
    for (int i = 0; i < given->condition_count; i++) {
        const weft_condition *known = &given->conditions[i];
        if (known->fact == condition->fact && !(known->accepts & ~condition->accepts) &&
            (known->word ? weft_word_same(known->word, condition->word)
                         : known->number == condition->number))
            return true;
    }
    return false;
}

// The rule that is meant for a slot where `given` fits; or NULL. One without conditions that comes
// after others is only a fallback, which says nothing about the cases of another slot's rules.
static const weft_rule *meant_for(const weft_policy *policy, const weft_slot *slot,
                                  const weft_rule *given, const weft_rule *transport) {
    bool first = true;
    for (const weft_rule *rule = policy->rules; rule < policy->rules + policy->count; rule++) {
        if (rule->slot != slot || rule->pick.module == &weft_default)
            continue;
        bool fits = !(rule->pick.module->needs & (WEFT_SAME_HOST | WEFT_SAME_PROCESS));
        for (int i = 0; fits && i < rule->condition_count; i++)
            fits = follows(&rule->conditions[i], given, transport);
        if (fits)
            return first || rule->condition_count || (rule == given && !transport) ? rule : NULL;
        first = false;
    }
    return NULL;
}

static bool is_about_self(const weft_rule *rule) {
    return follows(&(weft_condition){.fact = WEFT_FACT_LOCALITY, .accepts = WEFT_LESS | WEFT_EQUAL},
                   rule, NULL);
}

int weft_policy_check(const weft_policy *policy) {
    enum { MOST_TRIED = 256 }; // since each costs a pass over the policy
    for (int i = 0, tried = 0; i < policy->count && tried < MOST_TRIED; i++) {
        const weft_rule *given = &policy->rules[i];
        if (weft_slot_scope(given->slot) != WEFT_OF_CHANNEL || is_about_self(given))
            continue;
        tried++;
        const weft_rule *transport = meant_for(policy, &weft_transport_slot, given, NULL);
        if (!transport || transport->pick.module->provides & WEFT_RELIABLE)
            continue;
        const weft_rule *reliability = meant_for(policy, &weft_reliability_slot, given, transport);
        if (reliability && !(reliability->pick.module->provides & WEFT_RELIABLE))
            return weft_fail(WEFT_ERR_INPUT,
                             "%s may lose frames, so it needs reliability=retransmit (%s; %s)",
                             transport->pick.module->name, transport->reason, reliability->reason);
    }
    return WEFT_OK;
}

int weft_policy_prepare(const weft_policy *policy) {
    for (int i = 0; i < 2 * policy->count; i++) {
        const weft_rule *rule = &policy->rules[i / 2];
        const weft_module *module = i % 2 ? rule->pick.also : rule->pick.module;
        if (rule->slot != &weft_filter_slot || weft_module_position(rule->slot, module) < 0)
            continue;
        const weft_filter *filter = (const weft_filter *)module;
        if (filter->prepare && filter->prepare())
            return weft_fail(WEFT_ERR_SYSTEM, "%s: %s", rule->reason, weft_error_text());
    }
    return WEFT_OK;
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

uint64_t weft_modules_hash(void) {
    uint64_t hash = 0;
    for (int i = 0; i < weft_slot_count; i++) {
        for (int j = 0; j < weft_slots[i]->count; j++)
            hash = hash_word(hash, weft_slots[i]->modules[j]->name);
    }
    return hash;
}

uint64_t weft_policy_hash(const weft_policy *policy) {
    uint64_t hash = 0;
    for (int position = 0; position < policy->count; position++) {
        const weft_rule *rule = &policy->rules[position];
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
