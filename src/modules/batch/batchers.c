#include "engine/core/slot.h"
#include "modules/batch/state.h"

weft_slot weft_batch_slot = {.name = "batch"};

const weft_batcher weft_batch_none = {
    .module = {.name = "none", .summary = "Sends everything as fast as it can"}};

const weft_batcher weft_batch_rounds = {
    .module = {.name = "rounds",
               .summary = "Sends in timed rounds, in which no two messages share a link"},
    .led = true,
    .in_rounds = true};

const weft_batcher weft_batch_paced = {
    .module = {.name = "paced", .summary = "Gives each message a rate that overloads no link"},
    .led = true};

const weft_batcher weft_batch_local = {
    .module = {.name = "local",
               .summary = "Gives each message a rate that overloads no adapter; needs no fabric"}};

const weft_module *weft_batch_default(void) {
    return weft_site.mapped  ? &weft_batch_paced.module
           : weft_site.rated ? &weft_batch_local.module
                             : &weft_batch_none.module;
}
