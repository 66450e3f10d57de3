#include "modules/batch/state.h"
#include "modules/modules.h"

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

static int find_switch(int *leaf, int *node) {
    WEFT_TRY(weft_site_survey(weft_self.host));
    *leaf = weft_site.leaf;
    *node = weft_site.host;
    return WEFT_OK;
}

void weft_list_batch_modules(void) {
    WEFT_LIST_MODULE(weft_batch_slot, weft_batcher, weft_batch_none);
    WEFT_LIST_MODULE(weft_batch_slot, weft_batcher, weft_batch_rounds);
    WEFT_LIST_MODULE(weft_batch_slot, weft_batcher, weft_batch_paced);
    WEFT_LIST_MODULE(weft_batch_slot, weft_batcher, weft_batch_local);
    weft_switch_finder = find_switch;
    weft_frame_handlers[WEFT_FRAME_BATCH] = weft_note_arrived;
}
