#include "engine/coll/batch.h"
#include "engine/core/slot.h"
#include "engine/peer/site.h"
#include "modules/batch/state.h"

static double pace_by_adapters(uint64_t bytes, double adapter_seconds) {
    (void)bytes;
    return adapter_seconds;
}

const weft_batcher weft_batch_none = {
    .module = {.name = "none", .summary = "Sends everything as fast as it can"}};

const weft_batcher weft_batch_rounds = {
    .module = {.name = "rounds",
               .summary = "Sends in timed rounds, in which no two messages share a link"},
    .pace = pace_by_adapters,
    .plan = weft_plan_rounds};

const weft_batcher weft_batch_paced = {
    .module = {.name = "paced", .summary = "Gives each message a rate that overloads no link"},
    .pace = pace_by_adapters,
    .plan = weft_plan_paced};

const weft_batcher weft_batch_local = {
    .module = {.name = "local",
               .summary = "Gives each message a rate that overloads no adapter; needs no fabric"},
    .pace = pace_by_adapters};

const weft_module *weft_batch_default(void) {
    if (weft_site.mapped)
        return &weft_batch_paced.module;
    return weft_site.rated ? &weft_batch_local.module : &weft_batch_learned.module;
}

weft_batch_default_choice weft_batch_default_shown(void) {
    const weft_module *module = weft_batch_default();
    if (module != &weft_batch_learned.module)
        return (weft_batch_default_choice){module, WEFT_BATCH_BY_SETTINGS};
    if (weft_learner_is_pacing())
        return (weft_batch_default_choice){module, WEFT_BATCH_LOSSES};
    return (weft_batch_default_choice){&weft_batch_none.module, WEFT_BATCH_NO_LOSSES};
}
