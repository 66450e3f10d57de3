#include "modules/batch/state.h"

weft_slot weft_batch_slot = {.name = "batch"};

const weft_batcher weft_batch_none = {
    .module = {.name = "none", .summary = "Sends everything as fast as it can"}};

const weft_batcher weft_batch_rounds = {
    .module = {.name = "rounds",
               .summary = "Sends in timed rounds, in which no two messages share a link"},
    .plan = weft_plan_rounds};

const weft_batcher weft_batch_paced = {
    .module = {.name = "paced", .summary = "Gives each message a rate that overloads no link"},
    .plan = weft_plan_paced};

const weft_batcher weft_batch_local = {
    .module = {.name = "local",
               .summary = "Gives each message a rate that overloads no adapter; needs no fabric"}};

const weft_module *weft_batch_default(void) {
    return weft_site.mapped  ? &weft_batch_paced.module
           : weft_site.rated ? &weft_batch_local.module
                             : &weft_batch_none.module;
}

int weft_batch_find_switch(int *leaf, int *node) {
    WEFT_TRY(weft_site_survey(weft_self.host));
    *leaf = weft_site.leaf;
    *node = weft_site.host;
    return WEFT_OK;
}
