// A plug-in with two batch modules, under which every send lasts at least SECONDS: `dawdle` by its
// own pace, and `timetable` by its leader's plan.
#include <weft_module.h>

static const double SECONDS = 0.06;

static double pace_slowly(uint64_t bytes, double adapter_seconds) {
    (void)bytes;
    return adapter_seconds + SECONDS;
}

static double pace_by_adapters(uint64_t bytes, double adapter_seconds) {
    (void)bytes;
    return adapter_seconds;
}

static int plan_slowly(weft_batch_row *rows, int ranks, bool together) {
    (void)together;
    for (weft_batch_row *row = rows; row < rows + ranks; row++) {
        for (size_t i = 0; i < row->sends.count; i++) {
            const weft_portion *send = &row->sends.items[i];
            WEFT_PUSH(row->course, (weft_leg){0, SECONDS, send->bytes, send->rank});
        }
    }
    return WEFT_OK;
}

static const weft_batcher dawdle = {.module = {.name = "dawdle"}, .pace = pace_slowly};
static const weft_batcher timetable = {
    .module = {.name = "timetable"}, .pace = pace_by_adapters, .plan = plan_slowly};

static const weft_plugin_module modules[] = {
    {"batch", &dawdle.module}, {"batch", &timetable.module}, {0}};

WEFT_PLUGIN(.modules = modules);
