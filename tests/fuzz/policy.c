// Policies. One that is accepted must mean the same when its rules are written out again.
#include <stdlib.h>

#include "base/base.h"
#include "control/policy/rule.h"
#include "fuzz.h"
#include "modules/modules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    weft_modules_register();
    char *text = fuzz_text(data, size);
    weft_policy policy = {0}, again = {0};
    if (!weft_policy_parse(&policy, text, "fuzz", size % 2 ? WEFT_FROM_FILE : WEFT_FROM_CHANGE)) {
        for (int i = 0; i < policy.count; i++) {
            const weft_rule *rule = &policy.rules[i];
            CHECK(rule->least <= rule->most);
            char *line = weft_format("%s = %s", rule->slot->name, rule->text);
            CHECK(!weft_policy_parse(&again, line, "again", WEFT_FROM_CHANGE));
            free(line);
        }
        CHECK(weft_policy_hash(&policy) == weft_policy_hash(&again));
    }
    weft_policy_clear(&policy);
    weft_policy_clear(&again);
    free(text);
    return 0;
}
