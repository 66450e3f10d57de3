#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "cli/command.h"
#include "control/choice/change.h"
#include "control/policy/rule.h"
#include "modules/modules.h"

static weft_policy policy;

static json_t *list_rules(void) {
    json_t *rules = json_array();
    for (int i = 0; i < policy.count; i++) {
        const weft_rule *rule = &policy.rules[i];
        json_array_append_new(rules, json_pack("{ss ss so*}", "slot", rule->slot->name, "module",
                                               rule->pick.module->name, "rule",
                                               json_string(rule->reason)));
    }
    return rules;
}

static int print(const weft_arguments *arguments, json_t *result) {
    (void)arguments;
    weft_modules_register();
    WEFT_TRY(weft_policy_parse(&policy, weft_default_policy, "default", WEFT_FROM_BUILD));
    json_object_set_new(result, "text", json_string(weft_default_policy));
    json_object_set_new(result, "rules", list_rules());
    return WEFT_OK;
}

static void show_text(const json_t *result) {
    fputs(json_string_value(json_object_get(result, "text")), stdout);
}

static int check(const weft_arguments *arguments, json_t *result) {
    weft_modules_register();
    WEFT_TRY(weft_plugins_start());
    WEFT_TRY(weft_policy_read(&policy, arguments->operands[0]));
    WEFT_TRY(weft_policy_check(&policy));
    json_object_set_new(result, "valid", json_true());
    json_object_set_new(result, "hash", json_sprintf("%016" PRIx64, weft_policy_hash(&policy)));
    json_object_set_new(result, "rules", list_rules());
    return WEFT_OK;
}

const weft_command weft_command_policy = {
    .name = "policy",
    .summary = "Print the built-in rules that choose modules",
    .details = "Put the rules that you want to change in a file, and name it in WEFT_POLICY.",
    .run = print,
    .show = show_text,
};

const weft_command weft_command_policy_check = {
    .name = "policy check",
    .operands = "FILE",
    .summary = "Check a policy file without starting a job",
    .run = check,
};
