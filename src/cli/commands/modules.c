#include "modules/modules.h"
#include "base/error.h"
#include "cli/command.h"
#include "control/policy/rule.h"
#include "engine/core/slot.h"

static int run(const weft_arguments *arguments, json_t *result) {
    weft_modules_register();
    const char *name = arguments->operands[0];
    const weft_slot *wanted = NULL;
    if (name)
        WEFT_TRY(weft_slot_parse(name, &wanted));
    json_t *rows = json_array();
    for (int i = 0; i < weft_slot_count; i++) {
        const weft_slot *slot = weft_slots[i];
        for (int j = 0; (!wanted || wanted == slot) && j < slot->count; j++)
            json_array_append_new(rows, json_pack("{ss ss ss?}", "slot", slot->name, "name",
                                                  slot->modules[j]->name, "summary",
                                                  slot->modules[j]->summary));
    }
    json_object_set_new(result, "modules", rows);
    return WEFT_OK;
}

const weft_command weft_command_modules = {
    .name = "modules",
    .operands = "[SLOT]",
    .summary = "List the slots, and the modules that can fill them",
    .details = "WEFT_<SLOT>=MODULE starts a job with that module wherever it can serve.",
    .run = run,
};
