// Lists of rules, and where they are read from.

#include "base/file.h"
#include "base/setting.h"
#include "control/rule.h"
#include "engine/stack.h"

static void clear_rule(weft_rule *rule) {
    for (int i = 0; i < rule->condition_count; i++)
        free(rule->conditions[i].word);
    free(rule->conditions);
    free(rule->reason);
}

static void add_rule(weft_policy *policy, const weft_rule *rule) {
    if (!(policy->count & (policy->count - 1)))
        policy->rules = weft_resize(policy->rules, 2 * (size_t)policy->count + 1, sizeof *rule);
    policy->rules[policy->count++] = *rule;
    weft_slot_set slot = rule->slot->bit;
    policy->named |= slot;
    policy->automatic |= rule->pick.module == &weft_auto ? slot : 0;
    for (int i = 0; i < rule->condition_count; i++)
        policy->seeing[rule->conditions[i].fact] |= slot;
}

// A rule ends with its line, or outside quotes at a comment or a semicolon.
static size_t rule_length(const char *text) {
    const char *at = text;
    for (char quote = 0; !strchr(quote ? "\r\n" : "\r\n#;", *at); at++) {
        if (*at == '"' || *at == '\'')
            quote = !quote ? *at : quote == *at ? 0 : quote;
    }
    return (size_t)(at - text);
}

// Copies a rule with one space for each run of blanks. Editors put byte order marks and no-break
// spaces where nobody sees them, so those are blanks too.
static char *tidy(const char *line, size_t length) {
    char *text = weft_alloc(length + 1), *end = text;
    for (const char *at = line; at < line + length;) {
        size_t blank = isspace((unsigned char)*at)       ? 1
                       : !strncmp(at, "\xc2\xa0", 2)     ? 2
                       : !strncmp(at, "\xef\xbb\xbf", 3) ? 3
                                                         : 0;
        if (!blank)
            *end++ = *at++;
        else if (end > text && end[-1] != ' ')
            *end++ = ' ';
        at += blank;
    }
    end[end > text && end[-1] == ' ' ? -1 : 0] = '\0';
    return text;
}

static int add_line(weft_policy *policy, const char *line, const char *source, int number,
                    weft_origin origin) {
    weft_rule rule = {.most = SIZE_MAX};
    if (!weft_rule_parse(line, origin, &rule)) {
        rule.reason = number ? weft_format("%s:%d: %s", source, number, line)
                             : weft_format("%s: %s", source, line);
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
    int failure = WEFT_OK;
    for (int number = 1; *text && !failure;) {
        size_t length = rule_length(text);
        char *line = length ? tidy(text, length) : NULL;
        if (line && *line)
            failure = add_line(policy, line, source, numbered ? number : 0, origin);
        free(line);
        text += length;
        if (*text == '#')
            text += strcspn(text, "\r\n");
        number += *text != ';';
        text += !*text ? 0 : strncmp(text, "\r\n", 2) ? 1 : 2;
    }
    return failure;
}

int weft_policy_read(weft_policy *policy, const char *path) {
    char *text;
    WEFT_TRY(weft_read_text(path, WEFT_POLICY_MEBIBYTES, &text));
    int failure = weft_policy_parse(policy, text, path, WEFT_FROM_FILE);
    free(text);
    return failure;
}

int weft_policy_add_settings(weft_policy *policy) {
    for (int i = 0; i < weft_slot_count; i++) {
        char name[64];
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
        rule.text = rule.reason + strlen(name) + 1;
        add_rule(policy, &rule);
    }
    const char *path = weft_setting("WEFT_POLICY", NULL);
    return path ? weft_policy_read(policy, path) : WEFT_OK;
}

// The slot's first rule, if that has no conditions; otherwise NULL.
static const weft_rule *outright_rule(const weft_policy *policy, const weft_slot *slot) {
    for (int i = 0; i < policy->count; i++) {
        if (policy->rules[i].slot == slot)
            return policy->rules[i].condition_count ? NULL : &policy->rules[i];
    }
    return NULL;
}

int weft_policy_check(const weft_policy *policy) {
    const weft_rule *transport = outright_rule(policy, &weft_transport_slot);
    const weft_rule *reliability = outright_rule(policy, &weft_reliability_slot);
    if (!transport || !reliability ||
        (transport->pick.module->provides | reliability->pick.module->provides) & WEFT_RELIABLE)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT,
                     "%s may lose frames, so it needs reliability=retransmit (%s; %s)",
                     transport->pick.module->name, transport->reason, reliability->reason);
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
